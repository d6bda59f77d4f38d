import pytest

pytest.importorskip("gymnasium")


@pytest.mark.parametrize("name", ["CliffWalking", pytest.param("Taxi", marks=pytest.mark.stress)])
def test_the_optimal_policy_is_reached_across_restarts(name):
    from benches.qlearning import ENVIRONMENTS, learning_curve

    curve = learning_curve(name, seed=0, steps=ENVIRONMENTS[name])
    assert len(curve) > 3
    assert curve[-1][1] == 1
