"""Gives the npm client the Python client's spelling, so that one set of tests drives both."""

from functools import partial

from pydantic.alias_generators import to_camel, to_snake

VERBATIM = ("filters", "metadata")  # The client leaves the keys inside these alone.


def respelled(value, spell):
    if isinstance(value, list | tuple):
        return [respelled(item, spell) for item in value]
    if isinstance(value, dict):
        return {spell(key): item if key in VERBATIM else respelled(item, spell) for key, item in value.items()}
    return value


class SnakeCased:
    def __init__(self, client):
        self._client = client

    def call(self, method, /, *args, **kwargs):
        result = self._client.call(to_camel(method), *respelled(args, to_camel), **respelled(kwargs, to_camel))
        return respelled(result, to_snake)

    def batch_delete(self, memories):
        return self.call("batch_delete", [memory["memory_id"] for memory in memories])

    def __getattr__(self, method):
        return partial(self.call, method)
