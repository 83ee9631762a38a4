"""Calls tools with the 1.x Python SDK's client, and prints their results as a JSON list.

Usage: python python-client.py '{"transport", "url" | "command", "answer", "calls"}'
"""
import json
import sys

import anyio
from mcp import ClientSession, StdioServerParameters, types

job = json.loads(sys.argv[1])


def connect():
    if job["transport"] == "stdio":
        from mcp.client.stdio import stdio_client

        return stdio_client(StdioServerParameters(command=job["command"][0], args=job["command"][1:]))
    if job["transport"] == "sse":
        from mcp.client.sse import sse_client

        return sse_client(job["url"])
    from mcp.client.streamable_http import streamablehttp_client

    return streamablehttp_client(job["url"])


async def elicit(_context, _params):
    return types.ElicitResult(**job["answer"])


async def main():
    options = {"elicitation_callback": elicit} if "answer" in job else {}
    async with connect() as (read, write, *_), ClientSession(read, write, **options) as session:
        await session.initialize()
        await session.list_tools()
        results = [await session.call_tool(call["name"], call.get("arguments")) for call in job["calls"]]
        print(json.dumps([result.model_dump(mode="json", by_alias=True, exclude_none=True) for result in results]))


anyio.run(main)
