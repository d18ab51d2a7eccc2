"""Evaluation of a frozen copy of an agent."""

import math
import time
from collections.abc import Callable

import numpy as np

from streamx_core.config.events import Evaluation
from streamx_core.errors import RunFailed
from streamx_core.protocol.block import Block

_MAX_STEPS = 100_000
# The "evaluate" command blocks the run's steps and other commands.
COMMAND_TIMEOUT_SECONDS = 20.0
_MAX_BLOCK_STEPS = 256


def run_episodes(advance: Callable[[int], Block], regime: str, episodes: int, timeout: float) -> Evaluation:
    """Call `advance` until `episodes` episodes end, `timeout` seconds pass, or the step limit is reached."""
    returns: list[float] = []
    steps, steps_in_episodes, note = 0, 0, None
    deadline = math.inf
    while len(returns) < episodes and note is None:
        try:
            block = advance(min(steps // 4 + 1, _MAX_BLOCK_STEPS, _MAX_STEPS - steps))
        except RunFailed as failure:
            block, note = failure.block, f"the evaluation failed at its {failure}"
        ends = np.flatnonzero(~np.isnan(block["episode_return"]))[: episodes - len(returns)]
        returns += block["episode_return"][ends].tolist()
        steps_in_episodes = steps + int(ends[-1]) + 1 if len(ends) else steps_in_episodes
        steps += block.steps
        # The timeout starts after the first step, which may include compilation.
        deadline = min(deadline, time.monotonic() + timeout)
        if time.monotonic() >= deadline:
            note = f"an evaluation stops after {timeout:g} s"
        if steps >= _MAX_STEPS:
            note = f"an evaluation stops after {_MAX_STEPS:,} steps"
    is_complete = len(returns) == episodes
    return Evaluation(
        regime=regime,
        returns=returns,
        mean=float(np.mean(returns)) if returns else None,
        steps=steps_in_episodes if is_complete else steps,
        note=None if is_complete else note,
    )
