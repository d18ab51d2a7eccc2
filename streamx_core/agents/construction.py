"""Construction of the agent that a spec names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import streamx_core.agents.built_in  # noqa: F401
from streamx_core.agents.action_scaling import has_real_units
from streamx_core.agents.base import Agent
from streamx_core.agents.interpreted import make_interpreted_class
from streamx_core.config.catalog import get_catalog
from streamx_core.config.plugin_usage import validate_spec_hyperparameters
from streamx_core.config.recipes import apply_recipe_defaults, get_agent_config
from streamx_core.config.run_spec import AgentSpec
from streamx_core.definitions.interpreted import is_interpreted
from streamx_core.definitions.registry import get_definition
from streamx_core.errors import InputError
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder


def make_agent(task: TaskSpec, spec: AgentSpec, modules: Mapping[str, Any] | None = None) -> tuple[Agent, AgentSpec]:
    """Return the agent, not yet packed, and `spec` with its recipe's defaults applied.

    `modules` maps "actor" or "critic" to a torch module that replaces the named network.
    """
    cls = get_definition("agent", spec.agent)
    actions = "continuous" if task.discrete_action_count is None else "discrete"
    if spec.algorithm.actions not in ("any", actions):
        compatible = [name for name, info in get_catalog().agents.items() if info.actions in ("any", actions)]
        raise InputError(
            f"agent: {spec.algorithm.title} needs {spec.algorithm.actions} actions, and these are {actions}: "
            f"{task.action_space}. Use one of: {', '.join(compatible)}"
        )
    resolved_spec = apply_recipe_defaults(spec, task.discrete_action_count, len(task.low), has_real_units(task))
    validate_spec_hyperparameters(spec, str(resolved_spec.optimizer))
    config, explicit_fields = get_agent_config(resolved_spec), set(spec.model_dump(exclude_none=True))
    # The environment gets the plain seed, as in a Gymnasium loop. The agent's generators are spawned from it.
    sampling_seed, weights_seed = np.random.SeedSequence(spec.seed, spawn_key=(0,)).spawn(2)
    agent: Agent = (make_interpreted_class(cls) if is_interpreted(cls) else cls)(task, config, sampling_seed)
    agent.build_networks(task, NetworkBuilder(config, explicit_fields, modules or {}, weights_seed))
    agent.add_declared_fields(task)
    if agent.get_learners().keys() != {"critic", *(["actor"] if "actor" in cls.traits else [])}:
        raise InputError(
            f'agent: {cls.__name__}.get_learners must return "critic", and "actor" if that is among its traits. '
            "Keep a further network as a plain field"
        )
    return agent, resolved_spec
