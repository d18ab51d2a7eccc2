"""The settings that are fixed when an agent is constructed, including the paper's stabilization techniques."""

from typing import Annotated, Literal

from pydantic import Field

from streamx_core.config.validation import NUMERIC, InputModel, Name

MAX_WIDTH = 4_096
MAX_DEPTH = 16
MAX_MEMORY_CAPACITY = 32

# The name of the compiled network. Every other name refers to a torch module.
MLP = "mlp"

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH), NUMERIC]
Normalization = Literal["layer", "penultimate", "none"]
Init = Literal["sparse", "erdos-renyi", "dense", "orthogonal"]


class AgentConfig(InputModel):
    hidden: Annotated[tuple[Width, ...], Field(max_length=MAX_DEPTH)]
    """Widths of the hidden layers. In a convolutional network, these follow the convolutions."""
    actor_network: Name
    """The actor's network: the compiled "mlp", or the torch module "minatar", "atari" or one from a plugin."""
    critic_network: Name
    """The critic's network, with the same choices. Stream Q, SARSA and TD have only a critic."""
    normalization: Normalization
    """LayerNorm in each hidden layer, L2 normalization of the last hidden layer, or none."""
    init: Init
    """Weight initialization: 90% zeros per unit, 95% zeros overall, dense uniform, or orthogonal."""
    normalize_observations: bool
    """Normalize each observation to (x − μ)/σ. The statistics are tracked and shown either way."""
    scale_rewards: bool
    """Divide rewards by the standard deviation of their discounted sum."""
    reward_sum_restart: Literal["last-step", "next-episode"]
    """Whether the discounted reward sum restarts at an episode's last step or in the next episode."""
    traces: bool
    """Use eligibility traces. If false, λ defaults to 0."""
    trace_cut: Literal["after", "before"]
    """Whether Stream Q zeroes its trace after or before the update for a non-greedy action."""
    time_feature: bool
    """Add the time within the episode to the network input, if the environment has a time limit."""
    bootstrap_truncation: bool
    """Bootstrap from the next state's value when an episode is truncated by its time limit."""
    scale_actions: bool = False
    """Map Stream AC's samples from [−1, 1] to the action range. By default, only for ranges in physical units."""
    connect_layers: bool = False
    """Keep one weight per unit where a sparse `init` would leave several layers all zero. False in format 1."""
