"""Networks that are within the limits, and too large for the memory."""

import tracemalloc

import pytest
from gymnasium.spaces import Box, Discrete
from torch import nn

from streamx_core import InputError, StreamAC, StreamQ, limits
from streamx_core.networks.footprint import compute_mlp_footprint
from streamx_core.networks.mlp import MLP


@pytest.fixture(autouse=True)
def limit_memory(monkeypatch):
    monkeypatch.setattr(limits, "get_available_memory", lambda: 4 * 10**9)


@pytest.mark.parametrize("hidden", [(), (1,), (40, 130)])
def test_the_weight_count_includes_padding(hidden):
    assert compute_mlp_footprint(21, hidden, 3).weight_count == MLP(21, hidden, 3, "layer").head.end


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((250_000,), {"hidden": (384,)}),
        # Either network alone would fit.
        ((4_000,), {"hidden": (4_096, 4_096)}),
        ((4, 200, 200), {"actor_network": "minatar", "critic_network": "minatar", "hidden": (128,)}),
    ],
)
def test_a_network_that_does_not_fit_is_rejected_before_it_is_allocated(shape, settings):
    space = Box(-1, 1, shape)
    tracemalloc.start()
    try:
        with pytest.raises(
            InputError, match=r"weights and [\d,]+ inputs needs about [\d.]+ GB .* 4.00 GB is available"
        ):
            StreamAC(space, Discrete(2), **settings)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_modules_activations_count():
    module = nn.Sequential(nn.Conv2d(1, 16, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2))
    with pytest.raises(InputError, match="needs about 10"):
        StreamQ(Box(-1, 1, (1, 500, 500)), Discrete(2), critic=module)
