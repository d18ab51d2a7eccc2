"""Regime memory and change detection, in real runs."""

import copy
import random
import tomllib

import gymnasium
import numpy as np
import pytest

from streamx_core import InputError, Run, RunSpec, StreamAC
from streamx_core.config.events import Detection
from streamx_core.config.run_spec import format_scenario_toml
from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_steps
from tests.core.agents.standalone_loop import assert_same_state

RAC = {"env": "Pendulum-v1", "agent": "stream-rac", "hidden": (32, 32)}
parametrize_two_agents = pytest.mark.parametrize(
    "scenario", [{}, pytest.param(RAC, marks=pytest.mark.slow)], ids=["Stream AC", "Stream RAC"]
)


def make_switch_schedule(*switches):
    """Return a schedule from `switches`, which alternate between a step and a regime name."""
    return [
        {"at": at, "command": "switch_regime", "regime": name} for at, name in zip(*[iter(switches)] * 2, strict=True)
    ]


def get_detections(run):
    return [event.command for event in run.events if isinstance(event.command, Detection)]


def get_weights(run, part="actor"):
    return {name: array for name, array in run.state_dict().items() if name.startswith(f"{part}.")}


def compute_l1_distance(left, right):
    return sum(np.abs(left[name] - right[name]).sum() for name in left)


def advance_to_detection(run):
    while (block := run.advance(1))["change_evidence"][0] < 1:
        assert run.step < 50_000
    return block


@parametrize_two_agents
@pytest.mark.parametrize("regime", ["inverted", "weak", "sensor_offset", "noisy", "big_rewards"])
def test_regime_is_detected_and_then_recognized(scenario, regime):
    run = Run(
        scenario
        | {"memory": "detected", "schedule": make_switch_schedule(10_050, regime, 20_123, "base", 23_077, regime)}
    )
    believed = run.advance(26_000)["believed_regime"]
    assert [(detection.kind, detection.regime, detection.opened_in) for detection in get_detections(run)] == [
        ("new", 1, regime),
        ("known", 0, "base"),
        ("known", 1, regime),
    ]
    steps = [event.step for event in run.events if isinstance(event.command, Detection)]
    assert (np.flatnonzero(np.diff(believed)) + 1).tolist() == steps
    assert [detection.delay for detection in get_detections(run)] == np.subtract(
        steps, [10_050, 20_123, 23_077]
    ).tolist()
    score = run.learner.memory.score
    assert (score.changes, score.found, score.false_alarms) == (3, 3, 0)
    assert score.mean_delay == pytest.approx(np.mean([detection.delay for detection in get_detections(run)]))


def test_memory_keeps_most_of_the_return_that_a_plain_agent_loses():
    def compute_return_loss(memory, seed):
        run = Run(
            {"memory": memory, "seed": seed, "schedule": make_switch_schedule(60_100, "inverted", 100_037, "base")}
        )
        returns = run.advance(105_037)["episode_return"]
        return np.nanmean(returns[55_100:60_100]) - np.nanmean(returns[100_037:])

    plain, detected = (
        np.mean([compute_return_loss(memory, seed) for seed in range(6)]) for memory in ("none", "detected")
    )
    assert plain > 150
    assert detected < plain / 3


@parametrize_two_agents
def test_memory_has_no_effect_without_a_shift(scenario):
    run = Run(scenario | {"memory": "detected"})
    np.testing.assert_array_equal(run.advance(150_000)["td_error"], Run(scenario).advance(150_000)["td_error"])
    assert get_detections(run) == []


def test_detection_alone_changes_nothing():
    schedule = make_switch_schedule(5_000, "inverted", 9_000, "base")
    run = Run({"detect_changes": True, "schedule": schedule})
    block = run.advance(12_000)
    np.testing.assert_array_equal(block["td_error"], Run({"schedule": schedule}).advance(12_000)["td_error"])
    assert block["believed_regime"][[4_999, 8_999, -1]].tolist() == [0, 1, 0]
    assert block["surprise"][5_000:5_020].mean() > 5 * block["surprise"][4_000:5_000].mean()
    assert (block["change_evidence"] == 1).sum() == 2


def test_detector_does_not_see_switch_commands():
    same = {"regimes": {"same": {}}, "schedule": make_switch_schedule(5_000, "same"), "memory": "detected"}
    run = Run(same)
    block = run.advance(9_000)
    np.testing.assert_array_equal(block["surprise"], Run({"memory": "detected"}).advance(9_000)["surprise"])
    assert (run.learner.memory.score.changes, run.learner.memory.score.found) == (1, 0)


def test_steps_before_a_detection_do_not_enter_the_old_regimes_snapshot():
    run, before = Run({"memory": "detected", "schedule": make_switch_schedule(9_010, "inverted", 14_000, "base")}), []
    run.advance(6_000)
    while run.step <= 9_010:
        before.append(get_weights(run))
        run.advance(1)
    run.advance(14_000 - run.step)
    advance_to_detection(run)
    assert min(compute_l1_distance(get_weights(run), earlier) for earlier in before) == 0
    assert not any(array.any() for array in get_weights(run, "actor_trace").values())


def test_only_the_chosen_parts_are_kept_for_each_regime():
    run = Run({"memory": "oracle", "memory_parts": ["actor", "obs_stats"]})
    run.advance(503)
    left = run.state_dict()
    run.apply({"command": "switch_regime", "regime": "inverted"})
    run.advance(503)
    away = run.state_dict()
    run.apply({"command": "switch_regime", "regime": "base"})
    for name, array in run.state_dict().items():
        if not name.startswith("actor_trace"):
            expected = left if name.startswith(("actor.", "obs_stats")) else away
            np.testing.assert_array_equal(array, expected[name], err_msg=name)


@pytest.mark.parametrize("memory", ["oracle", "detected"])
def test_full_memory_evicts_the_least_recently_used_regime(memory):
    schedule = make_switch_schedule(
        4_000, "inverted", 8_000, "base", 12_000, "big_rewards", 16_000, "base", 20_000, "inverted"
    )
    run = Run({"memory": memory, "memory_capacity": 2, "schedule": schedule})
    run.advance(19_999)
    assert run.learner.memory.regimes == [0, 2 if memory == "detected" else list(run.regimes).index("big_rewards")]
    run.advance(8_000)
    assert run.learner.memory.regimes == [0, 3 if memory == "detected" else 1]


def test_transient_change_is_merged_without_affecting_learning():
    schedule = make_switch_schedule(8_000, "negated_rewards", 8_045, "base")
    run = Run({"memory": "detected", "schedule": schedule})
    block = run.advance(12_000)
    assert [(detection.kind, detection.regime) for detection in get_detections(run)] == [("new", 1), ("merged", 0)]
    assert run.learner.memory.regimes == [0]
    np.testing.assert_array_equal(block["td_error"], Run({"schedule": schedule}).advance(12_000)["td_error"])


def test_any_command_can_follow_a_detection():
    reset = {"command": "reset", "parts": ["critic_trace"], "after": "detection", "delay": 3, "repeat": True}
    pause = {"command": "pause", "after": "detection"}
    run = Run(
        {"detect_changes": True, "schedule": [reset, pause, *make_switch_schedule(5_000, "inverted", 9_000, "base")]}
    )
    run.advance(12_000)
    steps = {
        kind: [e.step for e in run.events if e.command.command == kind] for kind in ("detection", "reset", "pause")
    }
    assert steps["reset"] == [step + 3 for step in steps["detection"]]
    assert (len(steps["reset"]), steps["pause"]) == (2, steps["detection"][:1])


def test_evaluation_uses_regime_memory():
    for memory in ("oracle", "detected"):
        run = Run({"memory": memory, "schedule": make_switch_schedule(60_000, "inverted")})
        run.advance(100_000)
        clone = run.fork()
        assert run.evaluate("base").mean > 200
        assert_same_steps(run.advance(100), clone.advance(100))
    run = Run({"schedule": make_switch_schedule(60_000, "inverted")})
    run.advance(100_000)
    assert run.evaluate("base").mean < 50


@pytest.mark.parametrize("seed", range(3))
@parametrize_two_agents
def test_memory_is_reproduced_by_forks_and_scenarios(scenario, seed):
    rng = random.Random(seed)
    switches = [(2_500 * n + rng.randrange(500), name) for n, name in enumerate(["inverted", "noisy", "base"] * 2, 1)]
    spec = RunSpec(
        **scenario,
        memory="detected",
        seed=seed,
        schedule=make_switch_schedule(*sum(switches, ())),
        probe_interval=1_000,
    )
    reference, run = Run(spec), Run(spec)
    expected = reference.advance(17_000)
    while run.step < 17_000:
        start, block = run.step, run.advance(min(rng.choice([1, 7, 300, 1_100]), 17_000 - run.step))
        assert_same_steps(block, {name: column[start : run.step] for name, column in expected.items()})
        run = run.fork()
    assert len(get_detections(run)) >= 5
    assert run.snapshot().record == reference.snapshot().record
    assert_same_steps(Run(tomllib.loads(format_scenario_toml(run.scenario()))).advance(17_000), expected)


def test_memory_is_restored_from_checkpoints(tmp_path):
    run_directory, spec = (
        RunFolder(tmp_path / "run"),
        RunSpec(memory="detected", schedule=make_switch_schedule(3_000, "inverted", 6_000, "base")),
    )
    with Recording.create(run_directory, spec) as recording:
        recording.write(recording.run.advance(5_500))
    with Recording.resume(run_directory) as recording:
        recording.write(recording.run.advance(1_500))
    assert_same_steps(Telemetry(run_directory).read(0, 7_000), Run(spec).advance(7_000))
    assert [event.command.kind for event in run_directory.read_events() if isinstance(event.command, Detection)] == [
        "new",
        "known",
    ]


@pytest.mark.slow
def test_standalone_agent_detects_regimes_like_a_run():
    env = gymnasium.make("CartPole-v1")
    agent = StreamAC(env.observation_space, env.action_space, 500, memory="detected")
    agent.begin(env.reset(seed=0)[0])
    believed = []
    for step in range(7_000):
        if step == 5_000:
            agent = copy.deepcopy(agent)
        action = agent.act()
        observation, reward, terminated, truncated, _ = env.step(1 - action if 3_000 <= step < 6_000 else action)
        believed.append(agent.learn(action, reward, observation, terminated, truncated)["believed_regime"])
        if terminated or truncated:
            agent.begin(env.reset()[0])
    run = Run({"memory": "detected", "schedule": make_switch_schedule(3_000, "inverted", 6_000, "base")})
    assert believed == run.advance(7_000)["believed_regime"].tolist()
    assert believed[5_999] == 1 != believed[-1]
    with pytest.raises(InputError, match='enter_regime requires memory="oracle"'):
        agent.enter_regime(1)


@pytest.mark.slow
def test_standalone_oracle_switches_on_enter_regime():
    env = gymnasium.make("CartPole-v1")
    agent = StreamAC(env.observation_space, env.action_space, 500, memory="oracle", memory_parts=["critic"])
    first = get_weights(agent, "critic")
    agent.enter_regime(5)
    agent.begin(env.reset(seed=0)[0])
    assert agent.learn(0, 1.0, env.step(0)[0], False, False)["believed_regime"] == 5
    assert compute_l1_distance(get_weights(agent, "critic"), first) > 0
    agent.enter_regime(0)
    assert_same_state(get_weights(agent, "critic"), first)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"memory": "detect"}, "memory: .*detected"),
        ({"memory_parts": ["actor"]}, "memory_parts: Regime memory is off"),
        ({"memory": "oracle", "memory_parts": ["weights"]}, r"memory_parts\[0\]: .*actor"),
        ({"memory": "oracle", "agent": "stream-q", "memory_parts": ["actor"]}, "memory_parts: Stream Q has no actor"),
        ({"memory": "oracle", "memory_capacity": 33}, "memory_capacity: .*32"),
        (
            {"memory": "oracle", "memory_capacity": 32, "hidden": [2048] * 2, "optimizer": "adam"},
            "memory_capacity: 32 states of this agent exceed the limit of 2 GiB",
        ),
        ({"schedule": [{"command": "pause", "after": "detection"}]}, "after: change detection is off in this run"),
        ({"schedule": [{"command": "detection"}]}, 'has no command "detection"'),
    ],
)
def test_invalid_settings_are_rejected(scenario, message):
    with pytest.raises(InputError, match=message):
        Run(scenario)


def test_learning_accumulates_over_short_regime_visits():
    cycle = {"command": "cycle_regimes", "at": 6_000, "regimes": ["inverted", "base"], "every": 900}
    run = Run({"memory": "detected", "schedule": [cycle, *make_switch_schedule(3_000, "inverted", 5_100, "base")]})
    counts = run.advance(60_000)["obs_count"]
    assert run.learner.memory.regimes == [0, 1]
    assert counts[-2_000:].min() > 0.7 * 30_000


def test_transient_change_evicts_nothing_from_a_full_memory():
    schedule = make_switch_schedule(3_000, "inverted", 6_000, "base", 9_000, "negated_rewards", 9_045, "base")
    run = Run({"memory": "detected", "memory_capacity": 2, "schedule": schedule})
    run.advance(12_000)
    assert (get_detections(run)[-1].kind, run.learner.memory.regimes) == ("merged", [0, 1])


def test_a_reset_just_before_a_switch_is_remembered():
    reset = {"at": 9_990, "command": "reset", "parts": ["obs_stats"]}
    run = Run({"memory": "detected", "schedule": [reset, *make_switch_schedule(10_000, "inverted", 14_000, "base")]})
    assert run.advance(14_100)["obs_count"][-1] < 200


def test_a_run_can_start_in_another_regime():
    run = Run({"memory": "detected", "schedule": make_switch_schedule(0, "inverted", 3_000, "base", 6_000, "inverted")})
    run.advance(7_000)
    assert [detection.opened_in for detection in get_detections(run)] == ["base", "inverted"]
    assert run.learner.memory.score.changes == 2
    oracle_run = Run({"memory": "oracle", "schedule": make_switch_schedule(0, "inverted", 3_000, "base")})
    assert oracle_run.advance(3_001)["obs_count"][-1] > 3_000
