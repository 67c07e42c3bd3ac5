"""A brand's images, and the rule for its support link. Its other fields are policies of the tenant."""

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator, validate_email
from django.db import models


class BrandImage(models.Model):
    """A logo or a favicon. The tenant's field of that name stores its token, so no page has to read this table."""

    tenant = models.ForeignKey("tenants.Tenant", models.CASCADE, related_name="+")
    token = models.CharField(max_length=32, unique=True)
    png = models.BinaryField()


def validate_support_url(url: str) -> None:
    try:
        if url.startswith("mailto:"):
            validate_email(url.removeprefix("mailto:"))
        else:
            URLValidator(["https", "http"])(url)
    except ValidationError:
        raise ValidationError("Write a link like https://help.example.com or mailto:help@example.com.") from None
