"""What commands do to an agent: set its hyperparameters, and reset, freeze, save and restore its parts."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from streamx_core.agents.base import Agent
from streamx_core.agents.extensions import Extensions
from streamx_core.agents.hyperparameter_schedule import HyperparameterSchedule, HyperparameterValues
from streamx_core.agents.state_keys import get_part, select_keys
from streamx_core.compiled.struct import Arrays
from streamx_core.config.catalog import BUILT_IN_CATALOG, get_catalog
from streamx_core.config.commands import PARTS, Part, Set
from streamx_core.config.hyperparameters import STEP_SIZE_NAMES, FixedHyperparameters, Hyperparameters
from streamx_core.config.plugin_usage import list_fixed_definitions
from streamx_core.config.recipes import get_agent_config, get_optimizer_defaults
from streamx_core.config.run_spec import AgentSpec
from streamx_core.config.signals import DENSE_KL_STEPS
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.limits import require_memory
from streamx_core.protocol.run_info import LearnerInfo

MAX_SAVED_BYTES = 2 * 2**30
# The values that a run reports for the hyperparameters of the optimizers that it does not use.
_BUILT_IN_DEFAULTS = {
    parameter.name: parameter.default
    for parameter in reversed(BUILT_IN_CATALOG.list_hyperparameters())
    if parameter.name not in STEP_SIZE_NAMES
}


class AgentSettings(BaseModel):
    """The part of an agent's state that is not arrays. `saved` maps each saved state's name to its step."""

    schedule: HyperparameterSchedule
    frozen: list[Part] = Field(default_factory=list)
    saved: dict[str, int] = Field(default_factory=dict)


class Interventions:
    """Applies commands to `agent`, which must be packed. Construction gives it its hyperparameters and extensions."""

    def __init__(self, agent: Agent, spec: AgentSpec, task: TaskSpec) -> None:
        self._agent, self._learners, self._config = agent, agent.get_learners(), get_agent_config(spec)
        self._spec, self._is_discrete = spec, task.discrete_action_count is not None
        self.extensions = agent._extensions = Extensions(agent, spec, task)
        self._parts = [part for part in PARTS if not spec.algorithm.get_unsupported_reason(part)]
        # An array that is not here starts at zero, or is reset by its owner.
        self._initial_state = {
            key: view.copy()
            for key, view in agent.get_state_views().items()
            if get_part(key) in ("actor", "critic") or key.partition(".")[2].startswith("agent.")
        }
        self._saved_states: dict[str, Arrays] = {}
        self._default_values: dict[str, HyperparameterValues] = {}
        self.settings = AgentSettings(schedule=HyperparameterSchedule())
        self.settings.schedule.set_values(spec.get_hyperparameters())
        self._initial_values = self.get_hyperparameters()
        self._apply_settings()

    def get_info(self) -> LearnerInfo:
        settings, definitions = self.settings, [*get_catalog().optimizers.values(), *list_fixed_definitions(self._spec)]
        names = [*FixedHyperparameters.model_fields, *(p.name for info in definitions for p in info.parameters)]
        return LearnerInfo(
            design=self._config,
            parts=self._parts,
            settable=[name for name in dict.fromkeys(names) if not self._spec.algorithm.get_unsupported_reason(name)],
            hyperparameters=Hyperparameters(**self.get_hyperparameters()),
            initial=Hyperparameters(**self._initial_values),
            frozen=settings.frozen,
            saved=settings.saved,
        )

    def get_hyperparameters(self) -> HyperparameterValues:
        """Return the current values, including the defaults."""
        values = self.settings.schedule.get_current_values()
        if (optimizer := values["optimizer"]) not in self._default_values:
            definitions = [get_catalog().get_info("optimizer", optimizer), *list_fixed_definitions(self._spec)]
            self._default_values[optimizer] = (
                _BUILT_IN_DEFAULTS
                | {parameter.name: parameter.default for info in definitions for parameter in info.parameters}
                | get_optimizer_defaults(self._spec, optimizer, self._is_discrete)
            )
        return self._default_values[optimizer] | values

    def set_hyperparameters(self, command: Set, step: int) -> None:
        self.settings.schedule.set_values(
            command.get_changes(), expiry_step=step + command.steps if command.steps else None
        )
        self._apply_settings()
        self._start_dense_sampling()

    def expire_overrides(self, step: int) -> Set | None:
        """Remove the overrides that expire by `step`. Return the resulting changes as a command to log, if any."""
        if self.settings.schedule.get_next_expiry() > step:
            return None
        before = self.get_hyperparameters()
        self.settings.schedule.expire_overrides(step)
        changes = {name: value for name, value in self.get_hyperparameters().items() if value != before.get(name)}
        if not changes:
            return None
        self._apply_settings()
        self._start_dense_sampling()
        return Set(at=step, **changes)

    def set_frozen(self, parts: Collection[str], frozen: bool) -> None:
        previously_frozen = self.settings.frozen
        self.settings.frozen = [
            part for part in self._parts if (frozen if part in parts else part in previously_frozen)
        ]
        self._apply_settings()
        self._start_dense_sampling()

    def reset_parts(self, parts: Collection[str], layers: Sequence[int] | None = None) -> None:
        """Restore `parts` to their initial values. With `layers`, only those layers of the networks' arrays."""
        agent, views = self._agent, self._agent.get_state_views()
        initial = self._initial_state | (self.extensions.get_initial_state() if "optimizer" in parts else {})
        keys = [key for key in select_keys(views, parts, layers) if key in initial or get_part(key).endswith("_trace")]
        self._replace_arrays(views, {key: initial.get(key, 0) for key in keys}, () if layers else parts)
        for part, normalizer in (("obs_stats", agent.obs_stats), ("reward_stats", agent.reward_stats)):
            if part in parts:
                normalizer.reset()

    def copy_parts(self, parts: Collection[str] = PARTS) -> Arrays:
        """Return copies of the state arrays selected by `parts`."""
        return {key: view.copy() for key, view in self._agent.get_state_views().items() if get_part(key) in parts}

    def require_memory_for_saves(self, names: Collection[str]) -> None:
        """Raise `InputError` unless there is memory for a saved state under each of `names`."""
        if new_count := len(set(names) - self._saved_states.keys()):
            state_bytes = sum(array.nbytes for array in self.copy_parts().values())
            # Resuming holds each saved state three times: as a mapped file, as its arrays, and in the run.
            require_memory(
                (3 * new_count + 2 * len(self._saved_states)) * state_bytes,
                f"name: keeping {new_count} more saved states",
            )

    def save_parts(self, name: str, step: int) -> None:
        self._saved_states[name], self.settings.saved[name] = self.copy_parts(), step

    def find_saved_state(self, name: str) -> Arrays | None:
        return self._saved_states.get(name)

    def load_parts(self, saved: Arrays, parts: Collection[str], layers: Sequence[int] | None = None) -> None:
        """Load the arrays of `saved` that belong to `parts`, and with `layers`, to those layers."""
        if "optimizer" in parts:
            # An optimizer that was not in use when the state was saved starts afresh.
            saved = self.extensions.prepare_load(saved)
            saved = self.extensions.get_initial_state() | saved
        views = self._agent.get_state_views()
        arrays = {key: saved[key] for key in select_keys(views, parts, layers) if key in saved}
        self._replace_arrays(views, arrays, () if layers else parts)

    def load_arrays(self, arrays: Arrays) -> None:
        """Load any subset of the agent's state."""
        arrays = self.extensions.prepare_load(arrays)
        self._replace_arrays(self._agent.get_state_views(), arrays, ())

    def mark_regime_switch(self) -> None:
        """Restart the diagnostics that are measured from the last regime switch."""
        for learner in self._learners.values():
            learner.trace_memory.save_trace(learner.network.trace)
        self._agent.diagnostics.trace_decay = 1.0
        self._start_dense_sampling()

    def get_saved_arrays(self) -> Arrays:
        return {
            f"saved.{index}.{key}": array
            for index, name in enumerate(self.settings.saved)
            for key, array in self._saved_states[name].items()
        }

    def load_snapshot(self, settings: AgentSettings, arrays: Mapping[str, Any]) -> None:
        """Load the `settings` of a snapshot, and the saved states among its `arrays`."""
        self.settings, names = settings, list(settings.saved)
        for key, array in arrays.items():
            if get_part(key) == "saved":
                _, index, array_name = key.split(".", 2)
                self._saved_states.setdefault(names[int(index)], {})[array_name] = np.array(array)
        self._apply_settings()

    def _replace_arrays(self, views: Arrays, arrays: Mapping[str, Any], whole_parts: Collection[str]) -> None:
        """Assign `arrays` to `views`. What replaces an entry of a trace does not date from before a regime switch."""
        edited_parts = set(map(get_part, arrays)).difference(whole_parts)
        learners = {f"{name}_trace": learner for name, learner in self._learners.items()}
        old_traces = {part: learners[part].network.trace.copy() for part in edited_parts & learners.keys()}
        for key, array in arrays.items():
            views[key][...] = array
        for part, learner in learners.items():
            if part in whole_parts:
                learner.trace_memory.clear()
            elif part in old_traces:
                learner.trace_memory.old[learner.network.trace != old_traces[part]] = 0
        self._agent.is_forward_stale = True
        self._start_dense_sampling()

    def _start_dense_sampling(self) -> None:
        self._agent.diagnostics.dense_sampling_end = self._agent.position.step + DENSE_KL_STEPS

    def _apply_settings(self) -> None:
        agent, values, frozen = self._agent, self.get_hyperparameters(), self.settings.frozen
        agent.set_hyperparameters(values)
        self.extensions.apply_settings(values, frozen)
        for name, learner in self._learners.items():
            learner.weights_frozen, learner.trace_frozen = name in frozen, f"{name}_trace" in frozen
        for name, normalizer in (("obs", agent.obs_stats), ("reward", agent.reward_stats)):
            half_life = values[f"{name}_half_life"]
            normalizer.set_half_life(math.inf if half_life == "cumulative" else half_life)
            normalizer.frozen = f"{name}_stats" in frozen
        agent.is_forward_stale = True
