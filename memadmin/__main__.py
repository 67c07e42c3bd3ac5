"""The `memadmin` command."""

import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "memadmin.settings"
    # Settings pick the data folder before any command parses its arguments.
    if sys.argv[1:2] == ["serve"] and "--demo" in sys.argv:
        os.environ["MEMADMIN_DEMO"] = "true"
    try:
        import memadmin.settings  # noqa: F401  (Django would bury this error in a traceback.)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line(["memadmin", *sys.argv[1:]])


if __name__ == "__main__":
    main()
