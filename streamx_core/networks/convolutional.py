"""The built-in torch networks, for images with their channels first."""

import operator
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamx_core.config.agent_config import AgentConfig
from streamx_core.errors import InputError
from streamx_core.networks.activation import (
    LAYER_NORM,
    LAYER_NORM_EPSILON,
    MIN_NORM,
    NEGATIVE_SLOPE,
    UNIT_LENGTH,
    get_layer_kinds,
)

# The channels, kernel size and stride of each convolution.
CONVOLUTIONS = {"minatar": [(16, 3, 1)], "atari": [(32, 8, 5), (64, 4, 3), (64, 3, 2)]}


class ConvolutionalNetwork(nn.ModuleList):
    """Convolutions, then fully connected layers. LayerNorm is taken over a layer's whole map."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        output_count: int,
        config: AgentConfig,
        validate_size: Callable[[int], None],
    ) -> None:
        """`validate_size` is called with the number of fully connected weights before they are allocated."""
        super().__init__()
        if len(shape) != 3:
            raise InputError(
                f'the network "{name}" takes images, as channels × height × width, with no time feature and no '
                f"action. This agent's input has the shape {' × '.join(map(str, shape))}"
            )
        channels, height, width = shape
        for out_channels, kernel_size, stride in CONVOLUTIONS[name]:
            self.append(nn.Conv2d(channels, out_channels, kernel_size, stride))
            channels, height, width = (
                out_channels,
                (height - kernel_size) // stride + 1,
                (width - kernel_size) // stride + 1,
            )
            if min(height, width) < 1:
                raise InputError(f'an image of {shape[1]} × {shape[2]} is too small for the network "{name}"')
        widths = [channels * height * width, *config.hidden, output_count]
        validate_size(sum(map(operator.mul, widths[:-1], widths[1:], strict=True)))
        self.extend(map(nn.Linear, widths[:-1], widths[1:], strict=True))
        self._layers = list(self)
        self._kinds = get_layer_kinds(config.normalization, range(len(self) - 1))
        # A submodule, so that the plasticity probe finds it.
        self.activation = nn.LeakyReLU(float(NEGATIVE_SLOPE))

    def forward(self, x: Tensor) -> Tensor:
        for layer, kind in zip(self._layers, self._kinds, strict=False):
            x = layer(x.flatten(1) if isinstance(layer, nn.Linear) else x)
            if kind == LAYER_NORM:
                x = torch.layer_norm(x, x.shape[1:], eps=float(LAYER_NORM_EPSILON))
            x = self.activation(x)
            if kind == UNIT_LENGTH:
                x = functional.normalize(x.flatten(1), eps=float(MIN_NORM))
        result: Tensor = self._layers[-1](x.flatten(1))
        return result
