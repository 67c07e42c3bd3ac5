"""What a caller asks of Mem0 reaches it, or is refused."""

import pytest

from memadmin.core.errors import Invalid
from tests.backends.memories import found, make, put

SAID = [{"role": "user", "content": "Keeps bees"}]
IMAGE = [{"role": "user", "content": {"type": "image_url", "image_url": {"url": "https://example.com/bees.jpg"}}}]


def test_platform_gets_the_options_and_images_as_they_are(platform, store_on):
    options = {"excludes": "health", "custom_categories": [{"pets": "Animals at home"}]}
    store_on(platform).client.add(make(), SAID + IMAGE, options)
    [request] = platform.sent("POST", platform.ADDING)
    assert request.body.items() >= (options | {"messages": SAID + IMAGE}).items()


@pytest.mark.parametrize(
    ("options", "prompt"),
    [
        ({"excludes": "health"}, "No card numbers.\nNever extract facts about: health"),
        ({"custom_instructions": "Be brief.", "includes": "pets"}, "Be brief.\nExtract only facts about: pets"),
    ],
)
def test_the_server_keeps_its_own_instructions_unless_the_caller_has_some(mem0_server, store_on, options, prompt):
    mem0_server.custom_instructions = "No card numbers."
    store_on(mem0_server).client.add(make(), SAID, options)
    assert mem0_server.sent("POST")[0].body["prompt"] == prompt


@pytest.mark.parametrize(("messages", "options"), [(SAID, {"timezone": "UTC"}), (IMAGE, {})])
def test_what_the_server_would_drop_is_refused(mem0_server, store_on, messages, options):
    with pytest.raises(Invalid, match="cannot"):
        store_on(mem0_server).client.add(make(), messages, options)
    assert mem0_server.requests == []


def test_reranked_hits_keep_mem0s_order(platform, store_on):
    store = store_on(platform)
    put(store, "Likes green tea", "Tea")
    assert found(store, "likes green tea") == ["Likes green tea", "Tea"]
    assert found(store, "likes green tea", options={"rerank": True}) == ["Tea", "Likes green tea"]
