"""Each agent as a plain torch loop, with no diagnostics: the baseline for compiled agents and the torch adapter."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

GAMMA, DECAY = 0.99, 0.99 * 0.8


def build_mlp(inputs: int, width: int, outputs: int) -> nn.Module:
    def build_hidden_layer(size: int) -> list[nn.Module]:
        return [nn.Linear(size, width), nn.LayerNorm(width, elementwise_affine=False), nn.LeakyReLU()]

    return nn.Sequential(*build_hidden_layer(inputs), *build_hidden_layer(width), nn.Linear(width, outputs))


def build_minatar_network(channels: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 3), nn.LayerNorm((16, 8, 8), elementwise_affine=False), nn.LeakyReLU(), nn.Flatten()),
        *(nn.Linear(1024, 128), nn.LayerNorm(128, elementwise_affine=False), nn.LeakyReLU(), nn.Linear(128, outputs)),
    )


class PenultimateNormMLP(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, width), nn.LeakyReLU(), nn.Linear(width, width), nn.LeakyReLU())
        self.head = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(functional.normalize(self.body(x), dim=-1, eps=1e-8))


class WelfordMoments:
    def __init__(self) -> None:
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def update_and_get_std(self, x: np.ndarray | float) -> np.ndarray:
        self.count += 1
        deviation = x - self.mean
        self.mean = self.mean + deviation / self.count
        self.squares = self.squares + deviation * (x - self.mean)
        return np.sqrt((self.squares / (self.count - 1) if self.count > 1 else 1.0) + 1e-8)


class TracedNetwork:
    """A network with a trace, under ObGD, or under the max-normalized optimizer if it has no κ."""

    def __init__(self, network: nn.Module, kappa: float | None, decay: float = DECAY) -> None:
        self.network, self.kappa, self.decay, self.weights = network, kappa, decay, list(network.parameters())
        self.traces, self.maxima = ([torch.zeros_like(w) for w in self.weights] for _ in range(2))

    def ascend(self, objective: Tensor, delta: float) -> None:
        gradients = torch.autograd.grad(objective, self.weights)
        with torch.no_grad():
            for trace, gradient in zip(self.traces, gradients, strict=True):
                trace.mul_(self.decay).add_(gradient)
            if self.kappa is None:
                for weight, trace, maximum in zip(self.weights, self.traces, self.maxima, strict=True):
                    torch.maximum(maximum.mul_(0.99995), (delta * trace).abs_(), out=maximum)
                    weight.addcdiv_(trace, maximum + 1e-8, value=1e-4 * delta)
                return
            bound = self.kappa * max(abs(delta), 1) * sum(trace.abs().sum().item() for trace in self.traces)
            for weight, trace in zip(self.weights, self.traces, strict=True):
                weight.add_(trace, alpha=delta / max(bound, 1))


class TorchAgent:
    """`step` chooses an action, and learns from the observation and reward that it is given."""

    def __init__(self, first_observation: np.ndarray) -> None:
        self.observations, self.rewards, self.reward_sum = WelfordMoments(), WelfordMoments(), 0.0
        self.x = self.encode(first_observation)

    def encode(self, observation: np.ndarray) -> Tensor:
        std = self.observations.update_and_get_std(observation)
        return torch.from_numpy(((observation - self.observations.mean) / std).astype(np.float32)[None])

    def step(self, observation: np.ndarray, reward: float) -> None:
        self.reward_sum = GAMMA * self.reward_sum + reward
        next_x = self.encode(observation)
        self.learn(self.x, reward / float(self.rewards.update_and_get_std(self.reward_sum)), next_x)
        self.x = next_x

    def learn(self, x: Tensor, reward: float, next_x: Tensor) -> None:
        raise NotImplementedError


class TorchValueAgent(TorchAgent):
    """Stream TD with one output, and otherwise Stream Q or SARSA, which cost the same."""

    def __init__(self, first_observation: np.ndarray, critic: nn.Module) -> None:
        super().__init__(first_observation)
        self.critic = TracedNetwork(critic, 2.0)

    def learn(self, x: Tensor, reward: float, next_x: Tensor) -> None:
        with torch.no_grad():
            next_value = self.critic.network(next_x).max().item()
        values = self.critic.network(x)[0]
        value = values[int(values.argmax())]
        self.critic.ascend(value, reward + GAMMA * next_value - value.item())


class TorchStreamAC(TorchAgent):
    def __init__(self, first_observation: np.ndarray, actor: nn.Module, critic: nn.Module, obgd: bool = True) -> None:
        super().__init__(first_observation)
        self.actor, self.critic = (
            TracedNetwork(actor, 3.0 if obgd else None),
            TracedNetwork(critic, 2.0 if obgd else None),
        )

    def learn(self, x: Tensor, reward: float, next_x: Tensor) -> None:
        policy = torch.distributions.Categorical(logits=self.actor.network(x)[0], validate_args=False)
        action = policy.sample()
        with torch.no_grad():
            next_value = self.critic.network(next_x).item()
        value = self.critic.network(x).sum()
        delta = reward + GAMMA * next_value - value.item()
        self.critic.ascend(value, delta)
        self.actor.ascend(policy.log_prob(action) + math.copysign(0.01, delta) * policy.entropy(), delta)


def sample_squashed_gaussian(mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    noise = torch.randn_like(mean)
    unbounded = mean + std * noise
    log_jacobian = 2 * (math.log(2) - unbounded - functional.softplus(-2 * unbounded))
    return unbounded.tanh(), (-0.5 * noise**2 - std.log() - 0.5 * math.log(2 * math.pi) - log_jacobian).sum()


class TorchStreamRAC(TorchAgent):
    def __init__(self, first_observation: np.ndarray, width: int) -> None:
        super().__init__(first_observation)
        self.actor = TracedNetwork(build_mlp(len(first_observation), width, 2), None, decay=0.0)
        self.critic = TracedNetwork(build_mlp(len(first_observation) + 1, width, 1), None)
        self.action = torch.zeros(1, 1)

    def sample(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, head = self.actor.network(x).chunk(2, dim=1)
        return sample_squashed_gaussian(mean, functional.softplus(head))

    def learn(self, x: Tensor, reward: float, next_x: Tensor) -> None:
        q = self.critic.network
        with torch.no_grad():
            next_action, next_log_probability = self.sample(next_x)
            target = reward + GAMMA * (q(torch.cat([next_x, next_action], 1)) - 0.025 * next_log_probability).item()
        resampled_action, log_probability = self.sample(x)
        self.actor.ascend(q(torch.cat([x, resampled_action], 1)).sum() - 0.025 * log_probability, 1.0)
        value = q(torch.cat([x, self.action], 1)).sum()
        self.critic.ascend(value, target - value.item())
        self.action = next_action


class TorchAVG(TorchAgent):
    def __init__(self, first_observation: np.ndarray, width: int) -> None:
        super().__init__(first_observation)
        self.actor, self.critic = (
            PenultimateNormMLP(len(first_observation), width, 2),
            PenultimateNormMLP(len(first_observation) + 1, width, 1),
        )
        self.optimizers = [torch.optim.Adam(net.parameters(), 1e-4, (0.0, 0.999)) for net in (self.actor, self.critic)]

    def sample(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, head = self.actor(x).chunk(2, dim=1)
        return sample_squashed_gaussian(mean, (head.clamp(-20, 2) / 2).exp())

    def learn(self, x: Tensor, reward: float, next_x: Tensor) -> None:
        action, log_probability = self.sample(x)
        with torch.no_grad():
            next_action, next_log_probability = self.sample(next_x)
            target = reward + GAMMA * (self.critic(torch.cat([next_x, next_action], 1)) - 0.07 * next_log_probability)
        value = self.critic(torch.cat([x, action], 1))
        (0.07 * log_probability - value).sum().backward(inputs=list(self.actor.parameters()), retain_graph=True)
        (target - value).square().sum().backward(inputs=list(self.critic.parameters()))
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
