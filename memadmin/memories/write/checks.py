"""Runs the checks that every change must pass before it is written. Higher packages register their own.

A module that registers anything here must be imported by its package's `AppConfig.ready`.
"""

from collections.abc import Callable, Iterable, Sequence

from memadmin.backends.contract import Add, Change, Replace
from memadmin.backends.memory import Memory
from memadmin.memories.confinement import require_no_new_address
from memadmin.memories.stores import Stores
from memadmin.memories.write.revisions import Act
from memadmin.people import aliases
from memadmin.people.data_registry import Rewrite
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

# A check raises a `Problem` to refuse the whole write. Otherwise it returns the changes, in order, perhaps amended.
Check = Callable[[Stores, Act, list[Change]], list[Change]]
# A screen withholds some changes, and returns their indexes. The rest of the write goes on without them.
Screen = Callable[[Stores, Act, Sequence[Change]], Iterable[int]]
# A censor returns a tenant's rewrite of the text that is stored beside its memories, such as queries and feedback.
Censor = Callable[[Tenant], Rewrite | None]

_CHECKS: list[Check] = []
_SCREENS: list[Screen] = []
_MESSAGE_SCREENS: list[Screen] = []
_CENSORS: list[Censor] = []


def register_check(function: Check) -> Check:
    _CHECKS.append(function)
    return function


def register_screen(function: Screen) -> Screen:
    _SCREENS.append(function)
    return function


def register_message_screen(function: Screen) -> Screen:
    """Register a screen that also keeps messages from the extractor, since its facts would no longer show the cause."""
    _MESSAGE_SCREENS.append(function)
    return register_screen(function)


def register_censor(function: Censor) -> Censor:
    _CENSORS.append(function)
    return function


def run_checks(stores: Stores, act: Act, changes: list[Change]) -> list[Change]:
    for change in changes:
        if isinstance(change, Add):
            require_no_new_address(stores, change.memory)
        elif isinstance(change, Replace):
            require_no_new_address(stores, change.after, before=change.memory)
    for run_check in _CHECKS:
        changes = run_check(stores, act, changes)
    return changes


def find_withheld(stores: Stores, act: Act, changes: Sequence[Change]) -> set[int]:
    return _run_screens(_SCREENS, stores, act, changes)


def find_withheld_messages(stores: Stores, changes: Sequence[Change]) -> set[int]:
    return _run_screens(_MESSAGE_SCREENS, stores, Act(Action.MEMORY_ADDED), changes)


def _run_screens(screens: list[Screen], stores: Stores, act: Act, changes: Sequence[Change]) -> set[int]:
    """Run each screen on what those before it have let through, so that no write is queued twice."""
    withheld: set[int] = set()
    for run_screen in screens:
        left = [index for index in range(len(changes)) if index not in withheld]
        withheld.update(left[position] for position in run_screen(stores, act, [changes[index] for index in left]))
    return withheld


def list_censors(tenant: Tenant, app_id: str | None = None) -> list[Rewrite]:
    """Return the rewrites of a tenant or, if a project's key names one of its apps, of that app."""
    named = Tenant.objects.filter(path=f"{tenant.path}/{app_id}").first() if app_id and not tenant.app_id else None
    rewrites = (get_rewrite(named or tenant) for get_rewrite in _CENSORS)
    return [rewrite for rewrite in rewrites if rewrite]


def check_adds(stores: Stores, memories: Sequence[Memory]) -> list[Memory | None]:
    """Check memories that do not go through `commit`. Return each as an add would store it, or None if withheld."""
    act = Act(Action.MEMORY_ADDED)
    changes = run_checks(stores, act, [Add(memory) for memory in aliases.use_main_ids(memories)])
    withheld = find_withheld(stores, act, changes)
    return [None if index in withheld else change.memory for index, change in enumerate(changes)]
