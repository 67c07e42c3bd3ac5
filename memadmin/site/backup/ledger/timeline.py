"""Destroys again what was destroyed since the backup, and places each hold at its moment among those acts.

So a hold keeps what it kept then, such as a bystander's trace, and stops nothing that came before it.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise

from memadmin.people.models import Hold
from memadmin.site.backup.ledger import deletions, erasures, holds
from memadmin.site.backup.ledger.replay import Period, Replay

_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def retrace(replays: Sequence[Replay]) -> None:
    standing = [entry for replay in replays for entry in replay.ledger["holds"] if not entry["released_at"]]
    moments = {datetime.fromisoformat(entry["placed_at"]) for entry in standing}
    moments -= set(Hold.objects.values_list("placed_at", flat=True))
    for start, end in pairwise([_FIRST, *sorted(moments), _LAST]):
        for step in (erasures.erase, erasures.redact, deletions.purge):
            for replay in replays:
                step(replay, Period(start, end))
        for replay in replays:
            holds.place(replay, until=end)
