"""What every change must pass before it is written. Packages above this one add their own.

A module that registers anything here must be imported by its package's `AppConfig.ready`.
"""

from collections.abc import Callable, Iterable, Sequence

from memadmin.backends.contract import Change
from memadmin.memories.stores import Stores
from memadmin.memories.write.revisions import Act
from memadmin.people.data_registry import Rewrite
from memadmin.tenants.models import Tenant

# A check raises a `Problem` to refuse the whole write. Otherwise it returns the changes, in order, perhaps amended.
Check = Callable[[Stores, Act, list[Change]], list[Change]]
# A screen takes some changes aside, and returns their places. The rest of the write goes on without them.
Screen = Callable[[Stores, Act, Sequence[Change]], Iterable[int]]
# A censor says what a project takes out of the text that is kept beside its memories, such as queries and feedback.
Censor = Callable[[Tenant], Rewrite | None]

_CHECKS: list[Check] = []
_SCREENS: list[Screen] = []
_CENSORS: list[Censor] = []


def check(function: Check) -> Check:
    _CHECKS.append(function)
    return function


def screen(function: Screen) -> Screen:
    _SCREENS.append(function)
    return function


def censor(function: Censor) -> Censor:
    _CENSORS.append(function)
    return function


def passed(stores: Stores, act: Act, changes: list[Change]) -> list[Change]:
    for each in _CHECKS:
        changes = each(stores, act, changes)
    return changes


def withheld(stores: Stores, act: Act, changes: Sequence[Change]) -> set[int]:
    return {place for each in _SCREENS for place in each(stores, act, changes)}


def censors(project: Tenant) -> list[Rewrite]:
    return [rewrite for each in _CENSORS if (rewrite := each(project))]
