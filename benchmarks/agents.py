"""Every agent beside its plain torch version: compiled, and through the torch adapter."""

from collections.abc import Callable

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete

from benchmarks import torch_agents
from benchmarks.engine import make_run_timer
from benchmarks.timing import Timer, make_timer, measure_interleaved
from benchmarks.torch_agents import build_minatar_network, build_mlp
from streamx_core import StreamAC, StreamQ, StreamTD
from streamx_core.agents.standalone import StreamingAgent

TORCH_STEPS = 200
PENDULUM = {"env": "Pendulum-v1"}

# By title: a scenario, its observation size, and a function of a first observation and a width that builds the torch
# version.
AGENTS: dict[str, tuple[dict[str, str], int, Callable[[np.ndarray, int], torch_agents.TorchAgent]]] = {
    "Stream AC": (
        {},
        5,
        lambda first_observation, w: torch_agents.TorchStreamAC(
            first_observation, build_mlp(5, w, 2), build_mlp(5, w, 1)
        ),
    ),
    "Stream AC 2026": (
        {"recipe": "2026"},
        4,
        lambda first_observation, w: torch_agents.TorchStreamAC(
            first_observation, build_mlp(4, w, 2), build_mlp(4, w, 1), obgd=False
        ),
    ),
    "Stream Q": (
        {"agent": "stream-q"},
        5,
        lambda first_observation, w: torch_agents.TorchValueAgent(first_observation, build_mlp(5, w, 2)),
    ),
    "Stream SARSA": (
        {"agent": "stream-sarsa"},
        5,
        lambda first_observation, w: torch_agents.TorchValueAgent(first_observation, build_mlp(5, w, 2)),
    ),
    "Stream TD": (
        {"agent": "stream-td"},
        5,
        lambda first_observation, w: torch_agents.TorchValueAgent(first_observation, build_mlp(5, w, 1)),
    ),
    "Stream RAC": ({"agent": "stream-rac", **PENDULUM}, 3, torch_agents.TorchStreamRAC),
    "AVG": ({"agent": "avg", **PENDULUM}, 3, torch_agents.TorchAVG),
}


def generate_observations(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(TORCH_STEPS, *shape))


def make_torch_timer(loop: torch_agents.TorchAgent, stream: np.ndarray) -> Timer:
    return make_timer(lambda _: [loop.step(observation, 1.0) for observation in stream], len(stream))


def make_agent_timer(agent: StreamingAgent, stream: np.ndarray) -> Timer:
    agent.begin(stream[0])
    return make_timer(lambda _: [agent.learn(agent.act(), 1.0, x, False, False) for x in stream], len(stream))


def measure_compiled_agents() -> list[tuple[str, str]]:
    rows = []
    for name, (scenario, size, build_torch_agent) in AGENTS.items():
        for width in (128, 256):
            compiled, stream = (
                make_run_timer(scenario | {"hidden": (width, width)}, 10_000),
                generate_observations(size),
            )
            own_us, torch_us = measure_interleaved(
                compiled, make_torch_timer(build_torch_agent(stream[0], width), stream)
            )
            rows.append((f"{name}, 2×{width}", f"{own_us:.1f} µs; torch {torch_us:.0f} µs: {torch_us / own_us:.0f}×"))
    return rows


def measure_torch_adapter() -> list[tuple[str, str]]:
    rows = []
    for name, cls, shape, networks in [
        ("Stream AC, 2×128", StreamAC, (4,), lambda: {"actor": build_mlp(4, 128, 2), "critic": build_mlp(4, 128, 1)}),
        ("Stream TD, 2×128", StreamTD, (4,), lambda: {"critic": build_mlp(4, 128, 1)}),
        ("Stream Q, 2×512", StreamQ, (4,), lambda: {"critic": build_mlp(4, 512, 2)}),
        ("Stream Q, MinAtar's network", StreamQ, (4, 10, 10), lambda: {"critic": build_minatar_network(4, 2)}),
    ]:
        stream = generate_observations(*shape)
        adapted = make_agent_timer(cls(Box(-np.inf, np.inf, shape), Discrete(2), **networks()), stream)
        loop = (torch_agents.TorchStreamAC if cls is StreamAC else torch_agents.TorchValueAgent)(
            stream[0], **networks()
        )
        own_us, torch_us = measure_interleaved(adapted, make_torch_timer(loop, stream))
        rows.append((f"Torch adapter, {name}", f"{own_us:.0f} µs; torch {torch_us:.0f} µs: {torch_us / own_us:.2f}×"))
    return rows


def measure_rows() -> list[tuple[str, str]]:
    torch.set_num_threads(1)
    # As the kernels do. Decaying traces would otherwise slow torch down.
    torch.set_flush_denormal(True)
    return measure_compiled_agents() + measure_torch_adapter()
