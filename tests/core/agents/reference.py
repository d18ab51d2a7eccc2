"""Every agent, written from the equations with torch autograd, in float64. It shares no code with the engine."""

import math

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch.distributions import Categorical, Normal, TanhTransform, kl_divergence
from torch.nn import functional


def compute_l1_norm(tensors):
    return sum(tensor.abs().sum().item() for tensor in tensors)


def compute_std(history):
    return np.sqrt((np.var(history, axis=0, ddof=1) if len(history) > 1 else np.ones_like(history[0])) + 1e-8)


class ReferenceNetwork:
    def __init__(self, state, name, spec, alpha):
        self.names = [key for key in state if key.startswith(f"{name}.")]
        self.parameters = [torch.tensor(state[key], dtype=torch.float64, requires_grad=True) for key in self.names]
        self.trace = [torch.zeros_like(p) for p in self.parameters]
        self.updates, self.statistics = 0, [torch.zeros_like(p) for p in self.parameters]
        self.spec, self.alpha, self.kappa = spec, alpha, getattr(spec, f"{name}_kappa", None)
        self.adam = torch.optim.Adam(self.statistics, alpha, (spec.momentum, 0.999), spec.adam_epsilon, maximize=True)
        self.is_actor, self.sums = name == "actor", dict.fromkeys("sca", 0.0)
        self.q = spec.gamma * spec.lam * (not self.is_actor or spec.agent == "stream-ac")

    def __call__(self, x, parameters=None):
        parameters = parameters or self.parameters
        *hidden, (head, bias) = zip(parameters[::2], parameters[1::2], strict=True)
        for weight, offset in hidden:
            x = weight @ x + offset
            if self.spec.normalization == "layer":
                x = functional.layer_norm(x, offset.shape, eps=1e-5)
            x = functional.leaky_relu(x, 0.01)
        if self.spec.normalization == "penultimate":
            x = functional.normalize(x, dim=0, eps=1e-8)
        return head @ x + bias

    def compute_update(self, objective, delta, decay, compute_xi=None, get_ascent=None):
        """Compute the update that `apply_update` applies. Return its signals, and its bound on ξ.

        `get_ascent` maps the trace to the direction for SGD, in place of δ·z.
        """
        optimizer, alpha = self.spec.optimizer, self.alpha
        gradient = torch.autograd.grad(objective, self.parameters, retain_graph=True)
        self.trace = [decay * z + g for z, g in zip(self.trace, gradient, strict=True)]
        self.updates += 1
        direction, scale, bound = self.trace, math.nan, math.nan
        if optimizer == "adaptive-obgd":
            self.statistics = [
                0.999 * v + 0.001 * (delta * z) ** 2 for v, z in zip(self.statistics, self.trace, strict=True)
            ]
            unbiased = [v / (1 - 0.999**self.updates) for v in self.statistics]
            direction = [z / (v + 1e-8).sqrt() for v, z in zip(unbiased, self.trace, strict=True)]
        if optimizer == "max-normalized":
            self.statistics = [
                torch.maximum(0.99995 * m, (delta * z).abs()) for m, z in zip(self.statistics, self.trace, strict=True)
            ]
            direction = [z / (m + 1e-8) for m, z in zip(self.statistics, self.trace, strict=True)]
        if optimizer in ("obgd", "adaptive-obgd") or (optimizer == "backtracking" and compute_xi is None):
            scale = min(1 / (alpha * self.kappa * max(abs(delta), 1) * compute_l1_norm(direction)), 1)
            bound = alpha * scale * max(abs(delta), 1) * compute_l1_norm(direction)
        self.change = [alpha * np.nan_to_num(scale, nan=1) * delta * z for z in direction]
        if optimizer == "backtracking" and compute_xi is not None:
            scale = next(
                0.5**trial for trial in range(40) if abs(compute_xi(self.get_updated_parameters(0.5**trial))) <= 0.05
            )
            self.change = [scale * c for c in self.change]
        if optimizer == "intentional":
            self.change = self.compute_intentional_change(gradient, delta)
        if optimizer == "adaptive-q":
            self.statistics = [self.q * v + (1 - self.q) * g**2 for v, g in zip(self.statistics, gradient, strict=True)]
            self.change = [
                alpha * np.clip(delta, -1, 1) * z / (v.sqrt() + 0.1)
                for z, v in zip(self.trace, self.statistics, strict=True)
            ]
        if get_ascent:
            self.change = [alpha * ascent for ascent in get_ascent(self.trace)]
        if optimizer == "adam":
            for shadow, z in zip(self.statistics, self.trace, strict=True):
                shadow.zero_()
                shadow.grad = delta * z
            self.adam.step()
            self.change = self.statistics
        return {
            "trace_l1": compute_l1_norm(self.trace),
            "scale": scale,
            "update_l1": compute_l1_norm(self.change),
        }, bound

    def compute_intentional_change(self, gradient, delta):
        q, t, sums = self.q, self.updates, self.sums
        self.statistics = [0.999 * v + 0.001 * g**2 for v, g in zip(self.statistics, gradient, strict=True)]
        divisors = [(v / (1 - 0.999**t)).sqrt() + 1e-8 for v in self.statistics]
        gradient_sum, trace_sum = (
            sum((x**2 / d).sum().item() for x, d in zip(vector, divisors, strict=True))
            for vector in (gradient, self.trace)
        )
        sums["s"] = q * sums["s"] + (1 - q) * gradient_sum
        alpha = self.alpha / max(math.sqrt(sums["s"] / (1 - q**t) * trace_sum), 1e-8)
        sums["c"] = 0.9998 * sums["c"] + 0.0002 * delta**2
        limit = 20 * math.sqrt(sums["c"] / (1 - 0.9998**t))
        error = np.clip(delta, -limit, limit)
        if self.is_actor:
            sums["a"] = 0.9998 * sums["a"] + 0.0002 * abs(error)
            error /= max(sums["a"] / (1 - 0.9998**t), 1e-12)
        return [alpha * error * z / d for z, d in zip(self.trace, divisors, strict=True)]

    def get_updated_parameters(self, fraction):
        return [p.detach() + fraction * c for p, c in zip(self.parameters, self.change, strict=True)]

    def apply_update(self, clear_trace):
        self.parameters = [p.requires_grad_() for p in self.get_updated_parameters(1)]
        self.trace = [z * (not clear_trace) for z in self.trace]


class ReferenceAgent:
    """`spec` has a value for every field, and `state` is the engine's at the start."""

    def __init__(self, state, spec, alphas, actions, time_limit):
        self.spec, self.actions, self.time_limit = spec, actions, time_limit if spec.time_feature else None
        self.critic = ReferenceNetwork(state, "critic", spec, alphas[1])
        self.actor = ReferenceNetwork(state, "actor", spec, alphas[0]) if "actor.0.weight" in state else None
        self.observations, self.reward_sums, self.reward_sum, self.steps = [], [], 0, 0
        self.decay = spec.gamma * spec.lam
        low, high, increment_low, increment_high = map(int, state["random.words"])
        self.random = np.random.default_rng(np.random.PCG64())
        stream = {"state": high << 64 | low, "inc": increment_high << 64 | increment_low}
        self.random.bit_generator.state = self.random.bit_generator.state | {"state": stream}

    def encode(self, observation):
        self.observations.append(np.asarray(observation, float))
        self.normalized = observation
        if self.spec.normalize_observations:
            self.normalized = (observation - np.mean(self.observations, axis=0)) / compute_std(self.observations)
        time = [] if self.time_limit is None else [max(self.t - 1, 0) / self.time_limit - 0.5]
        return torch.tensor([*self.normalized, *time], dtype=torch.float64)

    def begin(self, observation):
        self.t = 0
        self.x = self.encode(observation)

    def learn(self, action, reward, next_observation, terminated, truncated, **extra_arguments):
        spec = self.spec
        self.t += 1
        self.next_x, self.done, self.terminated = self.encode(next_observation), terminated or truncated, terminated
        self.discount = spec.gamma * (not terminated if spec.bootstrap_truncation else not self.done)
        restarts_now = self.done and spec.reward_sum_restart == "last-step"
        self.reward_sums.append((not restarts_now) * spec.gamma * self.reward_sum + reward)
        self.reward_sum = 0 if self.done and not restarts_now else self.reward_sums[-1]
        divisor = compute_std(self.reward_sums) if spec.scale_rewards else 1
        self.signals = {
            "scaled_reward": reward / divisor,
            "reward_std": divisor,
            "obs_count": len(self.observations),
            "obs_rms": math.sqrt(np.mean(self.normalized**2)),
        }
        self.update(action, reward / divisor, **extra_arguments)
        if self.steps % 100 == 0:
            for name, network in ReferenceAgent.get_networks(self).items():
                self.signals[f"{name}_weight_l2"] = torch.cat([p.flatten() for p in network.parameters]).norm().item()
        self.x, self.steps = self.next_x, self.steps + 1
        return self.signals

    def get_networks(self):
        return {"critic": self.critic} | ({"actor": self.actor} if self.actor else {})

    def train_critic(
        self, reward, get_value, get_next_value, decay, gain=1, get_fixed_next_value=None, get_ascent=None
    ):
        """`get_value` and `get_next_value` are functions of the critic's parameters. Return δ."""
        critic = self.critic

        def compute_delta(parameters, target=get_next_value):
            return (reward + self.discount * target(parameters) - get_value(parameters)).item()

        def compute_xi(parameters):
            return (delta - compute_delta(parameters)) / delta

        delta, value = compute_delta(critic.parameters), get_value(critic.parameters)
        update_signals, bound = critic.compute_update(value, gain * delta, decay, compute_xi, get_ascent)
        # Central finite differences are independent of both autograd and the kernels' tangents.
        ahead, behind = (
            compute_delta(critic.get_updated_parameters(step), get_fixed_next_value or get_next_value)
            for step in (1e-7, -1e-7)
        )
        self.signals |= {f"critic_{name}": number for name, number in update_signals.items()}
        self.signals |= {
            "value": value.item(),
            "td_error": delta,
            "xi": compute_xi(critic.get_updated_parameters(1)),
            "xi_bound": bound,
        }
        if abs(delta) < 1e-4 * max(abs(value.item()), 1):
            self.signals["xi"] = math.nan
        self.signals["xi_estimate"] = (behind - ahead) / (2e-7 * delta)
        return delta

    def train_actor(self, objective, delta, decay, policy):
        update_signals, _ = self.actor.compute_update(objective, delta, decay)
        self.signals |= {
            f"actor_{name}": number for name, number in update_signals.items() if decay or name != "trace_l1"
        }
        self.actor.apply_update(self.done)
        if self.steps % 20 == 0:
            self.signals["policy_kl"] = kl_divergence(policy, self.get_policy(self.x)).sum().item()

    def get_policy(self, x):
        if isinstance(self.actions, Discrete):
            return Categorical(logits=self.actor(x))
        mean, head = self.actor(x).chunk(2)
        return Normal(mean, functional.softplus(head))

    def get_value_function(self, x, output):
        return lambda parameters: self.critic(x, parameters)[output]


class ReferenceTD(ReferenceAgent):
    def update(self, action, reward):
        before = compute_std(self.reward_sums[:-1] or [0.0]) if self.spec.scale_rewards else 1
        self.signals["prediction"] = (1 - self.spec.gamma) * before * self.critic(self.x).item()
        self.train_critic(
            reward, self.get_value_function(self.x, 0), self.get_value_function(self.next_x, 0), self.decay
        )
        self.critic.apply_update(self.done)


class ReferenceSARSA(ReferenceAgent):
    def update(self, action, reward, next_action):
        self.train_critic(
            reward,
            self.get_value_function(self.x, action),
            self.get_value_function(self.next_x, next_action),
            self.decay,
        )
        self.critic.apply_update(self.done)


class ReferenceQ(ReferenceAgent):
    def update(self, action, reward):
        explored, cuts_before = action != self.critic(self.x).argmax().item(), self.spec.trace_cut == "before"
        if explored and cuts_before:
            self.critic.trace = [0 * z for z in self.critic.trace]
        greedy = self.get_value_function(self.next_x, self.critic(self.next_x).argmax())
        self.train_critic(
            reward,
            self.get_value_function(self.x, action),
            lambda w: self.critic(self.next_x, w).max(),
            self.decay,
            1,
            greedy,
        )
        self.critic.apply_update(self.done or (explored and not cuts_before))


class ReferenceQRC(ReferenceAgent):
    def __init__(self, state, spec, alphas, *arguments):
        super().__init__(state, spec, alphas, *arguments)
        self.auxiliary, self.h_trace = ReferenceNetwork(state, "critic_auxiliary", spec, 0.1 * alphas[1]), 0.0

    def get_networks(self):
        return {"critic": self.critic, "critic_auxiliary": self.auxiliary}

    def update(self, action, reward):
        w, theta, explored = self.critic.parameters, self.auxiliary.parameters, action != self.critic(self.x).argmax()
        q, h = self.critic(self.x)[action], self.auxiliary(self.x)[action]
        delta = reward + self.discount * self.critic(self.next_x).max() - q
        self.h_trace = self.decay * self.h_trace + h.item()
        w_corrections = torch.autograd.grad(h.item() * q + self.h_trace * delta, w)
        theta_corrections = torch.autograd.grad((h**2 + sum((p**2).sum() for p in theta)) / 2, theta, retain_graph=True)

        def subtract(corrections):
            return lambda trace: [delta.item() * z - c for z, c in zip(trace, corrections, strict=True)]

        self.train_critic(
            reward,
            self.get_value_function(self.x, action),
            lambda parameters: self.critic(self.next_x, parameters).max(),
            self.decay,
            get_fixed_next_value=self.get_value_function(self.next_x, self.critic(self.next_x).argmax()),
            get_ascent=subtract(w_corrections),
        )
        self.auxiliary.compute_update(h, delta.item(), self.decay, get_ascent=subtract(theta_corrections))
        for network in self.get_networks().values():
            network.apply_update(self.done or bool(explored))
        self.h_trace *= not (self.done or explored)
        self.signals["expected_td_error"] = h.item()


class ReferenceAC(ReferenceAgent):
    def update(self, action, reward):
        delta = self.train_critic(
            reward, self.get_value_function(self.x, 0), self.get_value_function(self.next_x, 0), self.decay
        )
        policy = self.get_policy(self.x)
        entropy = policy.entropy().sum()
        objective = policy.log_prob(torch.tensor(action)).sum() + self.spec.entropy_weight * np.sign(delta) * entropy
        self.signals["entropy"] = entropy.item()
        self.train_actor(objective, delta, self.decay, policy)
        self.critic.apply_update(self.done)


class ReferenceSquashedAgent(ReferenceAgent):
    """Draws the same random numbers as the engine, so `act` must be called whenever the engine's is."""

    def sample_noise(self):
        pairs = self.random.random((len(self.actions.low), 2))
        return torch.tensor(np.sqrt(-2 * np.log(1 - pairs[:, 0])) * np.cos(np.pi * (2 * pairs[:, 1] - 1)))

    def squash(self, policy, noise):
        unbounded = policy.mean + policy.stddev * noise
        action = unbounded.tanh()
        return action, (policy.log_prob(unbounded) - TanhTransform().log_abs_det_jacobian(unbounded, action)).sum()

    def scale_action(self, action):
        return self.actions.low + (action.detach().numpy() + 1) / 2 * (self.actions.high - self.actions.low)

    def set_external_action(self, action):
        policy, low, high = self.get_policy(self.x), self.actions.low, self.actions.high
        squashed = torch.tensor(2 * (action - low) / (high - low) - 1)
        self.taken_noise = ((squashed.atanh() - policy.mean) / policy.stddev).detach()

    def get_q_function(self, x, action):
        return self.get_value_function(torch.cat([x, action]), 0)


class ReferenceAVG(ReferenceSquashedAgent):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.rewards, self.discounts, self.returns, self.since_termination = [], [], [], 0

    def get_policy(self, x):
        mean, head = self.actor(x).chunk(2)
        return Normal(mean, head.clamp(-20, 2).exp().sqrt())

    def act(self):
        self.taken_noise = self.sample_noise()
        return self.scale_action(self.squash(self.get_policy(self.x), self.taken_noise)[0])

    def update(self, _, reward):
        eta, policy = self.spec.entropy_weight, self.get_policy(self.x)
        action, log_probability = self.squash(policy, self.taken_noise)
        self.rewards.append(reward - eta * log_probability.item())
        self.discounts.append(self.discount)
        self.since_termination += self.rewards[-1]
        if self.terminated:
            self.returns.append(self.since_termination)
            self.since_termination = 0
        variance = max(np.var(self.rewards) + np.var(self.discounts) * np.mean(np.square(self.returns or [0])), 1e-4)
        sigma = 1 if variance <= 0.01 and not self.returns else math.sqrt(variance)

        with torch.no_grad():
            next_action, next_log_probability = self.squash(self.get_policy(self.next_x), self.sample_noise())
        soft_reward = reward - self.discount * eta * next_log_probability.item()
        get_value, get_next_value = (
            self.get_q_function(self.x, action.detach()),
            self.get_q_function(self.next_x, next_action),
        )
        delta = self.train_critic(soft_reward, get_value, get_next_value, self.decay, gain=2 / sigma**2)
        self.train_actor(self.get_q_function(self.x, action)(None) - eta * log_probability, 1, 0, policy)
        self.critic.apply_update(self.done)
        self.signals |= {"td_error": delta / sigma, "td_error_scale": sigma, "entropy": -log_probability.item()}


class ReferenceRAC(ReferenceSquashedAgent):
    def begin(self, observation):
        super().begin(observation)
        self.action = None

    def act(self):
        if self.action is None:
            self.action, self.log_probability = self.squash(self.get_policy(self.x), self.sample_noise())
        return self.scale_action(self.action)

    def set_external_action(self, action):
        super().set_external_action(action)
        self.action, self.log_probability = self.squash(self.get_policy(self.x), self.taken_noise)

    def update(self, _, reward):
        eta, policy, action = self.spec.entropy_weight, self.get_policy(self.x), self.action.detach()
        self.signals["entropy"] = -self.log_probability.item()
        with torch.no_grad():
            self.action, self.log_probability = self.squash(self.get_policy(self.next_x), self.sample_noise())
        fresh, fresh_log_probability = self.squash(policy, self.sample_noise())
        self.train_actor(self.get_q_function(self.x, fresh)(None) - eta * fresh_log_probability, 1, 0, policy)
        soft_reward = reward - self.discount * eta * self.log_probability.item()
        self.train_critic(
            soft_reward, self.get_q_function(self.x, action), self.get_q_function(self.next_x, self.action), self.decay
        )
        self.critic.apply_update(self.done)


REFERENCES = {
    "stream-ac": ReferenceAC,
    "stream-q": ReferenceQ,
    "stream-sarsa": ReferenceSARSA,
    "stream-td": ReferenceTD,
    "stream-rac": ReferenceRAC,
    "avg": ReferenceAVG,
    "qrc": ReferenceQRC,
}
