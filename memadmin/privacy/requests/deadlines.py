"""When each law wants a request answered."""

from datetime import date

from dateutil.relativedelta import relativedelta
from django.db import models


class Law(models.TextChoices):
    GDPR = "gdpr", "GDPR"
    CCPA = "ccpa", "CCPA"


# The usual period, and the extended one. Both count from the day of receipt, so a short month is not lost twice.
_PERIODS: dict[str, tuple[relativedelta, relativedelta]] = {
    Law.GDPR: (relativedelta(months=1), relativedelta(months=3)),
    Law.CCPA: (relativedelta(days=45), relativedelta(days=90)),
}


def due(law: str, received_on: date, *, extended: bool = False) -> date:
    """A month that has no such day ends on its last."""
    return received_on + _PERIODS[law][extended]
