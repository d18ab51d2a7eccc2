"""A torch module as a `Network`. The agent stays compiled, and calls back into Python only for the module's passes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamx_core.compiled.callback import Callback
from streamx_core.compiled.struct import Doubles, Floats
from streamx_core.networks.network import Network, compute_dot
from streamx_core.networks.torch_passes import ModulePasses, PassBuffers, PassRequest

# Torch's dispatch takes about as long as a compiled step over this many weights.
_DISPATCH_COST = 2_000_000


class TorchNetwork(Network):
    """The module's parameters become views of `weights`, so it is trained in place."""

    def __init__(self, passes: ModulePasses) -> None:
        self._passes = passes
        self.callback = Callback(passes.handle_request)
        self.has_gradient = False
        """Whether `buffers.gradient` has been computed for the current state."""
        super().__init__(passes.weight_count, passes.output_count)
        self.buffers = PassBuffers(passes.input_count, len(self.weights))
        passes.copy_parameters(self.get_parameter_views(self.weights))

    def on_packed(self) -> None:
        self._passes.bind_arrays(self, self.buffers)

    def forward_next(self, features: Floats) -> None:
        self._set_features(features)
        self.callback.call(PassRequest.FORWARD_NEXT)

    def compute_input_gradient(self, first_input: int, gradient: Floats) -> None:
        self.callback.call(PassRequest.BACKWARD_TO_INPUTS)
        for i in range(len(gradient)):
            gradient[i] = self.buffers.input_gradient[first_input + i]

    def accumulate_gradient(self, flat: Floats, decay: float) -> float:
        self._compute_gradient()
        gradient, factor = self.buffers.gradient, np.float32(decay)
        for i in range(len(flat)):
            flat[i] = factor * flat[i] + gradient[i]
        return self.compute_l1_norm(flat)

    def update_weights_and_forward_next(self, direction: Floats, coefficient: float, next_features: Floats) -> None:
        self._update_weights(direction, coefficient, self.weights)
        self.forward_next(next_features)

    def update_weights_and_measure_xi(
        self, direction: Floats, coefficient: float, new_weights: Floats, output_index: int, next_output_index: int
    ) -> None:
        # A critic's `output_gradient` selects `output_index`, so the gradient that entered the trace can be reused.
        if not self.has_gradient:
            self._compute_gradient()
        self.buffers.index = next_output_index
        self.callback.call(PassRequest.BACKWARD_NEXT)
        self.directional_derivative = compute_dot(self.buffers.gradient, direction)
        self.next_directional_derivative = compute_dot(self.buffers.next_gradient, direction)
        self._update_weights(direction, coefficient, new_weights)
        # The module reads only `weights`, so trial weights are swapped in for the pass.
        is_trial = new_weights.ctypes.data != self.weights.ctypes.data
        if is_trial:
            self.swap_arrays(self.weights, new_weights)
        self.callback.call(PassRequest.FORWARD_UPDATED)
        if is_trial:
            self.swap_arrays(self.weights, new_weights)

    def advance_activations(self, from_measured_pass: bool) -> None:
        self.has_gradient = False
        self.callback.call(PassRequest.ADVANCE_FROM_MEASURED if from_measured_pass else PassRequest.ADVANCE)

    def record_activations(self, features: Floats, row: int) -> None:
        self._set_features(features)
        self.buffers.index = row
        self.callback.call(PassRequest.RECORD_ACTIVATIONS)

    def get_activations(self) -> list[Floats]:
        return self._passes.recorded_activations

    def compute_outputs(self, inputs: Doubles) -> Doubles:
        return self._passes.compute_outputs(inputs)

    def has_failed(self) -> bool:
        return self.callback.has_failed

    def wrap_kernel[F: Callable[..., Any]](self, kernel: F) -> F:
        return self.callback.wrap_kernel(kernel)

    def estimate_cost(self) -> int:
        return _DISPATCH_COST + 10 * len(self.weights)

    def get_parameter_views(self, flat: Floats) -> dict[str, Floats]:
        return self._passes.get_parameter_views(flat)

    def find_gains(self) -> set[str]:
        return self._passes.find_gains()

    def _set_features(self, features: Floats) -> None:
        for i in range(len(self.buffers.features)):
            self.buffers.features[i] = features[i]

    def _compute_gradient(self) -> None:
        self.callback.call(PassRequest.BACKWARD_CURRENT)
        self.has_gradient = True

    def _update_weights(self, direction: Floats, coefficient: float, new_weights: Floats) -> None:
        weights, factor = self.weights, np.float32(coefficient)
        for i in range(len(weights)):
            new_weights[i] = weights[i] + factor * direction[i]
