import pytest

from memadmin.memories.write.reasons import Reason
from tests.factories import MemoryFactory
from tests.insights.review.steps import ALICE, say
from tests.memories.helpers import correct


@pytest.mark.parametrize(
    ("old", "new"), [("Takes her insulin at 8 am", "Takes her insulin at 8 pm"), ("Живёт в Москве", "Живёт в Казани")]
)
def test_a_speakers_name_is_no_way_round_a_retraction(api, project, old, new):
    correct(MemoryFactory(tenant=project, memory=old), reason=Reason("wrong", retract=True), memory=new)

    say(api, [{"role": "user", "name": "Alice", "content": text} for text in ("Likes tea", old)])

    assert api.listed(ALICE) == sorted(["Alice: Likes tea", new])
