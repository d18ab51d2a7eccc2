import json
import shutil

import pandas as pd
import pytest

from tests.assertions import assert_same_buckets, assert_same_steps, run_reference
from tests.backend.command_line import run_streamx
from tests.backend.viewer import Viewer

INVERT = {"command": "switch_regime", "regime": "inverted"}
RESET = {"command": "reset", "parts": ["critic"]}


def run_to_completion(server, **scenario):
    return server.wait_for_run(server.start_run(**scenario), "finished")["id"]


def export_when_finished(server, run):
    server.wait_for_run(run["id"], "finished")
    return server.export_table(run["id"])


def get_rejection(server, run_id, status=422, endpoint="forks", **body):
    before = set(server.data.iterdir())
    response = server.http.post(f"/api/runs/{run_id}/{endpoint}", json=body)
    assert response.status_code == status, response.text
    assert set(server.data.iterdir()) == before
    return response.json()["detail"]


def find_mid_episode_step(table, step):
    while table["episode"][step - 2] != table["episode"][step]:
        step += 1
    return step


@pytest.mark.parametrize(
    ("env", "regime", "steps"), [("CartPole-v1", "inverted", 100_000), ("Hopper-v5", "heavy", 2_000)]
)
def test_a_fork_without_commands_equals_its_parent_and_outlives_it(server, env, regime, steps):
    pause = steps // 2
    schedule = [{"at": 500, "command": "switch_regime", "regime": regime}, {"at": 700 + pause, "command": "pause"}]
    parent = server.start_run(env=env, steps=steps + 1_000, schedule=schedule)
    server.wait_for_run(parent, "paused")
    server.send_command(parent, **RESET)
    server.send_command(parent, "set", critic_kappa=4, steps=100)
    server.send_command(parent, "resume")
    expected = export_when_finished(server, {"id": parent})

    step = find_mid_episode_step(expected, 600)
    fork = server.fork_run(parent, step=step, steps=len(expected) - step)
    assert fork["origin"] == {"parent": parent, "step": step, "intervention": []}
    server.http.delete(f"/api/runs/{parent}")
    assert_same_steps(export_when_finished(server, fork), expected)
    with Viewer(server, fork["id"]) as viewer:
        width = viewer.request_view()["width"]
    assert_same_buckets(viewer.get_buckets("td_error"), expected["td_error"].to_numpy(), width)


def test_what_if_branches_share_the_history_of_a_running_parent_and_then_differ(server):
    parent = server.start_run(pace=20_000, steps=10**9)
    server.wait_for_run(parent, step=1_000)
    pair = server.post(f"/api/runs/{parent}/what-if", commands=[INVERT], steps=5_000, name="flip")
    control, treated = pair["control"], pair["treated"]
    step = control["origin"]["step"]
    assert treated["origin"] == {"parent": parent, "step": step, "intervention": ["switch to inverted"]}
    assert [(run["name"], run["pace"]) for run in (control, treated)] == [("flip (control)", 20_000), ("flip", 20_000)]

    assert_same_steps(export_when_finished(server, control), run_reference({}, step + 5_000))
    assert_same_steps(export_when_finished(server, treated), run_reference({}, step + 5_000, [(step, INVERT)]))
    stopped = server.send_command(parent, "stop")["step"]
    assert_same_steps(server.export_table(parent), run_reference({}, stopped))


def test_a_what_if_defaults_to_a_short_budget_and_a_fork_to_its_parents(server):
    parent = server.start_run(steps=120_000, schedule=[{"at": 100, "command": "pause"}])
    server.wait_for_run(parent, "paused")
    pair = server.post(f"/api/runs/{parent}/what-if", commands=[INVERT])
    assert [run["steps"] for run in (*pair.values(), server.fork_run(parent))] == [50_100, 50_100, 120_000]


def test_a_fork_of_a_paused_run_runs_and_has_its_own_controls(server):
    schedule = [
        {"at": 100, "command": "pause"},
        {"at": 200, "command": "stop"},
        {"at": 300, **INVERT},
        {"after": "switch_regime", "repeat": True, "command": "pause"},
    ]
    parent = server.start_run(steps=400, schedule=schedule)
    server.wait_for_run(parent, "paused")
    fork = server.fork_run(parent)
    assert (fork["origin"]["step"], fork["steps"]) == (100, 50_100)
    assert_same_steps(export_when_finished(server, fork), run_reference({}, 50_100, [(300, INVERT)]))
    assert (server.get_run(parent)["status"], server.get_run(parent)["step"]) == ("paused", 100)


def test_an_intervention_is_not_mistaken_for_a_retry_of_the_parents_command(server):
    parent = run_to_completion(server, steps=1_000, schedule=[{"at": 10, "id": "it", **RESET}])
    commands = [{"id": "it", "at": 600, **INVERT}, {"after": "it", "delay": 3, **RESET}]
    fork = server.fork_run(parent, step=500, steps=500, commands=commands)
    assert_same_steps(
        export_when_finished(server, fork), run_reference({}, 1_000, [(10, RESET), (600, INVERT), (603, RESET)])
    )


def test_a_fork_can_use_a_regime_that_its_parent_defined_later(server):
    define = {"command": "define_regime", "regime": "mine", "definition": {"reward": {"scale": 7}}, "at": 900}
    parent = run_to_completion(server, steps=1_000, schedule=[define])
    fork = server.fork_run(parent, step=500, steps=500, commands=[{"command": "switch_regime", "regime": "mine"}])
    assert export_when_finished(server, fork)["reward"].tolist() == [1] * 500 + [7] * 500


def test_a_comparison_shows_lineage_and_differences(server):
    parent, unrelated = (
        run_to_completion(server, steps=1_000, schedule=[{"at": 5, **RESET}]),
        run_to_completion(server, steps=9, seed=1),
    )
    child = server.fork_run(parent, step=400, steps=600, commands=[INVERT])
    server.wait_for_run(child["id"], "finished")
    grandchild = server.fork_run(child["id"], step=300, steps=700, follow_parent=False)
    assert_same_steps(export_when_finished(server, grandchild), server.export_table(parent))

    comparison = server.http.get("/api/comparison", params={"run": [parent, child["id"], grandchild["id"]]}).json()
    assert comparison["ancestors"] == [[], [child["origin"]], [grandchild["origin"], child["origin"]]]
    assert comparison["fields"] == {}
    events = [[(event["step"], event["summary"]) for event in run_events] for run_events in comparison["events"]]
    assert events == [[], [(400, "switch to inverted")], []]
    assert server.http.get("/api/comparison", params={"run": [parent, unrelated]}).json()["fields"] == {
        "seed": ["0", "1"],
        "steps": ["1000", "9"],
        "schedule": ["reset critic at 5", "only the shared commands"],
    }
    for runs, status in (([], 422), ([parent] * 9, 422), ([parent, "../x"], 404)):
        assert server.http.get("/api/comparison", params={"run": runs}).status_code == status


@pytest.mark.parametrize(
    ("endpoint", "body", "message"),
    [
        ("forks", {"step": 101}, "step: the run has only reached step 100"),
        ("forks", {"stpe": 1}, 'Did you mean "step"'),
        ("forks", {"pace": 0}, "pace: should be greater than or equal to 0.01, not 0"),
        ("forks", {"step": 50, "commands": [RESET, {**INVERT, "at": 49}]}, "commands[1]: at: step 49 has passed"),
        ("what-if", {}, "at least one command"),
        ("what-if", {"commands": [{**INVERT, "regime": "invrted"}]}, 'Did you mean "inverted"'),
    ],
)
def test_a_bad_fork_is_rejected_and_leaves_nothing(server, idle_run, endpoint, body, message):
    assert message in get_rejection(server, idle_run, endpoint=endpoint, **body)


def test_a_what_if_needs_capacity_for_both_forks(start_server):
    server = start_server("--max-runs", 2, command="serve")
    (demo,) = (run["id"] for run in server.list_runs())
    assert "--max-runs" in get_rejection(server, demo, 429, "what-if", commands=[INVERT])
    assert server.fork_run(demo)["status"] == "running"


def test_an_environment_that_cannot_be_restored_is_never_forked(server):
    parent = run_to_completion(server, env="Unrepeatable-v0", steps=1_500)
    for step in (0, 700, 1_500):
        assert "Unrepeatable-v0 cannot be restored exactly" in get_rejection(server, parent, 409, step=step)
    shutil.rmtree(server.data / parent / "checkpoints")
    assert "cannot be restored exactly" in get_rejection(server, parent, 409, "what-if", commands=[INVERT])


def test_state_that_a_checkpoint_misses_is_rebuilt_from_the_seed(server):
    parent = run_to_completion(server, env="Ageing-v0", steps=1_900)
    server.send_command(parent, "extend", steps=1_600)
    expected = export_when_finished(server, {"id": parent})
    assert_same_steps(export_when_finished(server, server.fork_run(parent, step=1_950, steps=1_550)), expected)


def test_a_failed_run_forks_before_its_failure(server):
    parent = server.wait_for_run(server.start_run(env="Raising-v0"), "failed")["id"]
    assert "failed after step 299" in get_rejection(server, parent, step=300)
    table = export_when_finished(server, server.fork_run(parent, step=200, steps=50))
    assert_same_steps(table, server.export_table(parent), slice(250))


@pytest.mark.slow
def test_the_command_line_forks_and_writes_a_scenario(tmp_path):
    parent, fork, replay, file = (tmp_path / name for name in ("parent", "fork", "again", "fork.toml"))
    run_streamx("train", "--steps", 3_000, "--out", parent)
    assert "not valid JSON" in run_streamx("fork", parent, "--command", "reset", "--out", fork, status=2)
    assert not fork.exists()
    flags = ("--at", 1_234, "--steps", 2_000, "--command", json.dumps(INVERT))
    assert "Finished at step 3,234" in run_streamx("fork", parent, *flags, "--out", fork)
    run_streamx("scenario", fork, file)
    run_streamx("train", file, "--out", replay)
    expected = run_reference({}, 3_234, [(1_234, INVERT)])
    for path in (fork, replay):
        assert_same_steps(pd.read_parquet(path / "telemetry"), expected)
