"""Every command explains itself, and is in the manual."""

import pytest
from django.conf import settings
from django.core.management import get_commands, load_command_class
from typer.main import get_command

OURS = {name: app for name, app in get_commands().items() if app.startswith("memadmin")}


@pytest.mark.parametrize("name", sorted(OURS))
def test_a_command_has_help_and_is_documented(name, capsys):
    command = load_command_class(OURS[name], name)
    manual = (settings.ROOT_DIR / "docs/commands.md").read_text()

    for words in [[sub] for sub in getattr(get_command(command.typer_app), "commands", [])] or [[]]:
        command.print_help("memadmin", name, *words)
        assert "Usage:" in capsys.readouterr().out
        assert f"`{' '.join([name, *words])}" in manual
