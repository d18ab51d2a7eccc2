"""Reads what a run's public methods do not expose: its transitions, its networks, and its agent as a standalone one."""

from collections.abc import Callable

import numpy as np

from streamx_core.agents.standalone import StreamingAgent
from streamx_core.compiled.struct import Doubles
from streamx_core.config.catalog import get_catalog
from streamx_core.config.hyperparameters import FixedHyperparameters
from streamx_core.config.plugin_usage import list_fixed_definitions
from streamx_core.config.run_spec import AgentSpec
from streamx_core.networks.builder import BUILT_IN_NETWORKS
from streamx_core.networks.network import Network
from streamx_core.runtime.run import Run
from streamx_core.runtime.transitions import Transitions

LayerArrays = dict[tuple[str, str], Doubles]
"""The concatenated parameters of each layer, by the names of its network and of the layer."""


class RunInspector:
    def __init__(self, run: Run) -> None:
        self._run, self._components = run, run._components
        self._task = self._components.context.task

    def capture_transitions(self, start: int, stop: int, advance: Callable[[], None]) -> Transitions:
        """Call `advance`, which must take the run to `stop`, and return steps [`start`, `stop`).

        Actions are as a standalone agent's `act` returns them: clipped, and counted from a Discrete space's start.
        """
        transitions, task = self._components.loop.pipeline.capture.open_range(start, stop), self._task
        advance()
        transitions["action"] = np.clip(transitions["action"], task.low, task.high)
        transitions["action"] += getattr(task.action_space, "start", 0)
        return transitions

    def copy_agent(self) -> StreamingAgent:
        """Return a standalone agent with the run's current state and hyperparameters, and no frozen parts."""
        spec, learner, task = self._run.spec, self._run.learner, self._task
        # Some defaults depend on the environment's id, which a standalone agent does not know, so all are explicit.
        settings = {name: value for name, value in learner.design if not spec.get_unsupported_reason(name)}
        if not any(settings.get(f"{role}_network") in BUILT_IN_NETWORKS for role in ("actor", "critic")):
            del settings["hidden"], settings["normalization"]
        settings |= spec.model_dump(include=set(AgentSpec.model_fields), exclude_defaults=True)
        used = [get_catalog().optimizers[str(learner.hyperparameters.optimizer)], *list_fixed_definitions(spec)]
        names = {*FixedHyperparameters.model_fields, *(p.name for info in used for p in info.parameters)}
        settings = {name: value for name, value in settings.items() if name not in learner.settable}
        settings |= learner.hyperparameters.model_dump(include=names.intersection(learner.settable))
        settings["plugin_signals"] = spec.plugin_signals or ()
        classes = {cls.algorithm: cls for cls in reversed(StreamingAgent.__subclasses__())}
        agent = classes.get(spec.agent, StreamingAgent)(
            task.observation_space, task.action_space, task.time_limit, **settings
        )
        agent._agent.load_state(self._components.agent.get_state())
        agent._memory.load_state(self._components.memory.get_state())
        return agent

    def copy_layers(self, *, traces: bool = False) -> LayerArrays:
        """Return each layer's weights and biases, or with `traces`, their eligibility traces."""
        layers: dict[tuple[str, str], list[Doubles]] = {}
        agent = self._components.agent
        networks = {name: learner.network for name, learner in agent.get_learners().items()}
        # An agent may also update a network itself, without a learner.
        networks |= {name: field for name, field in vars(agent).items() if isinstance(field, Network)}
        for name, network in networks.items():
            for parameter, view in network.get_parameter_views(network.trace if traces else network.weights).items():
                layer = parameter.rpartition(".")[0] or parameter
                layers.setdefault((name, layer), []).append(view.astype(float).ravel())
        return {key: np.concatenate(parts) for key, parts in layers.items()}
