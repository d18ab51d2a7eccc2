"""The definitions that an agent calls through hooks: its optimizers, its detector and the plugins' signals."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from streamx_core.agents.base import Agent
from streamx_core.agents.optimizer_slot import OptimizerSlot
from streamx_core.compiled.hooks import Hook
from streamx_core.compiled.struct import Arrays, Struct, get_field_view, pack_struct, refer_to
from streamx_core.config.plugin_usage import list_extra_signals
from streamx_core.config.run_spec import AgentSpec
from streamx_core.config.signals import SIGNALS
from streamx_core.definitions.base import Definition
from streamx_core.definitions.calls import DefinitionCalls, SignalCopier
from streamx_core.definitions.declarations import State
from streamx_core.definitions.interpreted import make_hook
from streamx_core.definitions.registry import get_definition
from streamx_core.detection.base import DETECTOR_PREFIX, Detector
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.network import Network


class _DetectorCalls(DefinitionCalls):
    def run_step(self) -> bool:
        is_due = bool(self.definition.detect_change())
        self.copier.copy_signals()
        return is_due


class _SignalCalls(DefinitionCalls):
    def __init__(self, source: Definition, name: str, signal_targets: Arrays, agent: Agent) -> None:
        super().__init__(source, name, signal_targets)
        self.agent, self.value = refer_to(agent, is_writable=False), refer_to(signal_targets[name].reshape(1))

    def run_step(self) -> bool:
        self.value[0] = self.definition.compute_signal(self.agent)
        return self.copier.copy_signals()


class Extensions:
    """`agent` must be packed. It has no optimizer until `apply_settings` is called."""

    def __init__(self, agent: Agent, spec: AgentSpec, task: TaskSpec) -> None:
        self._agent, self.optimizer_name = agent, ""
        self.signal_names = [signal.name for signal in list_extra_signals(spec)]
        """Those that are not in `SIGNALS`. `signal_values` has their latest values."""
        self.signal_values = np.full(len(self.signal_names), np.nan)
        self.signal_views = targets = {name: get_field_view(agent.signals, name) for name in SIGNALS} | {
            name: self.signal_values[index, ...] for index, name in enumerate(self.signal_names)
        }
        self._slots = [
            OptimizerSlot(role, learner, task, agent.random, targets) for role, learner in agent.get_learners().items()
        ]
        self._compiled_optimizers: set[str] = set()
        self._calls: dict[str, _DetectorCalls | _SignalCalls] = {}
        """By the prefix of the definition's fields."""
        self.detector = self._add_detector(spec, task) if spec.effective_detector else None
        for name in spec.plugin_signals or ():
            source = get_definition("signal", name).create()
            source.add_declared_fields(task)
            self._calls[name] = pack_struct(_SignalCalls(pack_struct(source), name, targets, agent))
        own_signals = agent.get_signal_views("")
        hooks: list[Hook] = [pack_struct(SignalCopier(own_signals, targets)).copy_signals] if own_signals else []
        agent.step_hooks.set_hooks(hooks + [make_hook(each.run_step, each.definition) for each in self._calls.values()])

    def compile_optimizer(self, name: str) -> None:
        """Raise `InputError` if the optimizer `name` is not registered, or cannot be compiled."""
        if name not in self._compiled_optimizers:
            for slot in self._slots:
                slot.compile_optimizer(name)
            self._compiled_optimizers.add(name)

    def apply_settings(self, values: Mapping[str, Any], frozen: Collection[str]) -> None:
        """Select the optimizer, and give every definition its hyperparameters from `values`."""
        agent = self._agent
        for slot in self._slots:
            has_trace = slot.role == "critic" or "actor_trace" in agent.traits
            slot.apply_settings(values, values["gamma"] * values["lam"] if has_trace else 0.0)
        if values["optimizer"] != self.optimizer_name:
            self.optimizer_name = values["optimizer"]
            hooks = [hook for slot in self._slots for hook in slot.active.episode_hooks]
            agent.episode_hooks.set_hooks(
                hooks + [hook for each in self._calls.values() for hook in each.get_episode_hooks()]
            )
        agent.load_hyperparameters(values, "")
        for prefix, calls in self._calls.items():
            calls.definition.load_hyperparameters(values, prefix)
        if frozen or agent.frozen_state.count:
            agent.frozen_state.set_arrays(self._list_buffers(frozen))

    def drop_inactive_state(self) -> None:
        """Forget the state of the optimizers that are not in use. Call it before running steps."""
        for slot in self._slots:
            slot.drop_inactive_state()

    def get_state_views(self) -> Arrays:
        """Return the state of the optimizers and signals. Regime memory saves the detector's."""
        views = {key: view for slot in self._slots for key, view in slot.get_state_views().items()}
        for name, calls in self._calls.items():
            if isinstance(calls, _SignalCalls):
                views |= calls.definition.get_state_views(f"diagnostics.signals.{name}")
        return views

    def get_initial_state(self) -> dict[str, Any]:
        """Return the optimizers' state after a reset. A per-weight array may be a scalar."""
        return {key: value for slot in self._slots for key, value in slot.get_initial_state().items()}

    def migrate_state(self, arrays: Mapping[str, Any]) -> Mapping[str, Any]:
        for slot in self._slots:
            arrays = slot.migrate_state(arrays)
        return arrays

    def prepare_load(self, arrays: Mapping[str, Any], *, is_complete: bool = False) -> Arrays:
        """Return `arrays` with current keys, and create the optimizers that they have state for.

        If they are a complete snapshot, the other optimizers are dropped.
        """
        migrated = dict(self.migrate_state(arrays))
        if is_complete:
            self.drop_inactive_state()
        for slot in self._slots:
            slot.add_instances(migrated)
        if is_complete and migrated.keys() != arrays.keys():
            # Format 1 has no signals, and no state for an optimizer that was selected at the snapshot's step.
            return self.get_initial_state() | migrated
        return migrated

    def _add_detector(self, spec: AgentSpec, task: TaskSpec) -> Detector:
        agent = self._agent
        detector: Detector = get_definition("detector", str(spec.effective_detector)).create()
        detector.observation, detector.action = refer_to(agent.observation), refer_to(agent.action)
        detector.signals, detector.capacity = refer_to(agent.signals, is_writable=False), spec.memory_capacity
        detector.add_declared_fields(task)
        calls = _DetectorCalls(pack_struct(detector), DETECTOR_PREFIX, self.signal_views)
        self._calls[DETECTOR_PREFIX] = pack_struct(calls)
        return detector

    def _list_buffers(self, parts: Collection[str]) -> list[Any]:
        """Return the memory of `parts` that no learner or normalizer freezes itself."""
        agent = self._agent
        buffers = [buffer for slot in self._slots if "optimizer" in parts for buffer in slot.list_state_buffers()]
        for name, state in agent.iter_declarations(State):
            if state.part in parts:
                value = vars(agent).get(name)
                buffers += (
                    value.get_state_views().values() if isinstance(value, Struct) else [get_field_view(agent, name)]
                )
        for network in filter(lambda value: isinstance(value, Network), vars(agent).values()):
            buffers += [
                flat for part, flat in (("critic", network.weights), ("critic_trace", network.trace)) if part in parts
            ]
        return buffers
