from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("people", "0004_hold_depth")]

    operations = [
        migrations.AddField(
            model_name="person",
            name="spelling_of",
            field=models.ForeignKey(null=True, on_delete=models.CASCADE, related_name="spellings", to="people.person"),
        ),
    ]
