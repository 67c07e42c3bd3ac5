"""What 9724f1a stored under decomposed ids works with composed ones. `story_v1_spellings.py` made the files."""

import json
import shutil
import sys

import pytest
from django.conf import settings

from tests import databases
from tests.canaries import find_canaries
from tests.released.test_v1 import V1, installation, rows_of

pytestmark = pytest.mark.slow

FILES = V1 / "spellings"


def test_both_spellings_are_one_person_with_all_that_each_had(tmp_path):
    shutil.unpack_archive(FILES / "data.zip", tmp_path)
    live = installation(tmp_path)
    live.run(*(["move"] if databases.SERVER else ["tenant", "list"]))

    script = (sys.executable, "-m", "tests.released.visit_spellings")
    visitor = installation(tmp_path, command=script, cwd=settings.ROOT_DIR, DJANGO_SETTINGS_MODULE="memadmin.settings")

    assert json.loads(visitor.run()) == {
        "person": ["Jos\u00e9 Example", "dc:2", "tg:1"],
        "listed": [
            *("Grows roses", "Had a wombat", "Lives in Denver", "Plays chess", "Rides a bicycle", "Runs a cafe\u0301")
        ],
        "repeated": ["NOOP", "NOOP"],
        "retracted": "NOOP",
        "planned": 1,
        "who_saw": [[True], True],
        "stopped": "not_remembered",
        "lifted": "ADD",
        "held": ["Keeps bees", "Likes green tea", "Rows a boat"],
        "verified": True,
        "left": ["Has a cat", "Likes green tea", "Opens at ten", "Rows a boat", "Sings bass", "Speaks Basque"],
        "traces": 0,
        "ids": ["anaïs", "chloé", "noël", "rené", "zoë"],
    }
    assert "is whole" in live.run("audit", "verify")


@pytest.mark.sqlite
def test_a_ledgers_erasures_and_holds_cover_both_spellings(tmp_path):
    restored = installation(tmp_path, DATABASE_URL="")
    restored.run("restore", FILES / "backup.zip", "--ledger", FILES / "ledger.json", "--yes")

    assert find_canaries((tmp_path / databases.FILE).read_bytes()) == []
    assert restored.query("SELECT user_id FROM people_person WHERE folded_id IN ('zoë', 'noël')") == []
    assert len(rows_of(restored.run("export", "acme/bot", "--user", "José"))) == 5
    assert "legal hold" in restored.attempt("erase", "acme/bot/web", "--user", "René", "--yes").stderr
