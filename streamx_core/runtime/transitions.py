"""Captures a range of a run's transitions from inside the training loop, so that a replay runs at full speed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamx_core.agents.base import Agent
from streamx_core.compiled.pointers import write_record
from streamx_core.compiled.struct import Struct, get_record_view
from streamx_core.limits import require_memory

Transitions = NDArray[Any]
"""A record array with the fields of `TransitionRecord`."""


class TransitionRecord(Struct):
    """One step as the agent saw it: after the regime's transformations, and before its normalizers."""

    def __init__(self, agent: Agent) -> None:
        self.step = self.episode_step = 0
        self.observation, self.action = np.zeros_like(agent.observation), np.zeros_like(agent.action)
        self.reward = 0.0
        self.terminated = self.truncated = False


class TransitionCapture(Struct):
    """Copies the steps from `start` to `stop` into a NumPy array. The range is empty until `open_range` is called."""

    def __init__(self, agent: Agent) -> None:
        self.start = self.stop = self.address = 0
        self.record = TransitionRecord(agent)

    def open_range(self, start: int, stop: int) -> Transitions:
        """Return the array that is filled as steps [`start`, `stop`) run.

        A checkpoint omits the raw observation, so a restored run must take one step before `start`.
        """
        dtype = get_record_view(self.record).dtype
        # A caller that converts the array to a table holds two more copies.
        require_memory(3 * (stop - start) * dtype.itemsize, f"stop: reading {stop - start:,} transitions")
        self._rows = np.zeros(stop - start, dtype)
        self.start, self.stop, self.address = start, stop, self._rows.ctypes.data
        return self._rows

    def capture_step(self, agent: Agent, reward: float, terminated: bool, truncated: bool) -> None:
        """Call it while `agent.observation` is still the one for which `agent.action` was chosen."""
        record, step = self.record, agent.position.step
        if self.start <= step < self.stop:
            record.step, record.episode_step = step, agent.position.episode_steps
            for i in range(len(record.observation)):
                record.observation[i] = agent.observation[i]
            for i in range(len(record.action)):
                record.action[i] = agent.action[i]
            record.reward, record.terminated, record.truncated = reward, terminated, truncated
            write_record(record, self.address, step - self.start)
