from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("memories", "0011_choice_to_retract")]

    operations = [
        migrations.AddField(model_name="trace", name="askers", field=models.JSONField(default=list)),
        migrations.AddField(model_name="trace", name="owners", field=models.JSONField(default=dict)),
    ]
