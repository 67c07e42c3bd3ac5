import os
import re
import runpy
import stat
from unittest import mock

import pytest
from django.conf import settings as running
from django.core.exceptions import ImproperlyConfigured

SOURCE = running.PACKAGE_DIR / "settings.py"
SECRETS = ("SECRET_KEY", "HASH_SECRET", "ENCRYPTION_SECRET", "SIGNING_SECRET")


@pytest.fixture
def load(tmp_path):
    """The settings that a process would get from these variables alone."""

    def load(**variables):
        env = {"MEMADMIN_DATA_DIR": tmp_path / "data", "MEMADMIN_ENV_FILE": ""} | variables
        with mock.patch.dict(os.environ):
            for name in real_variables():
                os.environ.pop(name, None)
            os.environ.update({name: str(value) for name, value in env.items() if value is not None})
            return runpy.run_path(SOURCE)

    return load


def real_variables():
    return set(re.findall(r'"(MEMADMIN_\w+|DATABASE_URL)"', SOURCE.read_text()))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_every_variable_is_documented_and_no_other():
    table = (running.ROOT_DIR / "docs/settings.md").read_text()
    example = (running.ROOT_DIR / ".env.example").read_text()
    assert set(re.findall(r"^\| `([A-Z_]+)` \|", table, re.MULTILINE)) == real_variables()
    # A file cannot say where it is itself.
    assert set(re.findall(r"^# ?([A-Z_]+)=", example, re.MULTILINE)) == real_variables() - {"MEMADMIN_ENV_FILE"}


def test_the_example_file_holds_the_defaults(load, tmp_path):
    example = (running.ROOT_DIR / ".env.example").read_text()
    # The embedding model has no default. If it is set at all, the dashboard cannot choose one.
    (tmp_path / "env").write_text(
        re.sub(r"^# ?(?!MEMADMIN_EMBEDDING_MODEL)(?=[A-Z_]+=)", "", example, flags=re.MULTILINE)
    )
    defaults, from_file = load(), load(MEMADMIN_ENV_FILE=tmp_path / "env")
    assert {name for name in defaults if name.isupper() and defaults[name] != from_file[name]} == set()


def test_the_defaults_are_safe(load):
    settings = load()
    assert not settings["DEBUG"]
    assert not settings["DEMO"]
    assert settings["ALLOWED_HOSTS"] == ["localhost", "127.0.0.1", "[::1]"]


def test_pages_carry_a_strict_policy(client, db):
    headers = client.get("/sign-in/").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert not re.search(r"unsafe|\*|https?:", headers["Content-Security-Policy"])
    assert headers["X-Frame-Options"] == "DENY"


def test_secrets_are_made_once_and_only_their_owner_can_read_them(load, tmp_path):
    first, again, elsewhere = load(), load(), load(MEMADMIN_DATA_DIR=tmp_path / "other")
    assert [first[name] for name in SECRETS] == [again[name] for name in SECRETS]
    assert len({settings[name] for settings in (first, elsewhere) for name in SECRETS}) == 8
    assert [mode(path) for path in (tmp_path / "data/secrets").iterdir()] == [0o600] * 4
    assert mode(tmp_path / "data") == 0o700
    assert mode(tmp_path / "data/memadmin.sqlite3") == 0o600


def test_a_secret_from_the_environment_is_not_written_down(load, tmp_path):
    assert load(MEMADMIN_HASH_SECRET="x" * 64)["HASH_SECRET"] == "x" * 64
    assert not (tmp_path / "data/secrets/hash").exists()


def test_the_demo_ignores_a_real_installations_database_and_secrets(load, tmp_path):
    settings = load(MEMADMIN_DEMO="true", MEMADMIN_SIGNING_SECRET="x" * 64, DATABASE_URL=f"sqlite:///{tmp_path}/real")
    assert settings["SIGNING_SECRET"] != "x" * 64
    assert settings["DATABASES"]["default"]["NAME"].parent == settings["DATA_DIR"]


def test_an_https_address_is_trusted_and_makes_cookies_secure(load):
    settings = load(MEMADMIN_BASE_URL="https://Memory.example.com:8443/", MEMADMIN_ALLOWED_HOSTS="a.test, b.test")
    assert settings["ALLOWED_HOSTS"][-3:] == ["a.test", "b.test", "memory.example.com"]
    assert settings["CSRF_TRUSTED_ORIGINS"] == ["https://memory.example.com:8443"]
    assert settings["SESSION_COOKIE_SECURE"]
    assert settings["CSRF_COOKIE_SECURE"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MEMADMIN_BASE_URL", "memory.example.com"),
        ("MEMADMIN_BASE_URL", "https://example.com/memadmin"),
        ("MEMADMIN_DATA_DIR", SOURCE),
        ("MEMADMIN_FILES", "files"),
        ("MEMADMIN_FILES", "/srv/only-for-postgresql"),
        ("MEMADMIN_LOG_FORMAT", "xml"),
        ("MEMADMIN_METRICS_TOKEN", "short"),
        ("MEMADMIN_ENV_FILE", SOURCE.with_name("missing.env")),
    ],
)
def test_a_bad_value_is_refused_by_name(load, name, value):
    with pytest.raises(ImproperlyConfigured, match=name):
        load(**{name: value})


def test_the_environment_wins_over_the_file(load, tmp_path):
    (tmp_path / "env").write_text("MEMADMIN_EMBEDDING_MODEL=from/file\nMEMADMIN_ALLOWED_HOSTS=file.test\n")
    settings = load(MEMADMIN_ENV_FILE=tmp_path / "env", MEMADMIN_EMBEDDING_MODEL="")
    assert settings["EMBEDDING_MODEL"] == ""
    assert "file.test" in settings["ALLOWED_HOSTS"]


def test_the_working_folders_env_file_is_never_read(load, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("MEMADMIN_ALLOWED_HOSTS=stray.test\n")
    monkeypatch.chdir(tmp_path)
    assert "stray.test" not in load(MEMADMIN_ENV_FILE=None)["ALLOWED_HOSTS"]
