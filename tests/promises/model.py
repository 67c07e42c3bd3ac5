"""What the promises say must be stored, kept as plainly as it can be. It imports nothing of memadmin's."""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

LIVE, TRASHED = "live", "trashed"

_numbers = count(100)  # No two models share a mark, since they may share a database.


class Id(NamedTuple):
    """The same `user_id` in two apps is two people."""

    app: str
    user_id: str


@dataclass(eq=False)
class Fact:
    owner: Id
    text: str
    marks: set[str]  # The words of its text that nothing else has.
    id: str = ""
    state: str = LIVE
    passing: bool = False  # The retention rule takes it.
    feedback: str = ""


@dataclass(eq=False)
class Words:
    """Something else that a person said, or that was noted of them."""

    owner: Id
    kind: str
    mark: str


@dataclass(eq=False)
class Ask:
    """An open privacy request, and the ids that staff chose for it."""

    pk: int
    kind: str
    ids: set[Id]


class Model:
    """Every text has a mark. A mark is either kept, and then in some table, or gone, and then nowhere."""

    def __init__(self):
        self.facts: list[Fact] = []
        self.words: list[Words] = []
        self.asks: list[Ask] = []
        self.linked_to: dict[Id, Id] = {}
        self.holds: set[Id] = set()
        self.erased: set[Id] = set()
        self.suspended: set[str] = set()
        self._marks: set[str] = set()

    def mark(self):
        self._marks.add(mark := f"zq{next(_numbers)}x")
        return mark

    def card(self):
        """Return a new card number, spelled with spaces and with dots."""
        digits = f"4242424242{next(_numbers):05}"
        doubled = (int(digit) * (2 - place % 2) for place, digit in enumerate(digits))
        digits += str(-sum(number // 10 + number % 10 for number in doubled) % 10)
        spellings = [between.join(digits[at : at + 4] for at in range(0, 16, 4)) for between in " ."]
        self._marks.update(spellings)
        return spellings

    def main(self, who):
        return self.main(self.linked_to[who]) if who in self.linked_to else who

    def family(self, who):
        return {self.main(who), *(alias for alias in self.linked_to if self.main(alias) == self.main(who))}

    def is_held(self, who):
        return not self.holds.isdisjoint(self.family(who))

    def facts_of(self, ids, state=None):
        return [fact for fact in self.facts if fact.owner in ids and state in (None, fact.state)]

    def marks_of(self, ids):
        on_facts = (mark for fact in self.facts_of(ids) for mark in (*fact.marks, fact.feedback) if mark)
        return {*on_facts, *(words.mark for words in self.words if words.owner in ids)}

    @property
    def everyone(self):
        return {thing.owner for thing in (*self.facts, *self.words)}

    @property
    def kept(self):
        return self.marks_of(self.everyone)

    @property
    def gone(self):
        return self._marks - self.kept

    def stop_following(self, mark):
        """For a text that the promises neither protect nor forbid."""
        self._marks.discard(mark)
        self.words = [words for words in self.words if words.mark != mark]

    def erase(self, ids):
        self.erased |= ids
        self.facts = [fact for fact in self.facts if fact.owner not in ids]
        self.words = [words for words in self.words if words.owner not in ids]
        self.linked_to = {alias: main for alias, main in self.linked_to.items() if alias not in ids}
