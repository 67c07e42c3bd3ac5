"""The official MCP SDK against a live server, in the current protocol and the one before it."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


@pytest.mark.parametrize(("mode", "protocol"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_sdk_lists_and_calls_tools(site, server, keys, alice, mode, protocol):
    key = site.run("key", "add", "acme/bot/web", "--agent", "mcp", "--user", alice).strip()

    async def talk():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False) as http,
            Client(streamable_http_client(f"{server.url}/mcp", http_client=http), mode=mode) as client,
        ):
            assert client.protocol_version == protocol
            assert len((await client.list_tools()).tools) == 14
            await client.call_tool("add_memory", {"text": "Trinkt gern Tee 🍵"})
            found = await client.call_tool("search_memories", {"query": "Tee"})
            assert [hit["memory"] for hit in found.structured_content["results"]] == ["Trinkt gern Tee 🍵"]
            assert (await client.call_tool("get_memories", {"user_id": "bob"})).is_error

    asyncio.run(talk())
