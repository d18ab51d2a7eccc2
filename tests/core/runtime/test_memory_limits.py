"""Requests that are within the stated limits, but do not fit in the available memory."""

import pytest

from streamx_core import InputError, Run
from streamx_core.config.commands import PARTS

LARGE = {"hidden": [1_024, 1_024], "agent": "stream-q", "optimizer": "adam"}


@pytest.fixture
def limit_memory(monkeypatch):
    return lambda byte_count: monkeypatch.setattr("streamx_core.limits.get_available_memory", lambda: byte_count)


def test_a_block_that_does_not_fit_is_rejected_and_the_run_continues(limit_memory):
    run = Run({})
    limit_memory(4 * 10**9)
    with pytest.raises(InputError, match=r"100,000,000 steps needs about \d\d\.\d+ GB of memory, and 4\.00 GB"):
        run.advance(100_000_000)
    assert run.advance(10)["step"].tolist() == list(range(10))


def test_saved_states_that_do_not_fit_are_rejected(limit_memory):
    limit_memory(450 * 10**6)
    saves = [{"command": "save", "name": f"s{index}", "at": 10} for index in range(20)]
    with pytest.raises(InputError, match=r"20 more saved states needs about 1\.\d+ GB"):
        Run(LARGE | {"schedule": saves})
    run = Run(LARGE)
    accepted = [run.apply(save) for save in saves[:8]]
    with pytest.raises(InputError, match="9 more saved states"):
        run.apply(saves[8])
    assert len(run.pending) == len(accepted)


def test_a_regime_memory_that_does_not_fit_is_rejected(limit_memory):
    limit_memory(450 * 10**6)
    with pytest.raises(InputError, match=r"memory_capacity: .*32 .* needs about"):
        Run(LARGE | {"memory": "oracle", "memory_parts": PARTS, "memory_capacity": 32})
