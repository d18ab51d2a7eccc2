"""Streaming deep reinforcement learning on a compiled engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamx_core.agents.algorithms.action_values import ActionValueAgent
    from streamx_core.agents.algorithms.actor_critic import ActorCriticAgent
    from streamx_core.agents.algorithms.stream_ac import StreamACAgent
    from streamx_core.agents.algorithms.stream_q import StreamQAgent
    from streamx_core.agents.base import Agent
    from streamx_core.agents.learner import MAX_OUTPUT, Actor, Critic
    from streamx_core.agents.registry import register_agent
    from streamx_core.agents.standalone import (
        AVG,
        QRC,
        StreamAC,
        StreamingAgent,
        StreamQ,
        StreamRAC,
        StreamSARSA,
        StreamTD,
    )
    from streamx_core.agents.state_commands import register_command
    from streamx_core.agents.state_keys import select_weights
    from streamx_core.attachment.notebook import show_run
    from streamx_core.attachment.session import AttachedRun, attach_run
    from streamx_core.compiled.struct import Floats
    from streamx_core.config.regimes import Regime
    from streamx_core.config.run_spec import RunSpec, load_scenario
    from streamx_core.definitions.declarations import Hyperparameter, Signal, State
    from streamx_core.detection.base import Detector, register_detector
    from streamx_core.diagnostics.signal_source import SignalSource, register_signal
    from streamx_core.envs.registration import register_env
    from streamx_core.errors import InputError, NetworkFailed, NotRestorable, PluginFailed, RunFailed
    from streamx_core.experiments.diagnosis.table import diagnose_run
    from streamx_core.learning.optimizers.base import Optimizer, register_optimizer
    from streamx_core.learning.targets import argmax, compute_td_error
    from streamx_core.learning.task_spec import TaskSpec
    from streamx_core.networks.builder import NetworkBuilder, NetworkSpec, register_network
    from streamx_core.protocol.block import Block
    from streamx_core.protocol.run_info import Picture, Stroke
    from streamx_core.runtime.run import Run
    from streamx_core.store.run_record import RunRecord, load_run

__all__ = [
    "AVG",
    "MAX_OUTPUT",
    "QRC",
    "ActionValueAgent",
    "Actor",
    "ActorCriticAgent",
    "Agent",
    "AttachedRun",
    "Block",
    "Critic",
    "Detector",
    "Floats",
    "Hyperparameter",
    "InputError",
    "NetworkBuilder",
    "NetworkFailed",
    "NetworkSpec",
    "NotRestorable",
    "Optimizer",
    "Picture",
    "PluginFailed",
    "Regime",
    "Run",
    "RunFailed",
    "RunRecord",
    "RunSpec",
    "Signal",
    "SignalSource",
    "State",
    "StreamAC",
    "StreamACAgent",
    "StreamQ",
    "StreamQAgent",
    "StreamRAC",
    "StreamSARSA",
    "StreamTD",
    "StreamingAgent",
    "Stroke",
    "TaskSpec",
    "argmax",
    "attach_run",
    "compute_td_error",
    "diagnose_run",
    "load_run",
    "load_scenario",
    "register_agent",
    "register_command",
    "register_detector",
    "register_env",
    "register_network",
    "register_optimizer",
    "register_signal",
    "select_weights",
    "show_run",
]

# Loaded on first use, so that the command line and the front end start without Numba and Gymnasium.
_EXPORT_MODULES = {
    "AVG": "agents.standalone",
    "ActionValueAgent": "agents.algorithms.action_values",
    "Actor": "agents.learner",
    "ActorCriticAgent": "agents.algorithms.actor_critic",
    "Agent": "agents.base",
    "AttachedRun": "attachment.session",
    "Block": "protocol.block",
    "Critic": "agents.learner",
    "Detector": "detection.base",
    "Floats": "compiled.struct",
    "Hyperparameter": "definitions.declarations",
    "InputError": "errors",
    "MAX_OUTPUT": "agents.learner",
    "NetworkBuilder": "networks.builder",
    "NetworkFailed": "errors",
    "NetworkSpec": "networks.builder",
    "NotRestorable": "errors",
    "Optimizer": "learning.optimizers.base",
    "Picture": "protocol.run_info",
    "PluginFailed": "errors",
    "QRC": "agents.standalone",
    "Regime": "config.regimes",
    "Run": "runtime.run",
    "RunFailed": "errors",
    "RunRecord": "store.run_record",
    "RunSpec": "config.run_spec",
    "Signal": "definitions.declarations",
    "SignalSource": "diagnostics.signal_source",
    "State": "definitions.declarations",
    "StreamAC": "agents.standalone",
    "StreamACAgent": "agents.algorithms.stream_ac",
    "StreamQ": "agents.standalone",
    "StreamQAgent": "agents.algorithms.stream_q",
    "StreamRAC": "agents.standalone",
    "StreamSARSA": "agents.standalone",
    "StreamTD": "agents.standalone",
    "StreamingAgent": "agents.standalone",
    "Stroke": "protocol.run_info",
    "TaskSpec": "learning.task_spec",
    "argmax": "learning.targets",
    "compute_td_error": "learning.targets",
    "attach_run": "attachment.session",
    "diagnose_run": "experiments.diagnosis.table",
    "load_run": "store.run_record",
    "load_scenario": "config.run_spec",
    "register_agent": "agents.registry",
    "register_command": "agents.state_commands",
    "register_detector": "detection.base",
    "register_env": "envs.registration",
    "register_network": "networks.builder",
    "register_optimizer": "learning.optimizers.base",
    "register_signal": "diagnostics.signal_source",
    "select_weights": "agents.state_keys",
    "show_run": "attachment.notebook",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
