"""The official Python clients read and set a project's instructions."""

import pytest

from tests.clients.official import PYTHON_1, PYTHON_2, python_client


@pytest.mark.parametrize("version", [PYTHON_2, PYTHON_1])
def test_instructions_are_set_and_read_for_a_project_and_for_an_app(server, keys, version):
    instructions = {"custom_instructions": f"Keep diets, says {version}."}
    with python_client(version) as mem0:
        mem0.connect(server.url, keys["project"])
        mem0.call("project.update", **instructions)
        assert mem0.call("project.get", fields=["custom_instructions"]) == instructions
        assert mem0.call("project.get")["project_id"] == "bot"
        mem0.connect(server.url, keys["app"])
        mem0.call("project.update", custom_instructions="Keep sizes.")
        assert mem0.call("project.get")["custom_instructions"] == "Keep sizes."
        mem0.connect(server.url, keys["project"])
        assert mem0.call("project.get", fields=["custom_instructions"]) == instructions
