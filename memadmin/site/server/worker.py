"""The job worker's process, which `serve` runs."""

import django
from django.core.management import call_command

from memadmin.site.server.children import follow_parent


def main() -> None:
    follow_parent()
    django.setup()
    call_command("db_worker", interval=0.5, reload=False, startup_delay=False, verbosity=0)


if __name__ == "__main__":
    main()
