"""Decides whose job gets a lane's next thread. Orgs take turns, as do an org's projects and a project's apps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

TURN_SECONDS = 2  # A job is paused at its first step to end after this.
OVERDUE_SECONDS = 3  # A turn that lasts this long is stuck in a step, such as a call to a model that hangs.

Level = tuple[str, ...]


@dataclass(frozen=True)
class RunningTurn:
    owner: str
    seconds: float


class Rota:
    """Shares out the threads of one lane."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._turns_given = 0
        self._last_turns: dict[Level, int] = {}

    def choose(self, waiting: Sequence[str], running: Sequence[RunningTurn]) -> str | None:
        """Return the waiting owner whose turn it is, or None if there is no thread for any of them."""
        busy = Counter(level for turn in running for level in _list_levels(turn.owner))
        # A tenant that has run out of work is forgotten, and so goes first when it has some again.
        present = {*busy, *(level for owner in waiting for level in _list_levels(owner))}
        self._last_turns = {level: turn for level, turn in self._last_turns.items() if level in present}

        def rank(owner: str) -> list[tuple[int, int]]:
            return [(busy[level], self._last_turns.get(level, 0)) for level in _list_levels(owner)]

        chosen = min((owner for owner in waiting if self._has_room(owner, running, busy)), key=rank, default=None)
        if chosen is not None:
            self._turns_given += 1
            self._last_turns.update(dict.fromkeys(_list_levels(chosen), self._turns_given))
        return chosen

    def _has_room(self, owner: str, running: Sequence[RunningTurn], busy: Counter[Level]) -> bool:
        """Keep the last thread from whoever has one. For an owner with none, a spare stands in for each stuck one."""
        org, _, app = _list_levels(owner)
        if busy[app]:
            return len(running) < self._threads - 1
        kept_for_other_orgs = 1 if busy[org] else 0
        spares = min(sum(turn.seconds >= OVERDUE_SECONDS for turn in running), self._threads)
        return len(running) < self._threads + spares - kept_for_other_orgs


def get_org(owner: str) -> str:
    return owner.partition("/")[0]


def _list_levels(owner: str) -> list[Level]:
    """Return the owner's org, project and app. A project's own jobs count as one more of its apps."""
    org, project, app = [*owner.split("/", 2), "", ""][:3]
    return [(org,), (org, project), (org, project, app)]
