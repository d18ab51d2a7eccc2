"""Stream AC is deterministic under random command sequences, in compiled environments and in MuJoCo."""

import pytest

from tests.core.runtime.random_commands import assert_exact_under_random_commands


@pytest.mark.parametrize(
    ("env_id", "seed"),
    [("CartPole-v1", seed) for seed in range(25)]
    + [("Pendulum-v1", seed) for seed in range(25, 30)]
    + [("Hopper-v5", seed) for seed in range(30, 33)],
)
def test_random_commands_blocks_and_snapshots(env_id, seed):
    assert_exact_under_random_commands({"env": env_id, "hidden": None if env_id == "Hopper-v5" else (32, 32)}, seed)
