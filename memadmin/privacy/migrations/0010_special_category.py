"""Lets a retention rule name a special category."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("privacy", "0009_rewrites"),
    ]

    operations = [
        migrations.AddField(
            model_name="retentionrule",
            name="special_category",
            field=models.CharField(
                blank=True,
                choices=[
                    ("any", "Any of them"),
                    ("health", "Health"),
                    ("religion", "Religion"),
                    ("politics", "Politics"),
                    ("sexuality", "Sexuality"),
                    ("ethnicity", "Ethnic origin"),
                    ("union", "Trade union"),
                    ("biometrics", "Biometrics"),
                ],
                max_length=20,
            ),
        ),
    ]
