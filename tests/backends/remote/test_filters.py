from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import EVERYTHING
from memadmin.core.errors import Invalid
from tests.backends import strategies
from tests.backends.memories import put


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=15)
@given(
    memories=st.lists(strategies.memories, min_size=3, max_size=4),
    filters=st.lists(strategies.filters, min_size=3, max_size=4),
)
def test_what_mem0_is_asked_for_leaves_out_no_match(mem0, store_on, memories, filters):
    mem0.rows.clear()
    store = store_on(mem0)
    for memory in memories:
        with suppress(Invalid):  # A record with a run.
            put(store, memory)
    stored = store.page(EVERYTHING, limit=10).memories
    for where in filters:
        assert {key for _, key in store.keys(where)} == {memory.key for memory in stored if matches(where, memory)}
