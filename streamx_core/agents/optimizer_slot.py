"""Connects a learner to its current optimizer, which is compiled separately and has its own memory."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from streamx_core.agents.learner import Learner
from streamx_core.compiled.hooks import Hooks
from streamx_core.compiled.pointers import as_float32_pointer
from streamx_core.compiled.random import Random
from streamx_core.compiled.source_digest import is_user_code
from streamx_core.compiled.struct import Arrays, Floats, allocate_aligned, get_field_view, pack_struct, refer_to
from streamx_core.config.plugin_usage import RELEASED_OPTIMIZERS
from streamx_core.definitions.calls import DefinitionCalls
from streamx_core.definitions.declarations import State
from streamx_core.definitions.interpreted import PerWeightProxy, make_hook
from streamx_core.definitions.registry import get_definition
from streamx_core.learning.optimizers.base import Optimizer, get_optimizer_class
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.elementwise import pack_weight_mask, write_direction


class _ScalarCalls(DefinitionCalls):
    """The hooks of an optimizer that steps along the trace."""

    def __init__(self, optimizer: Optimizer, slot: OptimizerSlot, per_weight_state: list[Floats]) -> None:
        super().__init__(optimizer, slot.role, slot.signal_targets)
        self.update = refer_to(slot.learner.update)
        # A user's method can assign to a whole array. Its padding is not part of a fork, so it must not persist.
        arrays = per_weight_state if is_user_code(type(optimizer)) else []
        offsets = 4 * np.flatnonzero(~slot.is_weight) if arrays else 0
        self.padding_addresses = refer_to(np.array([flat.ctypes.data + offsets for flat in arrays], np.int64).ravel())

    def compute_step(self) -> bool:
        optimizer, update, td_error = self.definition, self.update, self.update.td_error
        optimizer.update_count += 1
        error = optimizer.transform_error(td_error)
        self.compute_direction(td_error)
        step_size = optimizer.compute_step_size(td_error, update.direction_l1)
        update.coefficient = step_size * error
        update.step_size = step_size if error == td_error else step_size * error / td_error if td_error != 0 else 0.0
        self.clear_padding()
        return self.copier.copy_signals()

    def clear_padding(self) -> None:
        for address in self.padding_addresses:
            as_float32_pointer(int(address))[0] = 0

    def compute_direction(self, td_error: float) -> None:
        pass

    def review_step(self) -> bool:
        """Return whether the trial is accepted."""
        update = self.update
        factor = self.definition.review_step(update.xi, update.xi_estimate, update.updated_delta)
        update.coefficient *= factor
        update.step_size *= factor
        self.copier.copy_signals()
        return bool(factor == 1)


class _PerWeightCalls(_ScalarCalls):
    def __init__(self, optimizer: Optimizer, slot: OptimizerSlot, per_weight_state: list[Floats]) -> None:
        super().__init__(optimizer, slot, per_weight_state)
        self.direction, self.mask = refer_to(slot.learner.direction), refer_to(pack_weight_mask(slot.is_weight))

    def compute_direction(self, td_error: float) -> None:
        self.update.direction_l1 = write_direction(self.definition, td_error, self.mask, self.direction)


def _compute_direction_in_python(calls: Any, td_error: float) -> None:
    is_weight = np.unpackbits(calls.mask.view(np.uint8), bitorder="little").astype(bool)
    calls.direction[is_weight] = PerWeightProxy(calls.definition, is_weight).compute_direction(td_error)
    calls.update.direction_l1 = float(np.abs(calls.direction).sum())


_PerWeightCalls.compute_direction.interpreted_function = _compute_direction_in_python  # type: ignore[attr-defined]


class _Instance:
    """One optimizer of one network. Constructing it compiles it."""

    def __init__(self, cls: type[Optimizer], slot: OptimizerSlot) -> None:
        learner, network = slot.learner, slot.learner.network
        self.follows_trace = not cls.overrides("compute_direction")
        self.optimizer = optimizer = cls.create()
        self.per_weight_state: dict[str, Floats] = {}
        optimizer.update_count, optimizer.trace_decay, optimizer.is_actor = 0, 0.0, slot.role == "actor"
        optimizer.weight_count = sum(view.size for view in network.get_parameter_views(network.weights).values())
        optimizer.trace, optimizer.weights = refer_to(network.trace), refer_to(network.weights)
        optimizer.direction = refer_to(network.trace if self.follows_trace else learner.direction)
        optimizer.gradient, optimizer.random = refer_to(learner.gradient), refer_to(slot.random)
        optimizer.add_declared_fields(slot.task)
        initial_values = {name: state.initial for name, state in cls.iter_declarations(State) if state.per_weight}
        for name in initial_values:
            self.per_weight_state[name] = flat = allocate_aligned(network.weights.nbytes).view(np.float32)
            setattr(optimizer, name, refer_to(flat))
        self.views = pack_struct(optimizer).get_state_views()
        self.initial_state: dict[str, Any] = {key: view.copy() for key, view in self.views.items()}
        for name, flat in self.per_weight_state.items():
            for parameter, view in network.get_parameter_views(flat).items():
                self.views[f"{parameter}.{name}"] = view
                view[...] = self.initial_state[f"{parameter}.{name}"] = initial_values[name]
        self.calls = calls = pack_struct(
            (_ScalarCalls if self.follows_trace else _PerWeightCalls)(
                optimizer, slot, [*self.per_weight_state.values()]
            )
        )
        self.step_hooks = [make_hook(calls.compute_step, optimizer)]
        self.review_hooks = [make_hook(calls.review_step, optimizer)] if cls.overrides("review_step") else []
        self.episode_hooks = calls.get_episode_hooks()
        pack_struct(Hooks()).set_hooks([*self.step_hooks, *self.review_hooks, *self.episode_hooks])


class OptimizerSlot:
    """A replaced optimizer keeps its state until the next step, so changing back at once loses nothing."""

    def __init__(self, role: str, learner: Learner, task: TaskSpec, random: Random, signal_targets: Arrays) -> None:
        self.role, self.learner, self.task = role, learner, task
        self.random, self.signal_targets = random, signal_targets
        self._instances: dict[str, _Instance] = {}
        self._active_name = ""

    @cached_property
    def is_weight(self) -> Any:
        """False for the padding of the network's flat arrays."""
        network = self.learner.network
        flags = np.zeros_like(network.weights)
        for view in network.get_parameter_views(flags).values():
            view[...] = 1
        return flags > 0

    @property
    def active(self) -> _Instance:
        return self._instances[self._active_name]

    def compile_optimizer(self, name: str) -> None:
        """Raise `InputError` if the optimizer `name` cannot be compiled."""
        _Instance(get_optimizer_class(name, self.role)[1], self)

    def apply_settings(self, values: Mapping[str, Any], trace_decay: float) -> None:
        name, cls = get_optimizer_class(values["optimizer"], self.role)
        if name != self._active_name:
            if self._active_name:
                self.active.calls.copier.clear_targets()
            instance, learner, self._active_name = self._get_instance(name), self.learner, name
            learner.compute_step.set_hooks(instance.step_hooks)
            learner.review_step.set_hooks(instance.review_hooks)
            learner.follows_trace, learner.keeps_gradient = instance.follows_trace, cls.uses_gradient()
        self.active.optimizer.load_hyperparameters(values, self.role)
        get_field_view(self.active.optimizer, "trace_decay")[...] = trace_decay

    def drop_inactive_state(self) -> None:
        if len(self._instances) > 1:
            self._instances = {self._active_name: self.active}

    def list_state_buffers(self) -> list[Any]:
        """Return the contiguous arrays that hold the active optimizer's state."""
        views = self.active.optimizer.get_state_views().items()
        own_views = [view for key, view in views if not key.startswith("diagnostics.")]
        return [*own_views, *self.active.per_weight_state.values()]

    def get_state_views(self) -> Arrays:
        return {
            self._get_key(name, key): view for name, each in self._instances.items() for key, view in each.views.items()
        }

    def get_initial_state(self) -> dict[str, Any]:
        return {
            self._get_key(name, key): value
            for name, instance in self._instances.items()
            for key, value in instance.initial_state.items()
        }

    def migrate_state(self, arrays: Mapping[str, Any]) -> Mapping[str, Any]:
        """Convert the keys of format 1, where all optimizers shared two flat arrays."""
        prefix = f"optimizer.{self.role}."
        if f"{prefix}gathered_by" not in arrays:
            return arrays
        migrated = dict(arrays)
        old = {name: migrated.pop(prefix + name, 0) for name in ("gathered_by", "updates", "mean", "magnitude")}
        name, network = RELEASED_OPTIMIZERS[int(old["gathered_by"])], self.learner.network
        if name != self._active_name and not old["updates"]:
            return migrated  # It has no statistics yet.
        migrated[self._get_key(name, "update_count")] = old["updates"]
        for field, _ in get_definition("optimizer", name).iter_declarations(State):
            for parameter, view in network.get_parameter_views(
                np.zeros_like(network.weights) + np.asarray(old[field])
            ).items():
                migrated[self._get_key(name, f"{parameter}.{field}")] = view
        return migrated

    def add_instances(self, arrays: Mapping[str, Any]) -> None:
        """Create each optimizer that `arrays` has state for, so that it can be loaded."""
        prefix = f"optimizer.{self.role}."
        for name in {key.split(".")[2] for key in arrays if key.startswith(prefix)}:
            self._get_instance(name)

    def _get_instance(self, name: str) -> _Instance:
        if name not in self._instances:
            self._instances[name] = _Instance(get_definition("optimizer", name), self)
        return self._instances[name]

    def _get_key(self, name: str, key: str) -> str:
        """Return the key in the agent's state of the array `key` of the optimizer `name`."""
        head, marker, field = key.rpartition("diagnostics.")
        return f"{head}{marker}optimizer.{self.role}.{name}.{field}"
