"""memadmin as a user installs it: outside the checkout, with none of the development tools."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import httpx
import pytest
from django.conf import settings

from tests.conftest import lacking
from tests.live import Installation

pytestmark = [pytest.mark.sqlite, pytest.mark.slow]


def call(*command, cwd):
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree as it stands, so that what is not yet committed is tested too."""
    if not (shutil.which("uv") and shutil.which("git") and (settings.ROOT_DIR / ".git").exists()):
        lacking("uv, git and a clone of the repository")
    copy = tmp_path_factory.mktemp("source")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=settings.ROOT_DIR)
    for name in listed.split("\0"):
        if (settings.ROOT_DIR / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(settings.ROOT_DIR / name, copy / name)
    call("git", "init", cwd=copy)
    call("git", "add", ".", cwd=copy)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    call("git", *author, "commit", "--no-verify", "-m", "Copy", cwd=copy)
    return copy


def install(requirement, source, folder):
    # The locked versions, so that a dependency's new release cannot change the result.
    call("uv", "export", "--frozen", "--no-emit-project", "--no-hashes", "-o", folder / "locked.txt", cwd=source)
    call("uv", "venv", "--python", sys.executable, "venv", cwd=folder)
    call("uv", "pip", "install", "--python", "venv", "--constraints", "locked.txt", requirement, cwd=folder)
    (folder / "django.py").write_text("raise SystemExit('The working folder must not be on the import path.')")
    return Installation(
        folder / "data",
        command=[folder / "venv/bin/memadmin"],
        cwd=folder,
        DATABASE_URL=None,
        PYTHONPATH=None,
        MEMADMIN_EMBEDDING_MODEL="",
    )


def assert_serves(server):
    assert "<form" in httpx.get(f"{server.url}/sign-in/", timeout=60).raise_for_status().text
    stylesheet = httpx.get(f"{server.url}/static/css/base.css", timeout=60).raise_for_status()
    assert stylesheet.headers["Content-Type"].startswith("text/css")
    assert httpx.get(server.link, timeout=60).status_code == 200


def test_a_built_wheel_serves_the_demo(source, tmp_path):
    call("uv", "build", "--out-dir", tmp_path / "dist", cwd=source)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    with install(wheel, source, tmp_path).serve("--demo") as server:
        assert_serves(server)


def test_an_install_from_a_git_url_serves(source, tmp_path):
    site = install(f"git+{source.as_uri()}", source, tmp_path)
    assert site.run("--version") == f"memadmin {version('memadmin')}\n"
    with site.serve() as server:
        assert_serves(server)


def test_the_bare_command_lists_our_commands_and_not_djangos(tmp_path):
    overview = Installation(tmp_path).run()
    assert overview.startswith("Usage: memadmin ")
    assert all(f"\n  {name} " in overview for name in ("serve", "tenant", "staff", "key", "import", "export", "audit"))
    assert "makemigrations" not in overview


def test_manage_py_calls_itself_memadmin(tmp_path):
    site = Installation(tmp_path, command=[sys.executable, settings.ROOT_DIR / "manage.py"], NO_COLOR="1")
    assert "Usage: memadmin serve" in site.run("serve", "--help")
