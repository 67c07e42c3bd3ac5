import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_model_names"),
    ]

    operations = [
        migrations.AlterField(
            model_name="chaincheck",
            name="begun_at",
            field=models.DateTimeField(db_index=True, default=django.utils.timezone.now),
        ),
    ]
