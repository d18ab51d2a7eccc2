"""Every agent, optimizer and ablation against torch autograd and finite differences."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from streamx_core import AVG, QRC, StreamAC, StreamQ, StreamRAC, StreamSARSA, StreamTD
from tests.core.agents.reference import REFERENCES, ReferenceSquashedAgent

OPTIMIZERS = ("obgd", "adaptive-obgd", "backtracking", "max-normalized", "sgd", "adam", "intentional", "adaptive-q")
WEIGHT_PREFIXES = ("actor.", "critic.", "critic_auxiliary.")
OTHER_SETTINGS = {"gamma": 0.9, "lam": 0.5, "actor_kappa": 7, "critic_kappa": 1.5, "entropy_weight": 0.3}
ABLATIONS = [
    {"normalization": "penultimate", "normalize_observations": False, "bootstrap_truncation": True},
    {"normalization": "none", "scale_rewards": False, "traces": False},
    {"recipe": "2026", "time_feature": True},
    {"preset": "classic", "time_feature": True, "momentum": 0.5},
]

# Each shape costs a compilation, so the cases share few.
TORQUES = Box(np.float32([-1, 0, -3]), np.float32([1, 4, -2]))
SOFTMAX = (StreamAC, 4, Discrete(2), 9, {"hidden": (32, 32)})
GAUSSIAN = (StreamAC, 21, Box(-1, 1, (3,)), 9, {"hidden": (17, 200, 5)})
TD, Q, SARSA = ((agent, 4, Discrete(2), 9, {"hidden": (32, 32)}) for agent in (StreamTD, StreamQ, StreamSARSA))
SQUASHED = [(agent, 11, TORQUES, None, {"hidden": (32, 32)}) for agent in (AVG, StreamRAC)]
CASES = [
    *((task, {"optimizer": name}) for task in (SOFTMAX, GAUSSIAN, TD, Q, SARSA, *SQUASHED) for name in OPTIMIZERS),
    *((SOFTMAX, ablation) for ablation in ABLATIONS),
    (GAUSSIAN, ABLATIONS[0]),
    # Normalization is implemented by the network, so it is not repeated for each agent.
    *((task, each | {"normalization": "layer"}) for task in (GAUSSIAN, TD, Q, SARSA) for each in ABLATIONS),
    *((task, OTHER_SETTINGS) for task in (SOFTMAX, GAUSSIAN)),
    (SOFTMAX, {"actor_alpha": 1e-3, "critic_alpha": 2e-3}),
    (SOFTMAX, {"optimizer": "adam", "adam_epsilon": 1e-2}),
    *(((QRC, *Q[1:]), settings) for settings in ({}, {"critic_alpha": 3e-3}, {"critic_alpha": 3e-3, "recipe": "2026"})),
    (SQUASHED[0], {"normalization": "layer", "traces": True, "scale_rewards": True, "bootstrap_truncation": False}),
    (SQUASHED[1], {"normalization": "penultimate", "entropy_weight": 0.3}),
    ((StreamAC, 3, Discrete(5), None, {"hidden": (256,)}), {}),
    ((StreamAC, 70, Box(-1, 1, (1,)), None, {"hidden": ()}), {}),
]


def get_expected_alphas(spec, settings, discrete):
    """Return the step sizes of the actor and the critic, or their η."""
    has_larger_critic_alpha = spec.agent == "stream-rac" or (discrete and spec.agent != "stream-td")
    adam = (0.0063, 0.0087) if spec.agent == "avg" else (3e-4, 3e-4)
    defaults = {"max-normalized": (1e-4, 3e-4 if has_larger_critic_alpha else 2e-4), "sgd": (1e-4, 1e-4), "adam": adam}
    critic_eta = 0.25 if spec.agent in ("stream-q", "stream-sarsa") else 0.5
    defaults |= {"intentional": (0.005 if discrete else 0.05, critic_eta), "adaptive-q": (4.6e-4, 4.6e-4)}
    actor_alpha, critic_alpha = defaults.get(spec.optimizer, (1, 1))
    return settings.get("actor_alpha", actor_alpha), settings.get("critic_alpha", critic_alpha)


def format_case_id(value):
    return f"{value[0].algorithm} {value[2]}" if isinstance(value, tuple) else " ".join(map(str, value.values()))


@pytest.mark.parametrize(("task", "settings"), CASES, ids=format_case_id)
def test_every_signal_and_weight_matches_autograd(task, settings):
    (cls, size, actions, time_limit, shape), rng = task, np.random.default_rng(0)
    agent = cls(Box(-np.inf, np.inf, (size,)), actions, time_limit=time_limit, **shape, **settings)
    # Dense weights, so that no path through the network is masked by a zero.
    weights = {name: array for name, array in agent.state_dict().items() if name.startswith(WEIGHT_PREFIXES)}
    agent.load_state_dict({name: rng.normal(0, w.shape[-1] ** -0.5, w.shape) for name, w in weights.items()})
    discrete = isinstance(actions, Discrete)
    alphas = get_expected_alphas(agent.spec, settings, discrete)
    reference = REFERENCES[cls.algorithm](agent.state_dict(), agent.spec, alphas, actions, time_limit)

    done = True
    for step in range(60):
        if done:
            observation = rng.normal(2, 3, size)
            agent.begin(observation)
            reference.begin(observation)
        if not isinstance(reference, ReferenceSquashedAgent):
            action = int(rng.integers(actions.n)) if discrete else rng.normal(0, 1, actions.shape)
        elif step % 7 == 3:
            action = rng.uniform(actions.low, actions.high)
            reference.set_external_action(action)
        else:
            action = agent.act()
            np.testing.assert_allclose(action, reference.act(), atol=1e-4)
        terminated, truncated = step in (6, 31), step in (15, 22, 40, 49)
        done = terminated or truncated
        transition = action, rng.normal(1, 2), rng.normal(2, 3, size), terminated, truncated
        extra_arguments = {"next_action": int(rng.integers(actions.n))} if cls is StreamSARSA else {}
        signals = agent.learn(*transition, **extra_arguments)
        for name, expected in reference.learn(*transition, **extra_arguments).items():
            extra_tolerance = 1e-5 / abs(signals["td_error"]) if name == "xi" else 0
            tolerance = (
                {"rel": 2e-2, "abs": 1e-12} if name == "policy_kl" else {"rel": 2e-4, "abs": 2e-5 + extra_tolerance}
            )
            if name in ("xi_estimate", "critic_update_l1"):
                # They are quotients or multiples of δ, which float32 may barely resolve.
                tolerance["rel"] += 2e-6 / abs(signals["td_error"])
            assert signals[name] == pytest.approx(expected, nan_ok=True, **tolerance), (name, step)

    state = agent.state_dict()
    for network in reference.get_networks().values():
        for name, weight, trace in zip(network.names, network.parameters, network.trace, strict=True):
            # Rounding error scales with a layer's largest weight, and differs between AVX2 and AVX-512.
            largest = max(np.abs(state[name]).max(), 1)
            np.testing.assert_allclose(state[name], weight.detach(), rtol=2e-5, atol=2e-5 * largest)
            np.testing.assert_allclose(state[name.replace(".", "_trace.", 1)], trace, rtol=1e-3, atol=2e-4)
