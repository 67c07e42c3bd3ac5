import pytest

from memadmin.core.access import ANONYMOUS, Access, Actor, Grant, Permission
from memadmin.core.errors import Forbidden

READER = Access(Actor("staff:1", "Ana"), (Grant(("acme", "bot"), frozenset({Permission.READ})),))


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        *((path, True) for path in [("acme", "bot"), ("acme", "bot", "web")]),
        *((path, False) for path in [(), ("acme",), ("acme", "bot-2"), ("acme", "Bot"), ("rival", "bot")]),
    ],
)
def test_a_grant_holds_at_its_tenant_and_below(path, allowed):
    assert READER.allows(Permission.READ, path) is allowed


def test_narrowing_never_widens():
    assert READER.within(("acme",)).paths() == [("acme", "bot")]
    assert READER.within(("acme", "bot", "web")).paths() == [("acme", "bot", "web")]
    assert READER.within(("rival",)).paths() == []


@pytest.mark.parametrize("permission", Permission)
def test_a_stranger_is_refused_everything(permission):
    with pytest.raises(Forbidden) as refused:
        ANONYMOUS.require(permission)
    assert refused.value.code == f"needs_{permission}"
