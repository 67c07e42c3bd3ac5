import pytest

from tests import databases, demo_schema
from tests.live import Installation


@pytest.mark.slow
@pytest.mark.sqlite
def test_a_new_demo_has_just_the_tables_that_the_migrations_make(tmp_path):
    with Installation(tmp_path / "demo", DATABASE_URL=None).serve("--demo") as server:
        assert server.link
    assert demo_schema.dump(tmp_path / "demo" / databases.FILE) == demo_schema.dump_migrated(tmp_path / "migrated")
