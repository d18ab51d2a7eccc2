"""The base class of all agents: the part of a step that they share, and the hooks that an algorithm overrides."""

import math
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from streamx_core.agents.frozen_state import FrozenState
from streamx_core.agents.learner import Critic, Learner
from streamx_core.compiled.callback import defer_interrupts
from streamx_core.compiled.hooks import Hooks
from streamx_core.compiled.kernel import compile_kernel
from streamx_core.compiled.random import Random
from streamx_core.compiled.struct import Arrays, Constant, Floats, Struct
from streamx_core.config.agent_config import AgentConfig
from streamx_core.config.features import Feature, Recipe
from streamx_core.config.signals import SAMPLE_INTERVAL, SIGNALS
from streamx_core.definitions.base import Definition
from streamx_core.definitions.declarations import State
from streamx_core.diagnostics.plasticity import PlasticityProbe
from streamx_core.diagnostics.staleness import RecentMoments
from streamx_core.diagnostics.trace_memory import decay_weight
from streamx_core.learning.normalizers import ObservationNormalizer, RewardScaler
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder
from streamx_core.networks.network import Network

if TYPE_CHECKING:
    from streamx_core.agents.extensions import Extensions

DIVERGENCE_MESSAGE = "the learner diverged: its values, policy or traces are no longer finite"

# A larger observation or reward would overflow a running variance, so it is rejected like infinity.
_MAX_MAGNITUDE = 1e140


class StepStatus(IntEnum):
    """The outcome of a call into an agent. A kernel returns the plain `int`, so compare with `==`, not `is`."""

    OK = 0
    INVALID_OBSERVATION = 1
    INVALID_REWARD = 2
    DIVERGED = 3
    DETECTOR_DUE = 4
    """The step succeeded, and `RegimeMemory.update_belief` must be called before the next one."""
    NO_EPISODE = 5
    INVALID_ACTION = 6
    CONDITION_MET = 7
    """The step succeeded, and the `when` of a command has become true."""


class StepSignals(Struct):
    """The value of each of `SIGNALS` on the latest step. A float signal that the agent never sets stays NaN."""

    def __init__(self) -> None:
        for signal in SIGNALS.values():
            setattr(self, signal.name, np.full((), 0 if signal.dtype == "int64" else np.nan, signal.dtype))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> float: ...
        def __setattr__(self, name: str, value: object) -> None: ...


class DiagnosticState(Struct):
    """State that is needed to compute signals, and has no effect on learning."""

    def __init__(self, observation_size: int) -> None:
        self.trace_decay = math.nan
        """(γλ)ᵏ, k steps after the last regime switch."""
        self.dense_sampling_end = 0
        """The step until which `policy_kl` is computed on every step."""
        self.observations, self.reward_sums = RecentMoments(observation_size), RecentMoments(size=1)


class StreamPosition(Struct):
    """The agent's step and episode counters."""

    def __init__(self) -> None:
        self.step = 0
        self.episode = 0
        self.in_episode = False
        self.episode_steps = 0
        self.episode_return = 0.0


class Agent(Definition):
    """A streaming agent, which learns from each transition (s, a, r, s′) once and then discards it.

    The caller writes the raw `observation` before `begin_episode` and `learn`, and reads `action` after
    `select_action`. `features` is the normalized network input for s; during `learn`, `next_features` is that for s′.

    An algorithm overrides the hooks. On each step they run in this order:

        forward_current_state, decode_outputs    only at an episode's start, or after a command changed the agent
        select_action                            choose a
        update                                   the algorithm's equations
        advance_networks                         each network's current state becomes s′
        record_signals
        decode_outputs                           for s′, which is now the current state
        is_finite
        on_episode_end                           only if s′ ends the episode

    These hooks are compiled. They can assign to what the class declares with `State` and `Signal`, and to the fields
    that `build_networks` sets. Forks and checkpoints have all of those, except `derived_fields`.
    """

    traits: ClassVar[tuple[Feature, ...]] = ()
    """They determine which parts, settings and signals it has."""
    actions: ClassVar[Literal["any", "discrete", "continuous"]] = "any"
    recipes: ClassVar[tuple[Recipe, ...]] = ("2024", "2026")
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Scenario fields whose defaults differ from the recipe's."""
    value_formula: ClassVar[str] = "v(s)"
    next_value_formula: ClassVar[str] = "v(s′)"
    has_soft_target: ClassVar[bool] = False

    derived_fields: ClassVar[tuple[str, ...]] = (
        *("observation", "next_features", "action", "signals", "is_forward_stale", "frozen_state"),
        *("time_limit", "gamma", "lam", "bootstraps_truncation"),
    )
    reward_scaler_class: ClassVar[type[RewardScaler]] = RewardScaler
    has_time_feature: Constant
    critic: Critic
    _extensions: Extensions

    def __init__(
        self, task: TaskSpec, config: AgentConfig, seed: np.random.SeedSequence, extra_feature_count: int = 0
    ) -> None:
        self.has_time_feature = config.time_feature and task.time_limit is not None
        self.time_limit = task.time_limit or 1
        # Fields, not constants, so that other values need no compilation.
        self.gamma = self.lam = 0.0
        self.bootstraps_truncation = config.bootstrap_truncation
        self.position = StreamPosition()
        self.random = Random(seed)
        self.obs_stats = ObservationNormalizer(task.observation_size, config.normalize_observations)
        self.reward_stats = self.reward_scaler_class(config.scale_rewards, config.reward_sum_restart == "last-step")
        self.observation = np.zeros(task.observation_size)
        self.features = np.zeros(task.observation_size + self.has_time_feature + extra_feature_count, np.float32)
        self.next_features = np.zeros_like(self.features)
        self.action = np.zeros(len(task.low))
        self.signals = StepSignals()
        self.diagnostics = DiagnosticState(task.observation_size)
        self.episode_hooks, self.step_hooks, self.frozen_state = Hooks(), Hooks(), FrozenState()
        self._state_views: dict[str, Arrays] = {}
        self.is_forward_stale = True
        """Whether `features` or the weights have changed since the networks' outputs were computed."""

    # Hooks that run in Python.

    def build_networks(self, task: TaskSpec, builder: NetworkBuilder) -> None:
        """Create `critic`, and any other learners and fields that the algorithm needs."""
        raise NotImplementedError

    def get_learners(self) -> dict[str, Learner]:
        """Return the learners by the names that commands use for them."""
        return {"critic": self.critic}

    def set_hyperparameters(self, values: dict[str, Any]) -> None:
        """Store the algorithm's own entries of `values`. `Interventions` configures optimizers and normalizers."""
        self.gamma, self.lam = values["gamma"], values["lam"]

    def copy_exploration(self, source: Any) -> None:
        """Fix the exploration rate at the current one of `source`, the agent that this copy evaluates."""

    # Hooks that are compiled.

    def forward_current_state(self) -> None:
        """Compute the networks' `outputs` for s."""
        self.critic.network.forward_current(self.features)

    def decode_outputs(self) -> None:
        """Compute what depends on the networks' `outputs` for the current state, such as the policy."""

    def select_action(self) -> None:
        """Write the action for s to `action`."""
        raise NotImplementedError

    def on_external_action(self) -> None:
        """Called before `update` if the caller has replaced `action` with one of its own."""

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        """Update the traces and weights from the transition (`features`, `action`, `reward`, `next_features`).

        `reward` is already scaled. `discount` is γ′: γ, or 0 if the target does not bootstrap from s′.
        """
        raise NotImplementedError

    def advance_networks(self) -> None:
        """Make s′ each network's current state, reusing the forward passes of `update`."""
        self.critic.advance_state()

    def record_signals(self) -> None:
        """Write the signals that `update` did not, other than the critic's. `features` is still s."""

    def is_finite(self) -> bool:
        """Return False if the learner has diverged."""
        return self.critic.is_finite()

    def on_episode_end(self) -> None:
        """Reset per-episode state, including the eligibility traces."""
        self.critic.clear_trace()

    def record_activations(self, probe: PlasticityProbe) -> None:
        """Run each network on the states of `probe`. Called between steps, once per probe interval."""
        probe.record_activations(self.critic.network)

    # Methods that all algorithms share.

    def begin_episode(self) -> StepStatus:
        """Start an episode at `observation`, ending any that is in progress."""
        if not self._is_observation_finite():
            return StepStatus.INVALID_OBSERVATION
        self.end_episode()
        self.position.in_episode = True
        self.position.episode_steps = 0
        self.position.episode_return = 0.0
        self._preprocess_observation(self.features)
        self.on_episode_start()
        self.episode_hooks.call()
        self.is_forward_stale = True
        return StepStatus.OK

    def ensure_forward_pass(self) -> None:
        """Recompute the outputs for s if they are stale. Call it before `select_action` and `learn`."""
        if self.is_forward_stale:
            self.forward_current_state()
            self.decode_outputs()
            self.is_forward_stale = False

    def validate_transition(self, reward: float) -> StepStatus:
        """Return `OK` if `observation` and `reward` are finite, and otherwise which of them is not."""
        if not self._is_observation_finite():
            return StepStatus.INVALID_OBSERVATION
        return StepStatus.OK if abs(reward) < _MAX_MAGNITUDE else StepStatus.INVALID_REWARD

    def learn(self, reward: float, terminated: bool, truncated: bool) -> StepStatus:
        """Process the step in which `action` led to `observation`. Invalid input changes nothing."""
        status = self.validate_transition(reward)
        if status != StepStatus.OK:
            return status
        position, signals, done = self.position, self.signals, terminated or truncated
        position.episode_steps += 1
        position.episode_return += reward
        signals.step, signals.episode, signals.reward = position.step, position.episode, reward
        signals.episode_return = position.episode_return if done else math.nan
        self.diagnostics.trace_decay = decay_weight(self.diagnostics.trace_decay, self.gamma * self.lam)
        signals.trace_decay = self.diagnostics.trace_decay
        signals.obs_rms = self._preprocess_observation(self.next_features)
        signals.obs_count = self.obs_stats.count
        self.frozen_state.save_copy()

        discount = 0.0 if terminated or (truncated and not self.bootstraps_truncation) else self.gamma
        self.update(self._preprocess_reward(reward, done), discount, terminated)

        self.advance_networks()
        self.record_signals()
        self.critic.record_signals(signals, self.is_sample_step())
        for i in range(len(self.features)):
            self.features[i] = self.next_features[i]
        self.decode_outputs()
        is_finite = self.is_finite()
        is_detector_due = self.step_hooks.call()
        position.step += 1
        if done:
            self.end_episode()
        self.frozen_state.restore_copy()
        if not is_finite:
            return StepStatus.DIVERGED
        return StepStatus.DETECTOR_DUE if is_detector_due else StepStatus.OK

    def end_episode(self) -> None:
        """End the episode, if one is in progress."""
        if self.position.in_episode:
            self.position.episode += 1
            self.position.in_episode = False
            self.reward_stats.end_episode()
            self.on_episode_end()

    def is_sample_step(self) -> bool:
        """Return whether the signals that are too costly for every step are computed on this one."""
        return self.position.step % SAMPLE_INTERVAL == 0

    def get_state_shape(self, task: TaskSpec) -> tuple[int, ...]:
        """Return the shape of s as a network input. An image is flattened only to append the time feature."""
        return (task.observation_size + 1,) if self.has_time_feature else task.observation_shape

    def get_state_key(self, field: str, name: str) -> str:
        if isinstance(declaration := self.declarations.get(field), State):
            field = f"{declaration.part}.agent.{field}"
        elif isinstance(vars(self).get(field), Network):
            field = f"critic_{field}"  # A further network belongs to the critic's parts.
        return super().get_state_key(field, name)

    def get_state_views(self, name: str = "") -> Arrays:
        if name not in self._state_views:
            self._state_views[name] = super().get_state_views(name)
        return self._state_views[name] | self._extensions.get_state_views()

    def load_state(self, arrays: Mapping[str, Any], name: str = "") -> None:
        super().load_state(self._extensions.prepare_load(arrays), name)

    def get_learner_state(self) -> Arrays:
        """Return `get_state()` without the diagnostics. This is the public `state_dict()`."""
        return {name: array for name, array in self.get_state().items() if not name.startswith("diagnostics.")}

    def compile_method[F: Callable[..., Any]](self, method: F, release_gil: bool = False) -> F:
        """Return the kernel of a `method` that runs this agent's networks, wrapped as any torch network requires."""
        wrapped = kernel = compile_kernel(method, release_gil)
        for learner in self.get_learners().values():
            wrapped = learner.network.wrap_kernel(wrapped)
        return kernel if wrapped is kernel else defer_interrupts(wrapped)

    def _preprocess_observation(self, features: Floats) -> float:
        """Add `observation` to the statistics, write its `features`, and return the `obs_rms` signal."""
        if self.has_time_feature:
            features[len(self.observation)] = max(self.position.episode_steps - 1, 0) / self.time_limit - 0.5
        self.diagnostics.observations.add_sample(self.observation)
        return self.obs_stats.update_and_normalize(self.observation, features)

    def _preprocess_reward(self, reward: float, done: bool) -> float:
        """Add `reward` to the statistics, record their signals, and return the scaled reward."""
        signals, stats, recent = self.signals, self.reward_stats, self.diagnostics.reward_sums
        stats.add_reward(reward, self.gamma, done)
        std = stats.get_divisor()
        signals.reward_std, signals.scaled_reward = std, reward / std
        recent.add_sample(stats.discounted_sum)
        signals.reward_staleness = recent.compute_std_staleness(stats, 0) if self.is_sample_step() else math.nan
        return reward / std

    def _is_observation_finite(self) -> bool:
        is_finite = True
        for i in range(len(self.observation)):
            is_finite &= abs(self.observation[i]) < _MAX_MAGNITUDE
        return is_finite
