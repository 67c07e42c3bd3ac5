from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("memories", "0014_writes_in_doubt")]

    operations = [migrations.AddField(model_name="upload", name="namespaces", field=models.JSONField(default=list))]
