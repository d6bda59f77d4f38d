import pytest

import hardwon


@pytest.fixture
def swarm(path, clock):
    """No arithmetic of either engine is involved, so one engine does."""
    with hardwon.open(path, clock=clock) as mem:
        yield mem.swarm


@pytest.fixture
def join(swarm):
    """Registers the one-letter agents of links such as "ab bc", and links them."""

    def build(links):
        for agent in sorted(set(links) - {" "}):
            swarm.register(agent)
        for pair in links.split():
            if len(pair) == 2:
                swarm.link(*pair)

    return build
