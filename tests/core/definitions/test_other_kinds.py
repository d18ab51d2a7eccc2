"""Plugin agents, detectors and signals, and the contract of every kind of definition."""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest

import streamx_core
from streamx_core import InputError, Run, StreamingAgent
from streamx_core.config.catalog import BUILT_IN_CATALOG, get_catalog
from streamx_core.contract import check_definition
from streamx_core.definitions.registry import DEFINITIONS
from tests.assertions import assert_same_steps
from tests.core.agents.standalone_loop import train_standalone

# ReDo's default threshold is rarely met under LayerNorm, so its other field has nothing to act on.
SCENARIOS = {"recycle_units": {"normalization": "none", "init": "dense"}}
BUILT_INS = [(kind, info.name) for kind, info in BUILT_IN_CATALOG.iter_entries() if kind != "agent" or info.parameters]


def assert_meets_contract(kind, name):
    results = list(check_definition(kind, name, SCENARIOS.get(name)))
    assert len(results) >= 4
    assert [result for result in results if result.failure] == []


@pytest.mark.parametrize(("kind", "name"), BUILT_INS)
def test_built_in_definition_meets_the_contract(kind, name):
    assert_meets_contract(kind, name)


@pytest.mark.slow
def test_plugin_definitions_meet_the_contract(load_plugin):
    load_plugin("valid_plugin.py")
    entries = list(get_catalog().select_plugins().iter_entries())
    assert len(entries) == 7
    for kind, info in entries:
        assert_meets_contract(kind, info.name)


@pytest.mark.parametrize("name", ["optimizer intentional", "optimizer adaptive-q", "agent qrc"])
def test_newer_method_imports_only_public_names(name):
    tree = ast.parse(Path(inspect.getfile(DEFINITIONS[name][0])).read_text(encoding="utf-8"))
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module.startswith("streamx")]
    names = {alias.name for node in imports for alias in node.names}
    assert names
    assert names <= set(streamx_core.__all__)


def test_signals_are_recorded_for_the_agents_that_they_suit(load_plugin):
    load_plugin("valid_plugin.py")
    run = Run({"streak_threshold": 0.1})
    block, length, lengths = run.advance(500), 0, []
    for error in block["td_error"]:
        lengths.append(length := (length + 1) * (error > 0.1))
    assert block["streak"].tolist() == lengths
    np.testing.assert_allclose(block["trace_ratio"], block["actor_trace_l1"] / block["critic_trace_l1"], rtol=1e-6)
    assert run.scenario().plugin_signals == ("trace_ratio", "streak")
    assert Run({"agent": "stream-q"}).spec.plugin_signals == ("streak",)
    assert "streak" not in Run({"plugin_signals": []}).advance(1)


def test_detector_drives_events_triggers_and_regime_memory(load_plugin):
    load_plugin("valid_plugin.py")
    schedule = [
        {"command": "cycle_regimes", "at": 1_000, "regimes": ["big_rewards", "base"], "every": 1_000, "switches": 2},
        {"command": "save", "name": "detected", "after": "detection"},
    ]
    run = Run({"detector": "reward-jump", "memory": "detected", "schedule": schedule, "plugin_signals": []})
    run.advance(1_001)
    critic = run.state_dict()["critic.2.weight"]
    block = run.advance(1_000)
    detections = [(event.step, event.command.kind) for event in run.events if event.command.command == "detection"]
    assert detections == [(1_001, "new"), (2_001, "known")]
    assert run.learner.saved == {"detected": 1_001}
    assert set(block["believed_regime"]) == {1}
    assert run.learner.memory.believed == 0
    np.testing.assert_array_equal(run.state_dict()["critic.2.weight"], critic)


@pytest.mark.slow
def test_agent_meets_the_contract_and_its_state_belongs_to_its_part(load_plugin):
    load_plugin("agent_plugin.py")
    assert_meets_contract("agent", "centered-ac")
    run, key = Run({"agent": "centered-ac", "centering_rate": 0.01}), "reward_stats.agent.mean_reward"
    block = run.advance(300)
    assert (run.learner.hyperparameters.lam, run.learner.design.hidden) == (0.7, (32, 32))
    mean = run.state_dict()[key]
    assert block["centered_reward"][-1] == pytest.approx(block["scaled_reward"][-1] - mean, abs=1e-6)
    run.apply({"command": "freeze", "parts": ["reward_stats"]})
    run.advance(10)
    assert run.state_dict()[key] == mean != 0
    run.apply({"command": "reset", "parts": ["reward_stats"]})
    assert run.state_dict()[key] == 0
    with pytest.raises(InputError, match='hyperparameter of the agent "centered-ac"'):
        Run({"centering_rate": 0.01})
    settings = {"agent": "centered-ac", "centering_rate": 0.01}
    signals = train_standalone("CartPole-v1", 300, 0, StreamingAgent, **settings)
    np.testing.assert_array_equal(signals["td_error"], block["td_error"])


@pytest.mark.slow
def test_interpreted_agent_runs_in_python_and_agrees_with_the_compiled_one(load_plugin, monkeypatch):
    cls = load_plugin("agent_plugin.py")["CenteredAC"]
    expected = Run({"agent": "centered-ac"}).advance(40)
    monkeypatch.setenv("STREAMX_INTERPRET", "1")
    rewards, update = [], cls.update
    monkeypatch.setattr(cls, "update", lambda self, *step: rewards.append(step[0]) or update(self, *step))
    run = Run({"agent": "centered-ac"})
    block = run.advance(40)
    np.testing.assert_allclose(rewards, block["scaled_reward"], rtol=1e-6)
    np.testing.assert_allclose(block["td_error"], expected["td_error"], atol=1e-4)
    assert_same_steps(run.fork().advance(20), run.advance(20))


@pytest.mark.slow
def test_evaluation_uses_an_agents_current_hyperparameters(load_source):
    load_source("""
        @register_agent("pusher")
        class Pusher(StreamQAgent):
            direction: int = Hyperparameter(0)
            def select_action(self):
                self.action[0] = self.direction * (self.position.step % 2)
    """)
    run, expected = Run({"agent": "pusher"}), Run({"agent": "pusher", "direction": 1}).evaluate()
    assert run.evaluate() != expected
    run.apply({"command": "set", "direction": 1})
    assert run.evaluate() == expected


@pytest.mark.slow
def test_undeclared_state_of_an_agent_is_an_error(load_source):
    load_source("""
        @register_agent("mine")
        class Mine(StreamACAgent):
            def update(self, reward, discount, terminated):
                self.total = reward
    """)
    with pytest.raises(InputError, match=r"plugin.py, line 7, in Mine.update: self.total is not declared"):
        Run({"agent": "mine"}).advance(1)
