"""Definitions of every kind, in the styles that users write."""

import math
from typing import Literal

import numpy as np

from streamx_core import (
    Detector,
    Hyperparameter,
    Optimizer,
    Signal,
    SignalSource,
    State,
    register_command,
    register_detector,
    register_optimizer,
    register_signal,
)

BETA = 0.99


def clip(value, limit=1.0):
    return max(-limit, min(value, limit))


@register_optimizer("my-obgd")
class MyObGD(Optimizer):
    alpha: float = Hyperparameter(1.0, minimum=0)
    kappa: float = Hyperparameter({"actor": 3.0, "critic": 2.0}, above=0)
    scale: float = Signal()
    xi_bound: float = Signal()

    def compute_step_size(self, td_error, trace_l1):
        self.scale = 1.0 / max(self.kappa * (self.alpha * max(abs(td_error), 1.0) * trace_l1), 1.0)
        self.xi_bound = self.alpha * self.scale * max(abs(td_error), 1.0) * trace_l1
        return self.alpha * self.scale


@register_optimizer("windowed")
class Windowed(Optimizer):
    """Uses arrays, integers, flags, constants, helpers and random numbers."""

    FLOOR = 0.1
    window: int = Hyperparameter(8, minimum=1, maximum=16)
    is_noisy: bool = Hyperparameter(True)
    errors = State(np.zeros(16))
    smoothed = State([0.0, 0.0])
    episode_updates: int = State(0)
    lowest: float = State(math.inf)
    spread: float = Signal("The standard deviation of the recent errors.", axis="log")

    def on_episode_start(self):
        self.episode_updates = 0
        self.errors = 0

    def transform_error(self, td_error):
        return clip(td_error, limit=2.0)

    def compute_step_size(self, td_error, trace_l1):
        self.errors[self.update_count % self.window] = td_error
        self.smoothed = BETA * self.smoothed + (1 - BETA) * np.array([td_error, td_error**2])
        self.smoothed *= 0.999
        self.episode_updates += 1
        self.lowest = min(self.lowest, td_error)
        self.spread = np.std(self.errors[: self.window]) + float(self.episode_updates < 3)
        noise = self.random.uniform(0.9, 1.1) if self.is_noisy else 1.0
        return noise / self.compute_divisor(trace_l1)

    def compute_divisor(self, trace_l1, kappa=2.0):
        return self.raise_to_one(kappa * trace_l1 * (1 + self.spread + self.FLOOR + self.smoothed[1]))

    @staticmethod
    def raise_to_one(value):
        return max(value, 1.0)


@register_optimizer("every-operation")
class EveryOperation(Optimizer):
    """Uses each elementwise operation. Its direction is not zero where the trace is."""

    rate: float = Hyperparameter(1e-4)
    average = State(1.0, per_weight=True)
    direction_sum: float = Signal()

    def compute_direction(self, td_error):
        z, g = self.trace, self.gradient
        self.average *= BETA
        self.average += (1 - BETA) * g**2
        self.average -= 1e-4 * np.minimum(self.average, 1)
        bounded = np.clip(z / self.average**0.5, -2, 2) + 0.1 * np.sign(g) - np.tanh(self.weights)
        extra = np.log(1 + np.exp(-np.abs(z))) * np.sqrt(np.maximum(np.square(g), 1e-2)) + abs(g) ** 1.5
        return np.where((z * g > 0) & (g != 7) | (z >= 5), bounded, 0.5 * bounded) + 0.01 * extra

    def compute_step_size(self, td_error, trace_l1):
        self.direction_sum = np.sum(self.direction) + 0 * self.compute_dot(self.trace, self.gradient)
        return self.rate


@register_detector("reward-jump")
class RewardJump(Detector):
    """Detects a reward that is far from the last one."""

    threshold: float = Hyperparameter(5.0, above=0)
    last_reward: float = State(1.0)
    last_observation = State(lambda task: np.zeros(task.observation_size))
    change_evidence: float = Signal()
    movement: float = Signal()

    def detect_change(self):
        self.change_evidence = abs(self.signals.reward - self.last_reward) / self.threshold
        self.movement = np.abs(self.observation - self.last_observation).sum()
        self.last_reward, self.last_observation = self.signals.reward, self.observation
        return self.change_evidence >= 1

    def identify_regime(self):
        return int(self.last_reward > 5)


@register_signal("trace_ratio", requires=["actor_trace"])
def compute_trace_ratio(agent):
    """The actor's trace norm over the critic's."""
    return agent.actor.trace_l1 / agent.critic.trace_l1


@register_signal("streak")
class Streak(SignalSource):
    """The number of steps for which δ has been above a threshold."""

    threshold: float = Hyperparameter(0.0)
    length: int = State(0)

    def compute_signal(self, agent):
        self.length = self.length + 1 if agent.signals.td_error > self.threshold else 0
        return self.length


@register_command("add_noise")
def add_noise(state, rng, *, std: float, network: Literal["actor", "critic"] = "critic", layers: list[int] = (0,)):
    """Add Gaussian noise to some layers."""
    for layer in layers:
        key = f"{network}.{layer}.weight"
        state[key] = state[key] + rng.normal(0, std, state[key].shape)
