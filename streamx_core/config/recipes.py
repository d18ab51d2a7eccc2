"""Recipes and presets: sets of defaults for the fields that a scenario omits."""

from typing import Any

from streamx_core.config.agent_config import MLP, AgentConfig
from streamx_core.config.hyperparameters import STEP_SIZE_NAMES
from streamx_core.config.run_spec import AgentSpec, RunSpec

_Defaults = dict[str, Any]

_RECIPE_2024: _Defaults = {
    "optimizer": "obgd",
    "lam": 0.8,
    "entropy_weight": 0.01,
    "hidden": (128, 128),
    "actor_network": MLP,
    "critic_network": MLP,
    "normalization": "layer",
    "init": "sparse",
    "connect_layers": True,
    "normalize_observations": True,
    "scale_rewards": True,
    "reward_sum_restart": "last-step",
    "traces": True,
    "trace_cut": "after",
    "time_feature": True,
    "bootstrap_truncation": False,
}
_RECIPE_2026: _Defaults = {
    "optimizer": "max-normalized",
    "init": "erdos-renyi",
    "reward_sum_restart": "next-episode",
    "trace_cut": "before",
    "time_feature": False,
    "bootstrap_truncation": True,
}
_RECIPES = {"2024": _RECIPE_2024, "2026": _RECIPE_2026}
_CLASSIC_PRESET: _Defaults = {
    "optimizer": "adam",
    "normalization": "none",
    "init": "dense",
    "normalize_observations": False,
    "scale_rewards": False,
    "traces": False,
    "time_feature": False,
}

# By environment id prefix: the network and its hidden widths.
_CONVOLUTIONAL_NETWORKS = {"MinAtar/": ("minatar", (128,)), "ALE/": ("atari", (256,))}
_AVG_SMALL_STEP_TASKS = ("Hopper", "Walker2d")
# Standard tasks whose published results are without action scaling, whatever their ranges.
_UNSCALED_TASKS = ("dm_control/", "CarRacing-")


def apply_recipe_defaults(
    spec: AgentSpec, discrete_action_count: int | None, action_size: int, has_real_units: bool
) -> AgentSpec:
    """Return `spec` with every field set that no definition declares. `discrete_action_count` is None for a `Box`."""
    env_id, recipe, family = _get_env_id(spec), spec.effective_recipe, spec.algorithm.family
    values = dict(_RECIPE_2024)
    values["scale_actions"] = has_real_units and family == "stream-ac" and not env_id.startswith(_UNSCALED_TASKS)
    if recipe == "2026":
        values |= _RECIPE_2026
        if discrete_action_count is not None:
            values["entropy_weight"] = 0.2
    elif discrete_action_count is not None and family != "stream-td":
        values["hidden"] = (32, 32)
    if family == "stream-rac":
        values["entropy_weight"] = 0.025 / action_size
    if family == "avg":
        values["entropy_weight"] = 0.3 if env_id.startswith(_AVG_SMALL_STEP_TASKS) else 0.07
    for name, value in spec.algorithm.defaults.items():
        if name not in STEP_SIZE_NAMES:
            values[name] = tuple(value) if isinstance(value, list) else value
    for prefix, (network, hidden) in _CONVOLUTIONAL_NETWORKS.items():
        if env_id.startswith(prefix) and MLP not in (spec.actor_network, spec.critic_network):
            values |= {"actor_network": network, "critic_network": network, "hidden": hidden, "time_feature": False}
    if spec.preset == "classic":
        values |= _CLASSIC_PRESET
    explicit = spec.model_dump(exclude_none=True, include=set(values))
    if not explicit.get("traces", values["traces"]):
        values["lam"] = 0.0
    return spec.model_copy(
        update=values | explicit | {"recipe": recipe, "exploration_steps": get_exploration_steps(spec)}
    )


def get_agent_config(resolved: AgentSpec) -> AgentConfig:
    """Extract the `AgentConfig` from `resolved`, a result of `apply_recipe_defaults`."""
    return AgentConfig(**{name: getattr(resolved, name) for name in AgentConfig.model_fields})


def get_exploration_steps(spec: AgentSpec) -> int:
    """Return `spec.exploration_steps`, or by default a percentage of the step budget."""
    if spec.exploration_steps is not None:
        return spec.exploration_steps
    if isinstance(default := spec.algorithm.defaults.get("exploration_steps"), int):
        return default
    percent = 20 if spec.effective_recipe == "2026" or _get_env_id(spec).startswith("MinAtar/") else 5
    return (spec if isinstance(spec, RunSpec) else RunSpec()).steps * percent // 100


def get_optimizer_defaults(spec: AgentSpec, optimizer: str, is_discrete: bool) -> _Defaults:
    """Return the defaults of `optimizer`'s hyperparameters that are particular to the agent and task of `spec`."""
    agent, defaults = spec.algorithm, {}
    if optimizer == "max-normalized" and (
        agent.family == "stream-rac" or (is_discrete and agent.family != "stream-td")
    ):
        defaults = {"critic_alpha": 3e-4}
    if optimizer == "adam" and agent.family == "avg":
        alphas = (1.1e-5, 7.7e-5) if _get_env_id(spec).startswith(_AVG_SMALL_STEP_TASKS) else (0.0063, 0.0087)
        defaults = dict(zip(STEP_SIZE_NAMES, alphas, strict=True))
    if optimizer == "intentional" and is_discrete:
        # A softmax policy collapses under the published 0.05, which is for continuous actions.
        defaults = {"actor_eta": 0.005} | ({"critic_eta": 0.25} if "exploration" in agent.features else {})
    # An agent's own step sizes are for its own optimizer.
    is_own = optimizer == agent.defaults.get("optimizer", _RECIPES[spec.effective_recipe]["optimizer"])
    return defaults | {name: agent.defaults[name] for name in STEP_SIZE_NAMES if is_own and name in agent.defaults}


def _get_env_id(spec: AgentSpec) -> str:
    return spec.env if isinstance(spec, RunSpec) else ""
