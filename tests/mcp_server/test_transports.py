import asyncio
import json
import os
import socket
import subprocess
from contextlib import contextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import hardwon

TOKEN = "a-token-made-up-for-this-test"


@pytest.mark.asyncio
async def test_two_servers_share_one_file(engine, launch, call):
    async with Client(launch()) as one, Client(launch(), mode="legacy") as other:
        assert (await call(other, "recall", task="sign-in tests fail at random"))["advice"] == []
        await call(one, "remember", task="fix a flaky login test", strategy="await the redirect")
        recall = await call(other, "recall", task="sign-in tests fail at random")
        assert recall["advice"][0]["strategy"] == "await the redirect"
        assert (await call(one, "feedback", recall_id=recall["recall_id"], success=True))["counted"]
        writes = (call((one, other)[n % 2], "set_key", key=str(n), value=n) for n in range(40))
        await asyncio.gather(*writes)
        entries = (await call(other, "keys"))["entries"]
        assert sorted(entry["value"] for entry in entries) == list(range(40))
        assert (await call(one, "status"))["engine"] == engine


@pytest.mark.asyncio
async def test_the_printed_config_works_and_another_model_is_refused(
    engine, cli, path, words, call, monkeypatch
):
    words.ndim = 384
    with hardwon.open(path, embedder=words) as mem:
        mem.bank.add("deploy", "use a canary")
    monkeypatch.chdir(path.parent)
    printed = cli("mcp", "--print-config", "--db", path.name).stdout
    config = json.loads(printed)["mcpServers"]["hardwon"]
    (project := path.parent / "project").mkdir()
    (project / "mcp.py").write_text("raise SystemExit('not the SDK')")
    async with Client(StdioServerParameters(**config, cwd=project)) as client:
        for tool, arguments in (
            ("recall", {"task": "deploy"}),
            ("query", {"text": "deploy"}),
            ("remember", {"task": "deploy", "strategy": "pray"}),
        ):
            message = await call(client, tool, fails=True, **arguments)
            assert all(word in message for word in ("test-words", "MiniLM", "hardwon reembed"))
        status = await call(client, "status")
    assert (status["engine"], status["parts"]["bank"]["patterns"]) == (engine, 1)


@contextmanager
def serving(parameters, *options):
    command = [parameters.command, *parameters.args, "--http", "--port", "0", "--json", *options]
    with subprocess.Popen(command, env=parameters.env, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["mcpServers"]["hardwon"]
        finally:
            process.terminate()
        assert process.wait(60) == 0 or os.name == "nt"


@pytest.mark.asyncio
async def test_http_serves_both_protocol_modes_with_a_token_of_its_own(launch, call, path):
    with serving(launch()) as config:
        assert config["url"].startswith("http://127.0.0.1:")
        async with httpx2.AsyncClient(
            headers=config["headers"], trust_env=False, timeout=60
        ) as http:
            for mode in ("auto", "legacy"):
                transport = streamable_http_client(config["url"], http_client=http)
                async with Client(transport, mode=mode) as client:
                    await call(client, "set_key", key=mode, value=1)
    with hardwon.open(path) as mem:
        assert [entry.key for entry in mem.kv.list()] == ["auto", "legacy"]


@pytest.mark.asyncio
async def test_a_client_with_an_outdated_token_is_told_why_it_is_refused(launch):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with serving(launch()) as config:
        async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http:
            for mode in ("auto", "legacy"):
                transport = streamable_http_client(config["url"], http_client=http)
                with pytest.raises(ExceptionGroup) as raised:
                    async with Client(transport, mode=mode) as client:
                        await client.call_tool("status")
                assert raised.group_contains(MCPError, match="new at each start")


def test_http_checks_token_origin_and_host(launch, path):
    options = ("--allow-origin", "https://app.example", "--allow-host", "memory.example")
    allowed = {"Authorization": f"Bearer {TOKEN}"}
    cases = {
        "no token": ({}, 401),
        "wrong token": ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        "other origin": (allowed | {"Origin": "https://other.example"}, 403),
        "other host": (allowed | {"Host": "other.example"}, 421),
        "ok: listed": (allowed | {"Origin": "https://app.example", "Host": "memory.example"}, 200),
        "ok: plain": (allowed, 200),
    }
    with serving(launch(HARDWON_MCP_TOKEN=TOKEN), *options) as config:
        assert TOKEN not in str(config)
        accept = {"Accept": "application/json, text/event-stream"}
        with httpx2.Client(headers=accept, trust_env=False, timeout=60) as http:
            for name, (headers, status) in cases.items():
                params = {"name": "set_key", "arguments": {"key": name, "value": 1}}
                body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
                assert http.post(config["url"], json=body, headers=headers).status_code == status
            asks = {
                "Access-Control-Request-Method": "POST",
                "Access-Control-Request-Headers": "authorization, mcp-protocol-version",
            }
            for origin, is_listed in (("https://app.example", True), ("https://o.example", False)):
                reply = http.options(config["url"], headers=asks | {"Origin": origin})
                assert reply.is_success == is_listed
                assert (reply.headers.get("Access-Control-Allow-Origin") == origin) == is_listed
    with hardwon.open(path) as mem:
        assert [entry.key for entry in mem.kv.list()] == ["ok: listed", "ok: plain"]


def test_bad_options_are_named(cli, monkeypatch, tmp_path):
    assert "need --http" in cli("mcp", "--port", 9).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in cli("mcp", "--http", "--port", taken.getsockname()[1]).stderr
    (tmp_path / "cert.pem").write_text("not a certificate")
    assert "TLS" in cli("mcp", "--http", "--port", 0, "--tls-cert", tmp_path / "cert.pem").stderr
    for token in ("", "short"):
        monkeypatch.setenv("HARDWON_MCP_TOKEN", token)
        assert "at least 16" in cli("mcp", "--http", "--port", 0).stderr


def test_the_printed_config_names_folders_in_full(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([".", "lib"]))
    monkeypatch.setenv("HARDWON_MODEL_DIR", "model")
    settings = json.loads(cli("mcp", "--print-config").stdout)["mcpServers"]["hardwon"]["env"]
    assert settings["PYTHONPATH"].split(os.pathsep) == [str(tmp_path), str(tmp_path / "lib")]
    assert settings["HARDWON_MODEL_DIR"] == str(tmp_path / "model")


def test_the_printed_config_finds_an_embedder_of_this_folder(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("HARDWON_EMBEDDER", "my_models:embedder")
    (tmp_path / "my_models.py").touch()
    settings = json.loads(cli("mcp", "--print-config").stdout)["mcpServers"]["hardwon"]["env"]
    assert settings["PYTHONPATH"] == str(tmp_path)
