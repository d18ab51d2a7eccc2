"""An environment's spaces and time limit, and conversion between Gymnasium's values and the engine's flat arrays."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from streamx_core.compiled.struct import Doubles
from streamx_core.errors import InputError, quote_value
from streamx_core.learning.observation_spaces import make_writer, validate_observation_space

MAX_OBSERVATION_SIZE = 250_000
# Finite stand-ins for infinity: MuJoCo gives an unlimited control the range ±1e10, and others use a dtype's maximum.
_UNLIMITED_RANGE, _UNLIMITED_BOUND = 1e10, 1e18


class TaskSpec:
    """`discrete_action_count` is None for continuous actions. `low` and `high` bound the flat action."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any], time_limit: int | None) -> None:
        self.observation_space, self.action_space, self.time_limit = observation_space, action_space, time_limit
        validate_observation_space(observation_space)
        self.observation_size = spaces.flatdim(observation_space)
        is_box = isinstance(observation_space, spaces.Box)
        self.observation_shape = (is_box and observation_space.shape) or (self.observation_size,)
        if not 0 < self.observation_size <= MAX_OBSERVATION_SIZE:
            raise InputError(
                f"observations have {self.observation_size:,} dimensions; the range is 1 to {MAX_OBSERVATION_SIZE:,}"
            )
        # A Box is read without a cast to its dtype, so no value in it can be misread.
        self._write_flattened = None if is_box else make_writer(observation_space)
        if isinstance(action_space, spaces.Discrete):
            self.discrete_action_count: int | None = int(action_space.n)
            self.low, self.high = np.zeros(1), np.array([action_space.n - 1.0])
        elif isinstance(action_space, spaces.Box) and np.issubdtype(action_space.dtype, np.floating):
            self.discrete_action_count = None
            self.low, self.high = action_space.low.ravel().astype(float), action_space.high.ravel().astype(float)
        else:
            raise InputError(f"actions must be Discrete, or a Box of floats, not {action_space}")
        self._action_start = int(getattr(action_space, "start", 0))
        self._action_dtype, self._action_shape = action_space.dtype, action_space.shape or ()

    def get_effective_bounds(self) -> tuple[Doubles, Doubles]:
        """Return `low` and `high`, with infinity for each bound that only stands for "no limit"."""
        unlimited = (self.low <= -_UNLIMITED_RANGE) & (self.high >= _UNLIMITED_RANGE)
        return (
            np.where(unlimited | (self.low <= -_UNLIMITED_BOUND), -np.inf, self.low),
            np.where(unlimited | (self.high >= _UNLIMITED_BOUND), np.inf, self.high),
        )

    def write_observation(self, observation: Any, flat: Doubles) -> None:
        """Flatten `observation` into `flat`, or raise `InputError` if it does not fit the observation space."""
        if self._write_flattened:
            self._write_flattened(observation, flat)
            return
        try:
            values = np.asarray(observation)
            # The shape is checked because a scalar would otherwise be broadcast to every dimension.
            flat[...] = values if values.shape == flat.shape else values.reshape(flat.shape)
        except TypeError, ValueError, LookupError:
            raise InputError(f"observation: {quote_value(observation)} does not fit {self.observation_space}") from None

    def write_action(self, action: Any, flat: Doubles) -> None:
        """Flatten `action` into `flat`, or raise `InputError`. A discrete action becomes its zero-based index."""
        try:
            if self.discrete_action_count is None:
                flat[...] = np.asarray(action).reshape(flat.shape)
                return
            index = int(action) - self._action_start
            if 0 <= index < self.discrete_action_count and action == int(action):
                flat[0] = index
                return
        except TypeError, ValueError, OverflowError:
            pass
        raise InputError(f"action: {quote_value(action)} does not fit {self.action_space}")

    def to_gymnasium_action(self, flat: Doubles) -> Any:
        """Return the member of the action space for `flat`, which must be within `low` and `high`."""
        if self.discrete_action_count is not None:
            return self._action_start + int(flat.item())
        action = flat.astype(self._action_dtype)
        return action if action.shape == self._action_shape else action.reshape(self._action_shape)


def parse_reward(reward: Any) -> float:
    """Return `reward`, a number or an array of one, as a float."""
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except TypeError, ValueError:
        raise InputError(f"reward: expected a number, not {quote_value(reward)}") from None
