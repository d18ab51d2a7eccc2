"""The Python side of a `TorchNetwork`: the module's forward and backward passes, on the network's arrays."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamx_core.compiled.struct import Doubles, Floats, Struct
from streamx_core.config.signals import PROBE_STATES
from streamx_core.errors import InputError, NetworkFailed
from streamx_core.networks.network import Network

# Each parameter starts on a cache line, as one that torch had allocated would.
_ALIGNMENT = 16


class PassRequest(IntEnum):
    """What compiled code asks of the module. `Network` documents the methods that these implement."""

    FORWARD_NEXT = auto()
    FORWARD_UPDATED = auto()
    BACKWARD_CURRENT = auto()
    BACKWARD_NEXT = auto()
    BACKWARD_TO_INPUTS = auto()
    ADVANCE = auto()
    ADVANCE_FROM_MEASURED = auto()
    RECORD_ACTIVATIONS = auto()


class PassBuffers(Struct):
    """The arguments and results of requests, other than the arrays that every `Network` has."""

    def __init__(self, input_count: int, weight_count: int) -> None:
        self.index = 0
        """The output to differentiate, or the row of activations to record."""
        self.features, self.input_gradient = np.zeros((2, input_count), np.float32)
        self.gradient, self.next_gradient = np.zeros((2, weight_count), np.float32)


class _ForwardPass(NamedTuple):
    inputs: Tensor
    outputs: Tensor


class ModulePasses:
    """Runs `module` on a batch of one. It must return `output_count` numbers, in one tensor or a sequence of them."""

    _updated_next: _ForwardPass

    def __init__(
        self, module: nn.Module, role: str, shape: tuple[int, ...], output_count: int, takes_action: bool
    ) -> None:
        self._module, self._role, self._shape, self._takes_action = module, role, (1, *shape), takes_action
        self.input_count, self.output_count = math.prod(shape), output_count
        # In training mode, dropout would use torch's global generator, and batch normalization would need a batch.
        module.eval()
        self._activation_modules = [layer for layer in module.modules() if _is_activation(layer)]
        self.activation_sizes = [len(layer) for layer in self._validate_module()]
        self._parameters = {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}
        self._tensors = list(self._parameters.values())
        self._offsets = np.cumsum([0, *(tensor.numel() + -tensor.numel() % _ALIGNMENT for tensor in self._tensors)])
        self.weight_count = int(self._offsets[-1])
        if not self._tensors:
            raise InputError(f"{role}: the module has no trainable parameters")
        for name, tensor in self._parameters.items():
            if not tensor.isfinite().all():
                raise InputError(f"{role}: the parameter {name} contains NaN or infinity")

    @cached_property
    def recorded_activations(self) -> list[Floats]:
        return [np.zeros((PROBE_STATES, size), np.float32) for size in self.activation_sizes]

    def find_gains(self) -> set[str]:
        """Return the names of the parameters that scale elementwise, as in a LayerNorm over several dimensions."""
        gains = set()
        for name, tensor in self._parameters.items():
            layer = self._module.get_submodule(name.rpartition(".")[0])
            if not isinstance(layer, nn.Linear | nn.modules.conv._ConvNd):
                # A layer of the user's is recognized by its name, or by a parameter that starts as a constant.
                is_constant = bool(tensor.any()) and bool((tensor == tensor.flatten()[0]).all())
                if is_constant or any(cls.__name__.rstrip("123d").endswith("Norm") for cls in type(layer).__mro__):
                    gains.add(name)
        return gains

    def get_parameter_views(self, flat: Floats) -> dict[str, Floats]:
        return {
            name: flat[start : start + tensor.numel()].reshape(tensor.shape)
            for (name, tensor), start in zip(self._parameters.items(), self._offsets, strict=False)
        }

    def copy_parameters(self, views: Mapping[str, Floats]) -> None:
        for name, view in views.items():
            view[...] = self._parameters[name].detach().numpy()

    def bind_arrays(self, network: Network, buffers: PassBuffers) -> None:
        """Make the module's parameters views of `network.weights`. Call it once the network is packed."""
        self._network, self._pass_buffers = network, buffers
        for tensor, view in zip(self._tensors, self._get_tensor_views(network.weights), strict=True):
            tensor.data = view
        self._address = self._tensors[0].data_ptr()
        self._gradient = self._get_tensor_views(buffers.gradient)
        self._next_gradient = self._get_tensor_views(buffers.next_gradient)
        self._features = torch.from_numpy(buffers.features).view(self._shape)
        self._output_gradient = torch.from_numpy(network.output_gradient)

    def handle_request(self, request: int) -> None:
        network, buffers = self._network, self._pass_buffers
        if self._tensors[0].data_ptr() != self._address:
            raise NetworkFailed(
                f"the {self._role}'s module was moved, cast or given to another agent after the agent was created"
            )
        try:
            match request:
                case PassRequest.FORWARD_NEXT:
                    self._next = self._run_forward(self._features.clone(), network.next_outputs)
                case PassRequest.ADVANCE:
                    self._current = self._next
                case PassRequest.ADVANCE_FROM_MEASURED:
                    self._current = self._updated_next
                case PassRequest.BACKWARD_CURRENT:
                    self._run_backward(self._current, self._output_gradient, self._gradient)
                case PassRequest.BACKWARD_NEXT:
                    self._run_backward(self._next, self._make_one_hot(buffers.index), self._next_gradient)
                case PassRequest.BACKWARD_TO_INPUTS:
                    (gradient,) = _compute_gradients(self._next.outputs, [self._next.inputs], self._make_one_hot(0))
                    buffers.input_gradient[:] = gradient.numpy().ravel()
                case PassRequest.FORWARD_UPDATED:
                    with torch.no_grad():
                        network.updated_outputs[:] = self._call_module(self._current.inputs).numpy()
                    self._updated_next = self._run_forward(self._next.inputs, network.updated_next_outputs)
                case PassRequest.RECORD_ACTIVATIONS:
                    activations = self._collect_activations(self._features)
                    for recorded, layer in zip(self.recorded_activations, activations, strict=True):
                        recorded[buffers.index] = layer.numpy()
        except Exception as error:
            raise self._wrap_error(error) from error

    def compute_outputs(self, inputs: Doubles) -> Doubles:
        """Return the outputs for each row of `inputs`. A module only has to accept a batch of one."""
        outputs = np.empty((len(inputs), self.output_count))
        try:
            with torch.no_grad():
                for index, row in enumerate(inputs):
                    outputs[index] = self._call_module(torch.tensor(row, dtype=torch.float32).view(self._shape)).numpy()
        except Exception as error:
            raise self._wrap_error(error) from error
        return outputs

    def _wrap_error(self, error: Exception) -> NetworkFailed:
        return NetworkFailed(f"the {self._role}'s module raised {type(error).__name__}: {error}")

    def _make_one_hot(self, index: int) -> Tensor:
        one_hot = np.zeros(self.output_count, np.float32)
        one_hot[index] = 1
        return torch.from_numpy(one_hot)

    def _get_tensor_views(self, flat: Floats) -> list[Tensor]:
        return [torch.from_numpy(view) for view in self.get_parameter_views(flat).values()]

    def _call_module(self, inputs: Tensor) -> Tensor:
        # A copy, since the module may change its input in place, and each input is used for several passes.
        result = self._module(inputs.clone())
        return result.reshape(-1) if isinstance(result, Tensor) else torch.cat([part.reshape(-1) for part in result])

    def _run_forward(self, inputs: Tensor, outputs: Floats) -> _ForwardPass:
        # The caller's loop may be inside `torch.no_grad()`.
        with torch.enable_grad():
            result = self._call_module(inputs.requires_grad_(self._takes_action))
        outputs[:] = result.detach().numpy()
        return _ForwardPass(inputs, result)

    def _run_backward(self, forward_pass: _ForwardPass, output_gradient: Tensor, destinations: list[Tensor]) -> None:
        gradients = _compute_gradients(forward_pass.outputs, self._tensors, output_gradient)
        for view, gradient in zip(destinations, gradients, strict=True):
            view.copy_(gradient)

    def _collect_activations(self, inputs: Tensor) -> list[Tensor]:
        """Return the outputs of the activation modules for `inputs`, in execution order."""
        activations: list[Tensor] = []
        with ExitStack() as hooks, torch.no_grad():
            for layer in self._activation_modules:
                hooks.enter_context(
                    layer.register_forward_hook(lambda _, __, out: activations.append(out.flatten().clone()))
                )
            self._call_module(inputs)
        return activations

    def _validate_module(self) -> list[Tensor]:
        """Return a trial pass's activations. Raise `InputError` if the module does not fit or is not deterministic."""
        inputs, role = torch.linspace(-1, 1, self.input_count).view(self._shape), self._role
        for name, tensor in self._module.named_parameters():
            if tensor.dtype != torch.float32 or tensor.device.type != "cpu":
                raise InputError(f"{role}: {name} is {tensor.dtype} on {tensor.device}; it must be float32 on the CPU")
        try:
            with torch.no_grad():
                first, before = self._call_module(inputs).clone(), list(self._iter_buffer_bytes())
                second, after = self._call_module(inputs), list(self._iter_buffer_bytes())
        except Exception as error:
            raise InputError(
                f"{role}: given a tensor of shape {self._shape}, the module raised {type(error).__name__}: {error}. "
                "The input is a batch of one: the observation, the time feature if enabled, and for q(s, a) the action"
            ) from error
        if len(first) != self.output_count:
            raise InputError(f"{role}: the module returns {len(first):,} outputs; expected {self.output_count:,}")
        if first.numpy().tobytes() != second.numpy().tobytes() or before != after:
            raise InputError(
                f"{role}: the module is random or keeps state between calls, so runs would not be reproducible"
            )
        return self._collect_activations(inputs)

    def _iter_buffer_bytes(self) -> Iterator[bytes]:
        return (buffer.detach().numpy().tobytes() for buffer in self._module.buffers())


def _compute_gradients(outputs: Tensor, inputs: Sequence[Tensor], output_gradient: Tensor) -> tuple[Tensor, ...]:
    return torch.autograd.grad(outputs, inputs, output_gradient, retain_graph=True, materialize_grads=True)


def _is_activation(layer: nn.Module) -> bool:
    return type(layer).__module__ == "torch.nn.modules.activation" and not isinstance(layer, nn.MultiheadAttention)
