"""What every change must pass before it is written. Packages above this one add their own checks here."""

from collections.abc import Callable

from memadmin.backends.contract import Change
from memadmin.memories.ledger import Act
from memadmin.memories.stores import Stores

# A check raises a `Problem` to refuse the whole write. Otherwise it returns the changes, in order, perhaps amended.
Check = Callable[[Stores, Act, list[Change]], list[Change]]

_CHECKS: list[Check] = []


def check(function: Check) -> Check:
    """Register a check. Its module must be imported by its package's `AppConfig.ready`."""
    _CHECKS.append(function)
    return function


def passed(stores: Stores, act: Act, changes: list[Change]) -> list[Change]:
    for each in _CHECKS:
        changes = each(stores, act, changes)
    return changes
