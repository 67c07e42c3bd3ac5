from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("privacy", "0010_special_category"),
    ]

    operations = [
        migrations.AddField(
            model_name="privacyrequest",
            name="acknowledged_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="privacyrequest",
            name="check_at",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="privacyrequest",
            name="personal_reference",
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name="privacyrequest",
            name="reference_digest",
            field=models.CharField(blank=True, db_index=True, max_length=32),
        ),
        migrations.AddField(
            model_name="privacyrequest",
            name="runs_as",
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name="privacyrequest",
            name="stalled",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="privacyrequest",
            name="terms_digest",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="privacyrequest",
            name="ticket",
            field=models.CharField(blank=True, max_length=40),
        ),
    ]
