"""Fills an empty installation with orgs. It runs in a process of its own, in the installation's environment."""

import sys

import django

django.setup()

from memadmin.agents.keys.api_keys import issue_key  # noqa: E402
from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.memories.write import edits  # noqa: E402
from memadmin.trail import chains  # noqa: E402
from memadmin.trail.actions import Action  # noqa: E402
from tests.many_tenants import add_orgs  # noqa: E402

MEMORIES = 4


def fill(orgs: int) -> None:
    """Give each org a project with an app or two, and each app a key, a person and a few memories."""
    apps = add_orgs(range(orgs))
    names = {tenant.chain for app in apps for tenant in app.lineage}
    chains.append_drafts([chains.draft_event(name, COMMAND.actor, Action.TENANT_ADDED) for name in names])
    for app in apps:
        issue_key(COMMAND, app, agent="assistant")
        rows = [{"memory": f"Likes tea number {n}", "user_id": f"user-{app.pk}"} for n in range(MEMORIES)]
        edits.add_memories(COMMAND, app, rows)


if __name__ == "__main__":
    fill(int(sys.argv[1]))
