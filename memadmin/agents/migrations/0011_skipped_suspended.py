from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0010_renaming_and_deleting"),
    ]

    operations = [
        migrations.AddField(model_name="call", name="skipped_suspended", field=models.BooleanField(default=False)),
    ]
