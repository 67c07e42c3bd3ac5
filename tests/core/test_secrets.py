from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import ImproperlyConfigured

from memadmin.core.secrets import keyed_hash, load_secret


def test_starts_at_one_moment_agree_on_one_private_secret(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: load_secret(tmp_path, "hash"), range(8)))) == 1
    assert [(file.name, file.stat().st_mode & 0o777) for file in (tmp_path / "secrets").iterdir()] == [("hash", 0o600)]


def test_an_emptied_secret_is_neither_used_nor_replaced(tmp_path):
    load_secret(tmp_path, "hash")
    (tmp_path / "secrets" / "hash").write_text("")
    with pytest.raises(ImproperlyConfigured, match="is empty"):
        load_secret(tmp_path, "hash")


def test_a_keyed_hash_depends_on_the_secret_and_on_where_parts_end(settings):
    hashes = {keyed_hash("a", "bc"), keyed_hash("ab", "c"), keyed_hash("a", None), keyed_hash("a", "None")}
    settings.HASH_SECRET = "another"
    assert len(hashes | {keyed_hash("a", "bc")}) == 5
