"""Agents for the user's own loop: raw observations and rewards in, actions and signals out."""

from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from streamx_core.agents.algorithms.stream_sarsa import NO_ACTION
from streamx_core.agents.base import DIVERGENCE_MESSAGE, Agent, StepStatus
from streamx_core.agents.construction import make_agent
from streamx_core.agents.inspection import ActionMoments, AgentInspector
from streamx_core.agents.interventions import Interventions
from streamx_core.agents.regime_memory import RegimeMemory
from streamx_core.agents.state_keys import validate_arrays
from streamx_core.compiled.struct import Arrays, Doubles, Struct, get_record_view, pack_struct
from streamx_core.config.plugin_usage import resolve_plugin_signals
from streamx_core.config.regimes import MAX_REGIMES
from streamx_core.config.run_spec import AgentSpec
from streamx_core.config.signals import SIGNALS
from streamx_core.config.validation import validate_input
from streamx_core.errors import InputError, quote_value
from streamx_core.learning.task_spec import TaskSpec, parse_reward

_AGENT_SPEC = TypeAdapter(AgentSpec)
_ERROR_MESSAGES = {
    StepStatus.NO_EPISODE: "no episode is in progress: call begin(observation) at the start of each one",
    StepStatus.INVALID_ACTION: "action: expected finite values, not NaN or infinity",
    StepStatus.INVALID_OBSERVATION: "observation: expected finite values, not NaN or infinity",
    StepStatus.INVALID_REWARD: "reward: expected a finite number, not NaN or infinity",
}


class _CompiledCalls(Struct):
    """The compiled bodies of `act` and `learn`, so that each costs one call from Python."""

    def __init__(self, agent: Agent, task: TaskSpec) -> None:
        self.agent = agent
        self.low, self.high = task.low, task.high
        self.clipped_action = np.full(len(task.low), np.nan)
        self.given_action = np.zeros(len(task.low))

    def act(self) -> StepStatus:
        agent = self.agent
        if not agent.position.in_episode:
            return StepStatus.NO_EPISODE
        agent.ensure_forward_pass()
        agent.select_action()
        for i in range(len(self.low)):
            self.clipped_action[i] = min(max(agent.action[i], self.low[i]), self.high[i])
        return StepStatus.OK

    def learn(self, reward: float, terminated: bool, truncated: bool) -> StepStatus:
        agent, is_own_action = self.agent, True
        if not agent.position.in_episode:
            return StepStatus.NO_EPISODE
        for i in range(len(self.low)):
            if not np.isfinite(self.given_action[i]):
                return StepStatus.INVALID_ACTION
            # A float32 action space rounds a scaled action.
            is_own_action &= self.given_action[i] == self.clipped_action[i] or self.given_action[i] == np.float32(
                self.clipped_action[i]
            )
        status = agent.validate_transition(reward)
        if status != StepStatus.OK:
            return status
        agent.ensure_forward_pass()
        # If it is the action that `act` returned, the agent learns from its unclipped sample, which it still holds.
        if not is_own_action:
            for i in range(len(self.low)):
                agent.action[i] = self.given_action[i]
            agent.on_external_action()
        self.clipped_action[0] = np.nan
        return agent.learn(reward, terminated, truncated)


class StreamingAgent:
    """An agent that owns its normalizers. `settings` are scenario fields, such as `hidden`, `seed` and `gamma`.

    `time_limit` is the maximum episode length, for the time feature. Omit it if there is no limit.
    `actor` and `critic` are torch modules to train instead of the built-in networks. This class takes any
    registered `agent`, and each subclass stands for one.
    """

    algorithm: ClassVar[str | None] = None

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        time_limit: int | None = None,
        *,
        actor: Any = None,
        critic: Any = None,
        **settings: Any,
    ) -> None:
        if time_limit is not None and (not isinstance(time_limit, Integral) or time_limit < 1):
            raise InputError(f"time_limit: expected a positive integer or None, not {quote_value(time_limit)}")
        if self.algorithm and settings.setdefault("agent", self.algorithm) != self.algorithm:
            raise InputError(f"agent: {type(self).__name__} is {self.algorithm}, not {quote_value(settings['agent'])}")
        spec = resolve_plugin_signals(validate_input(_AGENT_SPEC, settings))
        modules = {role: module for role, module in (("actor", actor), ("critic", critic)) if module is not None}
        if actor is not None and (reason := spec.algorithm.get_unsupported_reason("actor")):
            raise InputError(f"actor: {reason}. Pass the module as critic")
        self._settings = settings | modules | {"plugin_signals": spec.plugin_signals or ()}
        self._task = task = TaskSpec(observation_space, action_space, time_limit)
        self._agent, spec = make_agent(task, spec, modules)
        self._calls = pack_struct(_CompiledCalls(self._agent, task))
        self._interventions = interventions = Interventions(self._agent, spec, task)
        self._extensions = interventions.extensions
        self.spec = spec.model_copy(update=interventions.get_hyperparameters())
        self._memory = RegimeMemory(self._agent, interventions, self.spec)
        self._signals = get_record_view(self._agent.signals)

    def begin(self, observation: Any) -> None:
        """Start an episode at `observation`."""
        self._task.write_observation(observation, self._agent.observation)
        if status := self._begin_kernel():
            raise InputError(_ERROR_MESSAGES[status])

    def act(self) -> Any:
        """Return a sampled action, clipped to the action space."""
        if status := self._act_kernel():
            raise InputError(_ERROR_MESSAGES[status])
        return self._task.to_gymnasium_action(self._calls.clipped_action)

    def learn(
        self, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> dict[str, float]:
        """Learn from one step, and return its signals. Invalid input raises `InputError`, and changes nothing."""
        self._task.write_action(action, self._calls.given_action)
        self._task.write_observation(next_observation, self._agent.observation)
        status = self._learn_kernel(parse_reward(reward), bool(terminated), bool(truncated))
        signals = dict(zip(SIGNALS, self._signals.item(), strict=True))
        if extra_names := self._extensions.signal_names:
            signals.update(zip(extra_names, self._extensions.signal_values.tolist(), strict=True))
        # `OK` is 0. Testing it by truth value keeps enum lookups off the common path.
        if status:
            if status == StepStatus.DIVERGED:
                raise FloatingPointError(DIVERGENCE_MESSAGE)
            if status != StepStatus.DETECTOR_DUE:
                raise InputError(_ERROR_MESSAGES[status])
            self._memory.update_belief()
        return signals

    def enter_regime(self, regime: int) -> None:
        """Give an agent with `memory="oracle"` the number of the true `regime`. The initial regime is 0."""
        if self.spec.memory != "oracle":
            raise InputError(f'enter_regime requires memory="oracle", not "{self.spec.memory}"')
        if isinstance(regime, bool) or not isinstance(regime, Integral) or not 0 <= regime < MAX_REGIMES:
            raise InputError(f"regime: expected an integer from 0 to {MAX_REGIMES - 1}, not {quote_value(regime)}")
        self._memory.set_true_regime(int(regime))

    def compute_values(
        self, observations: Any, actions: ArrayLike | None = None, *, episode_step: ArrayLike | None = None
    ) -> Doubles:
        """Return the value of each row of raw `observations`, or for Stream Q and SARSA, that of each action in it.

        A critic q(s, a) is evaluated at `actions`, by default the policy's means. `episode_step` is for the time
        feature, and defaults to the agent's own. The agent is not changed.
        """
        return AgentInspector(self._agent, self._task).compute_values(observations, actions, episode_step)

    def compute_policy(self, observations: Any, *, episode_step: ArrayLike | None = None) -> Doubles | ActionMoments:
        """Return the action probabilities for each row of raw `observations`, or for Box actions, `(mean, std)`."""
        return AgentInspector(self._agent, self._task).compute_policy(observations, episode_step)

    def state_dict(self) -> Arrays:
        """Return copies of the weights (out × in), traces, statistics, random state and position in the episode."""
        return self._agent.get_learner_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load any subset of `state_dict()`, as arrays or tensors. If any entry is invalid, nothing changes."""
        self._agent.load_state(validate_arrays(self._extensions.migrate_state(state), self.state_dict()))
        self._memory.refresh_snapshot()
        self._agent.is_forward_stale = True

    def __reduce__(self) -> tuple[Any, ...]:
        # Kernels are bound to a memory address, so a copy has to be constructed again.
        task = self._task.observation_space, self._task.action_space, self._task.time_limit
        state = self._calls.get_state(), self._memory.get_state(), self._agent.action.copy()
        return _rebuild_agent, (type(self), task, self._settings), state

    def __setstate__(self, state: tuple[Arrays, Arrays, Any]) -> None:
        self._calls.load_state(state[0])
        self._memory.load_state(state[1])
        self._agent.action = state[2]

    @cached_property
    def _begin_kernel(self) -> Callable[[], StepStatus]:
        return self._agent.compile_method(self._agent.begin_episode)

    @cached_property
    def _act_kernel(self) -> Callable[[], StepStatus]:
        return self._agent.compile_method(self._calls.act)

    @cached_property
    def _learn_kernel(self) -> Callable[[float, bool, bool], StepStatus]:
        return self._agent.compile_method(self._calls.learn)


def _rebuild_agent(
    cls: type[StreamingAgent], task_arguments: tuple[Any, ...], settings: dict[str, Any]
) -> StreamingAgent:
    return cls(*task_arguments, **settings)


class StreamAC(StreamingAgent):
    """Stream AC, for Discrete or Box actions."""

    algorithm = "stream-ac"


class StreamQ(StreamingAgent):
    """Stream Q, for Discrete actions. Set `exploration_steps` to suit the length of your run."""

    algorithm = "stream-q"


class QRC(StreamingAgent):
    """QRC(λ), for Discrete actions. Set `exploration_steps` to suit the length of your run."""

    algorithm = "qrc"


class StreamSARSA(StreamingAgent):
    """Stream SARSA, for Discrete actions. Set `exploration_steps` to suit the length of your run."""

    algorithm = "stream-sarsa"

    def learn(
        self,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
        next_action: Any = None,
    ) -> dict[str, float]:
        """Also chooses the next action, which `act` then returns. Pass `next_action` to choose it yourself."""
        agent: Any = self._agent
        if next_action is None:
            return super().learn(action, reward, next_observation, terminated, truncated)
        self._task.write_action(next_action, self._calls.given_action)
        agent.external_next_action = self._calls.given_action[0]
        try:
            return super().learn(action, reward, next_observation, terminated, truncated)
        finally:
            agent.external_next_action = NO_ACTION


class StreamTD(StreamingAgent):
    """Stream TD, which only predicts. It needs no action space, and `learn` takes None for the action."""

    algorithm = "stream-td"

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any] | None = None,
        time_limit: int | None = None,
        **settings: Any,
    ) -> None:
        actions = spaces.Discrete(1) if action_space is None else action_space
        super().__init__(observation_space, actions, time_limit, **settings)
        self._placeholder_action = self._task.to_gymnasium_action(np.clip(0.0, self._task.low, self._task.high))

    def learn(
        self, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> dict[str, float]:
        return super().learn(self._placeholder_action, reward, next_observation, terminated, truncated)

    def predict(self) -> float:
        """Return the discounted average of future rewards, (1 − γ)·Σ γᵏ·rₖ, from the last observation."""
        agent: Any = self._agent
        if agent.position.step == 0 and not agent.position.in_episode:
            raise InputError(_ERROR_MESSAGES[StepStatus.NO_EPISODE])
        self._forward_kernel()
        return float(agent.prediction)

    @cached_property
    def _forward_kernel(self) -> Callable[[], None]:
        return self._agent.compile_method(self._agent.ensure_forward_pass)


class StreamRAC(StreamingAgent):
    """Stream RAC, for bounded Box actions."""

    algorithm = "stream-rac"


class AVG(StreamingAgent):
    """AVG, the action value gradient, for bounded Box actions."""

    algorithm = "avg"
