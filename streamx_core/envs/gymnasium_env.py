"""Adapter for any Gymnasium environment, stepped from Python."""

import json
import logging
import random
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from streamx_core.compiled.struct import Arrays, Doubles
from streamx_core.envs.environment import EnvTraits
from streamx_core.envs.fingerprint import can_hold_time, compute_fingerprint, is_passive, is_timestamp, iter_attributes
from streamx_core.envs.generators import (
    GlobalGenerators,
    get_generator_state,
    is_continuation,
    is_unseeded,
    reseed_generators,
    set_generator_state,
)
from streamx_core.envs.physics import Physics
from streamx_core.errors import NotRestorable
from streamx_core.learning.task_spec import TaskSpec, parse_reward
from streamx_core.protocol.run_info import Picture

if TYPE_CHECKING:
    from streamx_core.envs.mujoco_stability import StabilityCheck

MAX_REPLAY_STEPS = 1_000_000
_INSPECTION_INTERVAL = 2_000
_MAX_PROBE_STEPS = 2_000
_MAX_NAMES_SHOWN = 5


class GymnasiumEnv:
    """Saves its state as a replay log: the random states at the episode's start, then each action and each change.

    Replaying the log rebuilds any internal state, including that of MuJoCo's solver, without access to it. A checksum
    of the observations and rewards, and a fingerprint of the attributes, verify the result.
    """

    traits = EnvTraits()
    draw_picture: Callable[[Any], Picture] | None = None
    """The `picture` argument of `register_env`. It takes the unwrapped environment."""
    make_copy: Callable[[], GymnasiumEnv] | None = None
    """Creates a new instance with the same id and seed."""

    def __init__(self, env: gymnasium.Env[Any, Any], task: TaskSpec, seed: int) -> None:
        self.env, self.task, self._seed = env, task, seed
        self.generators = GlobalGenerators(None)
        self.stability: StabilityCheck | None = None
        self._multipliers: Mapping[str, float] = {}
        self._physics: list[Physics] = []
        # An exception from user code between steps. The next step raises it, so that the run fails at a step.
        self._deferred_error: Exception | None = None
        self._started = self._is_replaying = False
        self._start_generator_state: Any = None
        self._start_globals: Mapping[str, Any] | None = None
        self._actions = bytearray()
        # Each is (the number of actions before it, physics multipliers or a seed).
        self._changes: list[tuple[int, Mapping[str, float] | int]] = []
        self._logged_steps = self._checksum = self._total_steps = self._next_inspection_step = 0

    def add_physics(self, physics: Physics) -> None:
        self._physics.append(physics)
        self.traits = replace(self.traits, physics=self.traits.physics + physics.parameters)

    def compute_fingerprint(self, split: bool) -> dict[str, int]:
        """Return checksums, by name, of the state that a replay must reproduce."""
        return compute_fingerprint(self.env, split)

    def render_picture(self) -> Picture | None:
        if self.draw_picture is None:
            return self._render_default_picture()
        # Before its first reset, an environment has no state to draw.
        if not self._started:
            return None
        try:
            return Picture.model_validate(self.draw_picture(self.env.unwrapped))
        except Exception as error:
            # Rendering must not affect the outcome of a run.
            logging.getLogger("streamx").warning(
                "The environment's picture function failed, and is disabled: %r", error
            )
            self.draw_picture = None
            return None

    def isolate_generators(self) -> AbstractContextManager[None]:
        return self.generators.activate()

    def set_physics(self, multipliers: Mapping[str, float]) -> None:
        if multipliers != self._multipliers:
            try:
                with self.generators.activate():
                    for physics in self._physics:
                        physics.before_change()
                    # In reverse, since a user's parameter may set a value of the model, which is multiplied in turn.
                    for physics in reversed(self._physics):
                        physics.apply(multipliers)
                if self.stability:
                    self.stability.on_model_changed()
            except Exception as error:
                self._deferred_error = error
            self._multipliers = multipliers
            self._log_change(multipliers)

    def reseed(self, seed: int) -> None:
        try:
            with self.generators.activate():
                # The first reset must have the run's seed, from which an environment may build permanent state.
                if not self._started:
                    self.reset(np.zeros(self.task.observation_size))
                self.generators.reseed(seed)
                attributes = dict(iter_attributes(self.env)) if self.generators.is_enabled else {}
                np_random = None if get_generator_state(self.env) is None else self.env.np_random
                reseed_generators([np_random, *attributes.values()], seed)
        except Exception as error:
            self._deferred_error = error
        self._log_change(seed)

    def reset(self, observation: Doubles) -> None:
        if self.generators.needs_activation:
            with self.generators.activate():
                return GymnasiumEnv.reset(self, observation)
        if self._deferred_error is not None:
            raise self._deferred_error
        self._total_steps += self._logged_steps
        if self._started:
            if self._total_steps >= self._next_inspection_step:
                self._inspect_generators()
            self._start_generator_state, self._start_globals = (
                get_generator_state(self.env),
                self.generators.get_states(),
            )
        for physics in self._physics:
            physics.before_reset()
        first_observation = self.env.reset(seed=None)[0] if self._started else self._reset_with_seed()
        for physics in reversed(self._physics):
            physics.after_reset(self._multipliers)
        self.task.write_observation(first_observation, observation)
        self._started = True
        self._reset_replay_log(zlib.crc32(observation.data))

    def step(self, action: Doubles, observation: Doubles) -> tuple[float, bool, bool]:
        if self.generators.needs_activation:
            with self.generators.activate():
                return GymnasiumEnv.step(self, action, observation)
        if self._deferred_error is not None:
            raise self._deferred_error
        raw_observation, raw_reward, terminated, truncated, _ = self.env.step(self.task.to_gymnasium_action(action))
        if self.stability and not self._is_replaying:
            self.stability.validate_step()
        self.task.write_observation(raw_observation, observation)
        outcome = parse_reward(raw_reward), bool(terminated), bool(truncated)
        self._checksum = zlib.crc32(observation.data, (self._checksum ^ hash(outcome)) & 0xFFFFFFFF)
        self._logged_steps += 1
        if self._logged_steps <= MAX_REPLAY_STEPS:
            self._actions += action.tobytes()
        return outcome

    def get_state(self, name: str = "") -> Arrays:
        if self._logged_steps > MAX_REPLAY_STEPS:
            raise NotRestorable(f"this episode has run for more than {MAX_REPLAY_STEPS:,} steps, too many to replay")
        with self.generators.activate():
            self.generators.detect_use()
            # These keys, like the array name "recipe", are stored in checkpoints.
            replay_log = {
                "started": self._started,
                "start_stream": self._start_generator_state,
                "start_globals": self._start_globals,
                "globals": self.generators.get_states(),
                "physics_changes": self._changes,
                "outcome": self._serialize_outcome(),
                "attributes": self.compute_fingerprint(split=True),
            }
        return {
            f"{name}.recipe": encode_json(replay_log),
            f"{name}.actions": np.frombuffer(bytes(self._actions)).reshape(-1, len(self.task.low)).copy(),
        }

    def load_state(self, arrays: Arrays, name: str = "") -> None:
        replay_log = json.loads(arrays[f"{name}.recipe"].tobytes())
        is_format_1 = "globals" not in replay_log
        with self.generators.activate():
            self._replay_episode(replay_log, arrays, name)
            actual, expected = self.compute_fingerprint(split=not is_format_1), replay_log["attributes"]
            differing = [
                key for key in actual | expected if actual.get(key) != expected.get(key) and not is_passive(key)
            ]
            self.generators.set_states(replay_log.get("globals", {}))
        if differing and self.generators.is_enabled:
            differing = self._exclude_clocks(differing, replay_log, arrays, name)
        if differing:
            raise NotRestorable(
                f"the environment cannot be restored exactly: replaying its episode did not reproduce "
                f"{', '.join(differing[:_MAX_NAMES_SHOWN])}, where it keeps state between episodes"
            )

    def close(self) -> None:
        with self.generators.activate():
            self.env.close()

    def _render_default_picture(self) -> Picture | None:
        return None

    def _reset_with_seed(self) -> Any:
        attributes = iter_attributes(self.env) if self.generators.is_enabled else ()
        states_before = {name: value.getstate() for name, value in attributes if type(value) is random.Random}
        first_observation, _ = self.env.reset(seed=self._seed)
        for name, value in iter_attributes(self.env) if states_before else ():
            if (
                name in states_before
                and isinstance(value, random.Random)
                and is_continuation(value, states_before[name])
            ):
                _warn_of_ignored_seed(name, "Unless it has a constant seed, no run can be repeated")
        self._inspect_generators()
        return first_observation

    def _inspect_generators(self) -> None:
        """Detect used and unseeded generators. This is slow, so it runs at the first resets and then at intervals."""
        self._next_inspection_step = self._total_steps + min(self._total_steps, _INSPECTION_INTERVAL)
        if self.generators.is_enabled:
            self.generators.detect_use()
            for name, value in iter_attributes(self.env):
                if is_unseeded(value):
                    _warn_of_ignored_seed(name, "It was seeded from the run's seed instead")

    def _log_change(self, change: Mapping[str, float] | int) -> None:
        if self._logged_steps <= MAX_REPLAY_STEPS:
            self._changes.append((self._logged_steps, change))

    def _reset_replay_log(self, checksum: int) -> None:
        self._logged_steps, self._checksum = 0, checksum
        self._actions, self._changes = bytearray(), [(-1, self._multipliers)]

    def _restore_replay_start(self, replay_log: dict[str, Any], arrays: Arrays, name: str) -> None:
        """Restore the state from which the logged actions start."""
        observation = np.zeros(self.task.observation_size)
        if replay_log["started"]:
            # A later episode also needs the seeded reset, in which an environment may build permanent state.
            self.reset(observation)
        if replay_log["start_stream"] is not None or replay_log.get("start_globals") is not None:
            if replay_log["start_stream"] is not None:
                set_generator_state(self.env, replay_log["start_stream"])
            self.generators.set_states(replay_log.get("start_globals") or {})
            self.reset(observation)

    def _replay_episode(self, replay_log: dict[str, Any], arrays: Arrays, name: str) -> None:
        """Replay the log. Raises `NotRestorable` if the observations, rewards or random state differ."""
        observation, actions = np.zeros(self.task.observation_size), arrays[f"{name}.actions"]
        changes = [(index, change) for index, change in replay_log["physics_changes"] if index >= 0]
        self._is_replaying = True
        try:
            self.set_physics(dict(replay_log["physics_changes"]).get(-1, {}))
            self._restore_replay_start(replay_log, arrays, name)
            start = 0
            for end, change in [*changes, (len(actions), None)]:
                for action in actions[start:end]:
                    self.step(action, observation)
                if isinstance(change, int):
                    self.reseed(change)
                elif change is not None:
                    self.set_physics(change)
                start = end
        except Exception as error:
            raise NotRestorable(f"the environment cannot be restored exactly: its replay raised {error!r}") from error
        finally:
            self._is_replaying = False
        actual, expected = json.loads(self._serialize_outcome()), json.loads(replay_log["outcome"])
        if actual[0] != expected[0]:
            raise NotRestorable(
                "the environment cannot be restored exactly: replaying its episode gave other observations or rewards. "
                "It keeps state between episodes, such as a generator other than np_random, or it reads a "
                "clock or another source outside the run"
            )
        # Format 1 has a state even for an np_random that the environment never used.
        if actual[1] is not None and actual[1] != expected[1]:
            raise NotRestorable(
                "the environment cannot be restored exactly: replaying its episode left np_random in another state"
            )

    def _exclude_clocks(self, names: list[str], replay_log: dict[str, Any], arrays: Arrays, name: str) -> list[str]:
        """Return `names` without the attributes that hold clock readings, which no replay of any length restores.

        Those are timestamps, and the values that differ between two replays with the same observations and rewards.
        """
        split = "globals" in replay_log
        values = dict(iter_attributes(self.env, split))
        names = [key for key in names if not is_timestamp(values.get(key))]
        if not names or self.make_copy is None or not all(can_hold_time(values.get(key)) for key in names):
            return names
        results = []
        for _ in range(2):
            try:
                with closing(self.make_copy()) as copy, copy.generators.activate():
                    copy._replay_episode(replay_log, arrays, name)
                    results.append(copy._finish_episode(split))
            except Exception:
                return names
        (checksum, digests), (other_checksum, other_digests) = results
        return [key for key in names if checksum != other_checksum or digests.get(key) == other_digests.get(key)]

    def _finish_episode(self, split: bool) -> tuple[int, dict[str, int]]:
        """Return the checksum and the attributes' digests after the episode's end, where durations are often stored."""
        observation, action = np.zeros(self.task.observation_size), np.clip(0.0, self.task.low, self.task.high)
        # The replay log may stop at the end of an episode, where no further step is allowed.
        self.reset(observation)
        for _ in range(_MAX_PROBE_STEPS):
            if any(self.step(action, observation)[1:]):
                break
        return self._checksum, self.compute_fingerprint(split)

    def _serialize_outcome(self) -> str:
        return _to_json([self._checksum, get_generator_state(self.env) if self._started else None])


@cache
def _warn_of_ignored_seed(attribute: str, consequence: str) -> None:
    logging.getLogger("streamx").warning(
        "The environment ignores its seed: reset(seed=...) does not seed the generator %s. %s. "
        "Call super().reset(seed=seed) in reset, and draw from self.np_random.",
        attribute.replace("._np_random", ".np_random"),
        consequence,
    )


def encode_json(value: object) -> Any:
    """Return `value` as JSON in a byte array, which a snapshot can store."""
    return np.frombuffer(_to_json(value).encode(), np.uint8).copy()


def _to_json(value: object) -> str:
    return json.dumps(value, default=np.ndarray.tolist)
