"""Stream AC in plain torch. The lines marked "attach" put it on the dashboard.

python examples/attached_stream_ac.py runs/mine
"""

import sys

import gymnasium
import torch
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from torch import nn

from streamx_core import attach_run  # attach
from streamx_core.torch import ObGD

GAMMA, ENTROPY_WEIGHT = 0.99, 0.01
DIRECTORY = sys.argv[1] if len(sys.argv) > 1 else "runs/attached-stream-ac"
STEPS = int(sys.argv[2]) if len(sys.argv) > 2 else 200_000


def make_network(input_size: int, output_size: int, width: int = 128) -> nn.Sequential:
    """Return an MLP with LayerNorm, zero biases, and 90% of each unit's weights set to zero."""
    layers = [nn.Linear(input_size, width), nn.Linear(width, width), nn.Linear(width, output_size)]
    for layer in layers:
        nn.init.zeros_(layer.bias)
        ranks = torch.rand_like(layer.weight).argsort(dim=1)
        layer.weight.data[ranks < int(0.9 * layer.in_features)] = 0
    activation = nn.Sequential(nn.LayerNorm(width, elementwise_affine=False), nn.LeakyReLU())
    return nn.Sequential(layers[0], activation, layers[1], activation, layers[2])


torch.manual_seed(0)
torch.set_num_threads(1)
session = attach_run(DIRECTORY, steps=STEPS)  # attach
env = gymnasium.make("CartPole-v1")
env = session.wrap_env(env)  # attach
env = NormalizeReward(NormalizeObservation(env), gamma=GAMMA)
actor, critic = make_network(4, 2), make_network(4, 1)
actor_optimizer = ObGD(actor.parameters(), gamma=GAMMA, kappa=3.0, maximize=True)
critic_optimizer = ObGD(critic.parameters(), gamma=GAMMA, kappa=2.0, maximize=True)
session.track_optimizer("actor", actor_optimizer)  # attach
session.track_optimizer("critic", critic_optimizer)  # attach

state = torch.tensor(env.reset(seed=0)[0])
for _ in range(STEPS):
    policy = torch.distributions.Categorical(logits=actor(state), validate_args=False)
    action = policy.sample()
    observation, reward, terminated, truncated, _ = env.step(action.item())
    next_state, is_last = torch.tensor(observation), terminated or truncated

    value, entropy = critic(state)[0], policy.entropy()
    with torch.no_grad():
        td_error = float(reward + GAMMA * (not terminated) * critic(next_state)[0] - value)
    actor_optimizer.zero_grad()
    critic_optimizer.zero_grad()
    (value + policy.log_prob(action) + ENTROPY_WEIGHT * (1 if td_error > 0 else -1) * entropy).backward()
    actor_optimizer.step(td_error, reset=is_last)
    critic_optimizer.step(td_error, reset=is_last)
    session.log_signals(td_error=td_error, value=value.item(), entropy=entropy.item())  # attach

    state = torch.tensor(env.reset()[0]) if is_last else next_state
