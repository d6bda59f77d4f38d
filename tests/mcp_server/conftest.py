import os
import sys

import pytest
from mcp import StdioServerParameters


@pytest.fixture
def launch(path):
    """How a client starts `hardwon mcp` on the test's store."""

    def parameters(**environment):
        arguments = ["-m", "hardwon", "mcp", "--db", str(path)]
        return StdioServerParameters(
            command=sys.executable, args=arguments, env={**os.environ, **environment}
        )

    return parameters


@pytest.fixture
def call():
    """Calls a tool and gives its typed result, or with `fails`, its error's message."""

    async def call(client, tool, /, fails=False, **arguments):
        result = await client.call_tool(tool, arguments)
        assert result.is_error == fails, result.content
        return result.content[0].text if fails else result.structured_content

    return call
