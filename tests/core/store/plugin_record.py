"""Checks `load_run` on runs of plugin definitions, in the directory `sys.argv[1]`.

It runs in a process of its own, so that its definitions stay out of the tests' registry.
"""

import sys
from pathlib import Path

import numpy as np
import pytest

import examples.jump_obgd  # noqa: F401
from streamx_core import Agent, InputError, RunSpec, StreamingAgent, load_run, register_agent
from streamx_core.agents.learner import Critic
from streamx_core.networks.builder import NetworkSpec
from streamx_core.protocol.inspection import InspectionQuery
from streamx_core.store.folder import RunFolder
from streamx_core.store.inspection import inspect_run
from streamx_core.store.recording import Recording
from tests.core.agents.standalone_loop import assert_same_state


@register_agent("always-left")
class AlwaysLeft(Agent):
    """Learns the values of a policy that inspection cannot derive."""

    def build_networks(self, task, builder):
        self.critic = Critic(*builder.build_networks(critic=NetworkSpec(self.get_state_shape(task), output_count=1)))

    def select_action(self) -> None:
        self.action[0] = 0

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        critic, v = self.critic, self.critic.network
        v.forward_next(self.next_features)
        self.signals.td_error = delta = reward + discount * v.next_outputs[0] - v.outputs[0]
        critic.accumulate_value_trace(0, self.gamma * self.lam)
        critic.update_weights_and_measure_xi(delta, discount, 0)


def record_run(name, **scenario):
    directory = Path(sys.argv[1], name)
    with Recording.create(RunFolder(directory), RunSpec(steps=600, **scenario)) as recording:
        block = recording.run.advance(600)
        recording.write(block)
        recording.publish()
    return load_run(directory), block


def check_optimizer_and_formula():
    schedule = [{"at": 100, "command": "set", "actor_jump_factor": 0.1}, {"at": 200, "command": "scale_head"}]
    signals = {"smooth": "ema(abs(td_error), 10)"}
    record, block = record_run("jump", optimizer="jump-obgd", grain=64, signals=signals, schedule=schedule)
    for name in ("smooth", "critic_error_ratio"):
        np.testing.assert_array_equal(record.read_signals(300, 400)[name], block[name][300:400])
    step = next(step for step in range(300, 590) if np.isnan(block["episode_return"][step - 1 : step + 1]).all())
    agent, transitions = record.load_agent(step), record.read_transitions(step, step + 2)
    assert agent.spec.actor_jump_factor == 0.1
    result = agent.learn(agent.act(), 1.0, transitions.filter(like="observation_").iloc[1], False, False)
    assert result["critic_error_ratio"] == pytest.approx(block["critic_error_ratio"][step])
    assert_same_state(agent.state_dict(), record.load_agent(step + 1).state_dict())


def check_agent_with_unknown_policy():
    record, _ = record_run("left", agent="always-left")
    assert type(record.load_agent()) is StreamingAgent
    with pytest.raises(InputError, match="the policy of AlwaysLeft cannot be computed"):
        record.load_agent().compute_policy(np.zeros((1, 4)))
    result = inspect_run(record, InspectionQuery())
    assert [item.quantity for item in result.current.maps] == ["value"]
    assert "There is no policy map" in result.notes[0]


def check_auxiliary_network():
    record, _ = record_run("qrc", agent="qrc")
    result = inspect_run(record, InspectionQuery(step=300))
    assert [item.quantity for item in result.current.maps] == ["value", "probability"]
    assert {layer.network for layer in result.current.layers if layer.update_l2} == {"critic", "auxiliary"}


check_optimizer_and_formula()
check_agent_with_unknown_policy()
check_auxiliary_network()
