"""Runs the guides in docs/agents.md in a shell. A `json` block is the answer to the `sh` block before it."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from memadmin.agents.models import Agent
from memadmin.agents.profiles.profile_edits import PRESETS, save_profile
from memadmin.core.access import COMMAND
from memadmin.core.cli.field_options import parse_assignments
from tests.conftest import lacking
from tests.live import PATIENCE_SECONDS

MANUAL = (Path(__file__).parents[2] / "docs/agents.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in MANUAL.split("\n## ")[1:])
GUIDES = {title: text for title, text in SECTIONS.items() if "```" in text}
EXAMPLE = re.compile(r"^```sh\n(.*?)^```\n(?:\n```json\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
(MAKE_PROJECT, _), (DEFINE_POST, _), *_ = EXAMPLE.findall(MANUAL)


@pytest.fixture(scope="module")
def shell(site, server):
    """Runs blocks in one shell, and returns what each printed."""
    if not shutil.which("curl"):
        lacking("curl")

    def shell(*blocks):
        start = f'set -e\nmemadmin() {{ {shlex.join(site.command)} "$@"; }}\n{DEFINE_POST}'
        done = subprocess.run(
            ["sh", "-c", start + "printf '\\0'\n".join(blocks)],
            env=site.env | {"URL": server.url, "no_proxy": "*"},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split("\0")

    shell(MAKE_PROJECT)
    return shell


def cut(answer, shown):
    """The answer, without the fields that the page leaves out."""
    if isinstance(answer, dict) and isinstance(shown, dict) and shown.keys() <= answer.keys():
        return {name: cut(answer[name], shown[name]) for name in shown}
    if isinstance(answer, list) and isinstance(shown, list) and len(answer) == len(shown):
        return list(map(cut, answer, shown))
    return answer


@pytest.mark.parametrize("title", GUIDES)
def test_the_examples_give_the_answers_shown(shell, title):
    examples = EXAMPLE.findall(GUIDES[title])
    printed = shell(*(commands for commands, _ in examples))
    answers = [(json.loads(out), json.loads(shown)) for out, (_, shown) in zip(printed, examples, strict=True) if shown]
    assert len(answers) == GUIDES[title].count("```json") > 0
    for answer, shown in answers:
        assert cut(answer, shown) == shown


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_guide_sets_what_the_preset_does(project, name):
    [command] = re.findall(r"memadmin key add (.*)\)", GUIDES[PRESETS[name].label])
    _, _, agent, *options = shlex.split(command)
    guided = save_profile(COMMAND, project, agent, parse_assignments(options[1::2]))
    preset = Agent(**PRESETS[name].settings(Agent(name=agent)))
    for field in Agent.SETTINGS:
        assert getattr(guided, field) == getattr(preset, field)
