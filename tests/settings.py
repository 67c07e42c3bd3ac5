"""The real settings, cut off from the developer's environment and data."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("MEMADMIN_") or name == "DATABASE_URL"]:
    del os.environ[name]
os.environ |= {"MEMADMIN_ENV_FILE": "", "MEMADMIN_DATA_DIR": tempfile.mkdtemp(), "MEM0_TELEMETRY": "false"}
os.environ["DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")  # A PostgreSQL server, in place of SQLite.
atexit.register(shutil.rmtree, os.environ["MEMADMIN_DATA_DIR"], ignore_errors=True)

from memadmin.settings import *  # noqa: E402, F403

EMBEDDING_MODEL = ""  # Words alone, unless a test asks for the `model` fixture.
MEM0 = dict.fromkeys(MEM0, "")  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Else each new test client would first list every static file.
if not os.environ["DATABASE_URL"]:
    DATABASES["default"]["OPTIONS"]["cached_statements"] = 2000  # noqa: F405
    # Unless it is said, pytest-xdist's workers derive a file's name from the real one.
    DATABASES["default"]["TEST"] = {"NAME": ":memory:"}  # noqa: F405
