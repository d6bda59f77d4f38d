import json

import pytest


@pytest.fixture
def swarm_cli(cli):
    def run(*args):
        done = cli("swarm", *args, "--json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run


def test_an_agent_lives_through_the_command_line(cli, swarm_cli):
    for agent in "abc":
        swarm_cli("register", agent)
    swarm_cli("thresholds", '{"timeout": 600}')
    swarm_cli("link", "a", "b", "--weight", 2)
    swarm_cli("heartbeat", "a", "--load", 0.5)
    assert swarm_cli("status", "--check")["summary"]["condition"] == "critical"
    assert swarm_cli("topology")["cut_side"] == ["c"]

    assert swarm_cli("heal", "--cycles", 1, "--dry-run")["actions"][0]["outcome"] == "planned"
    assert swarm_cli("peers", "c") == []
    assert swarm_cli("heal", "--cycles", 1)["actions"][0]["action"] == "add_connection"
    assert swarm_cli("heal", "--cycles", 1)["condition"] == "healthy"
    assert swarm_cli("actions")[-1]["helped"] is True
    assert swarm_cli("preferences")["few_links"]["add_connection"] > 0

    name = swarm_cli("submit", '{"n": 2}', "--agent", "a")["id"]
    token = swarm_cli("take", "a")["token"]
    assert cli("swarm", "finish", name, "wrong").exit_code == 1
    swarm_cli("renew", name, token)
    swarm_cli("finish", name, token, "--result", 4)
    assert swarm_cli("tasks", name)["result"] == 4

    swarm_cli("believe", "a", "leader", '"a"')
    swarm_cli("believe", "b", "leader", '"b"')
    assert swarm_cli("beliefs", "--reconcile", "vote")["resolutions"][0]["method"] == "escalated"
    assert swarm_cli("settle", "leader", '"a"')["value"] == "a"
    swarm_cli("blame", "a", "b", "bad reply")
    assert swarm_cli("delegate", "a") == {"moved": 0}
    assert swarm_cli("set", "b", "isolated")["status"] == "isolated"
    assert swarm_cli("set", "b", "active")["status"] == "active"

    shown = {
        "status": "3 of 3 agents live",
        "topology": "minimum cut 2",
        "trends": "memory",
        "history": "critical",
        "events": "alert",
        "actions": "add_connection",
        "issues": "c has too few links",
        "failures": "bad reply",
        "tasks": "done",
        "beliefs": "(manual)",
        "thresholds": "600",
    }
    for command, text in shown.items():
        assert text in cli("swarm", command).output
    assert swarm_cli("clear") == {"deleted": 1}
    assert swarm_cli("unlink", "a", "b") == {"removed": True}
    assert swarm_cli("remove", "a") == {"removed": "a"}


def test_a_taken_payload_is_printed_as_json(cli):
    payload = {"text": "it's\nhere", "urgent": True}
    cli("swarm", "register", "a")
    cli("swarm", "submit", json.dumps(payload))
    assert json.loads(cli("swarm", "take", "a").stdout.split(" ", 2)[2]) == payload
