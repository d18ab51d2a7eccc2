"""Experiments over HTTP, in real processes."""

import io
import shutil
import signal
from urllib.parse import quote

import pandas as pd
import pytest
import tomli_w

from streamx_core import Run
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.loading import read_built_in, read_built_in_questions
from tests.backend.command_line import PLUGIN
from tests.core.experiments.small import RESET, SMALL, WEIGHTED, make_small_experiment
from tests.servers import Server, is_alive, wait_until

EXPERIMENTS_PATH = "/api/experiments"
ENDLESS = {"horizon": 10**9}


def build_toml(**changes):
    return tomli_w.dumps(SMALL | changes)


def wait_for_experiment(server, experiment_id, status):
    def get_state_if_ready():
        state = server.http.get(f"{EXPERIMENTS_PATH}/{experiment_id}").json()
        assert state["status"] != "failed" or status == "failed", state["error"]
        return state if state["status"] == status else None

    return wait_until(get_state_if_ready, f"{experiment_id} to be {status}")


def list_processes(server, experiment_id):
    (leader,) = [
        item for item in server.list_children() if is_alive(item) and experiment_id in " ".join(item.cmdline())
    ]
    return [leader, *leader.children(recursive=True)]


def get_error(response):
    return response.status_code, response.json()["detail"]


@pytest.fixture
def experiment_server(server):
    yield server
    for state in server.http.get(EXPERIMENTS_PATH).json():
        assert server.http.delete(f"{EXPERIMENTS_PATH}/{quote(state['id'])}").status_code == 204
    # This fails if anything is left. Other tests expect only runs in the data directory.
    if (server.data / "experiments").exists():
        (server.data / "experiments").rmdir()


def test_the_built_ins_are_listed_and_one_starts_on_another_environment(experiment_server):
    listed = {item["name"]: item for item in experiment_server.http.get(f"{EXPERIMENTS_PATH}/built-ins").json()}
    assert {name: item["question"] for name, item in listed.items()} == read_built_in_questions()
    assert listed["trace-reset"]["text"] == read_built_in("trace-reset")
    started = experiment_server.post(EXPERIMENTS_PATH, built_in="trace-reset", env="Acrobot-v1", seeds=7)
    assert [started[field] for field in ("name", "env", "seeds", "status")] == [
        "trace-reset",
        "Acrobot-v1",
        7,
        "starting",
    ]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 422, 'either "built_in"'),
        ({"built_in": "trace-rest"}, 422, 'Did you mean "trace-reset"?'),
        ({"built_in": "trace-reset", "seeds": 1_001}, 422, "seeds: should be less than or equal to 1000"),
        ({"built_in": "trace-reset", "env": "this:Env-v0"}, 422, "trunk.env: "),
        ({"text": "question = \n"}, 422, "not valid TOML: Invalid value (at line 1"),
        ({"text": "a = " + "[" * 5_000}, 422, "nested too deeply"),
        ({"text": "#" * (2**20 + 1)}, 413, "at most 1,048,576 bytes"),
        ({"text": "\N{BYTE ORDER MARK}" + build_toml(horizn=1).replace("\n", "\r\n")}, 422, 'no field "horizn"'),
        ({"text": build_toml(shift=[{"command": "switch_regime", "regime": "upside"}])}, 422, "shift[0].regime: "),
    ],
)
def test_a_bad_experiment_is_rejected_and_leaves_nothing(experiment_server, body, status, cause):
    actual_status, detail = get_error(experiment_server.http.post(EXPERIMENTS_PATH, json=body))
    assert actual_status == status
    assert cause in detail
    assert experiment_server.http.get(EXPERIMENTS_PATH).json() == []


def test_a_request_can_read_only_uploaded_files(experiment_server, tmp_path):
    rows = "load\n" + "".join(f"{row % 7}\n" for row in range(4_000))
    (tmp_path / "own.csv").write_text(rows)
    (tmp_path / "own.toml").write_text(build_toml())
    assert (
        get_error(experiment_server.http.post(EXPERIMENTS_PATH, json={"built_in": str(tmp_path / "own.toml")[-80:]}))[0]
        == 422
    )

    def start_on_file(file, **changes):
        trunk = {"steps": 100, "series": {"file": file, "target": "load"}}
        fields = {"trunk": trunk, "shift": [], "measures": {"miss": {"signal": "abs(td_error)"}}, "curves": {}}
        return experiment_server.http.post(EXPERIMENTS_PATH, json={"text": build_toml(**fields, **changes)})

    local_file, upload = (
        str(tmp_path / "own.csv"),
        experiment_server.http.post("/api/uploads", content=rows).json()["file"],
    )
    other = {"keep": {}, "other": {"trunk": {"series": {"file": local_file}}}}
    for response in (
        start_on_file(local_file),
        start_on_file("$file", values={"file": local_file}),
        start_on_file(upload, branches=other),
    ):
        assert "series.file: there is no upload" in get_error(response)[1]
    assert start_on_file(upload).json()["env"] == "series"
    shutil.rmtree(experiment_server.data / ".uploads")

    with ExperimentFolder(experiment_server.data / "outside").open_for_writing(make_small_experiment()):
        assert experiment_server.http.get(f"{EXPERIMENTS_PATH}/..%2Foutside").status_code == 404
    (experiment_server.data / "outside").rename(experiment_server.data / "experiments" / ".hidden")
    assert experiment_server.http.get(f"{EXPERIMENTS_PATH}/.hidden").status_code == 404
    (experiment_server.data / "experiments" / ".hidden").rename(experiment_server.data / "experiments" / "shown")
    assert experiment_server.http.get(f"{EXPERIMENTS_PATH}/shown").status_code == 200


@pytest.mark.slow
def test_a_repeated_what_if_and_its_opened_seed_reproduce_the_forks(experiment_server):
    parent = experiment_server.start_run(seed=1, schedule=[{"at": at, "command": "pause"} for at in (1_000, 2_500)])
    experiment_server.wait_for_run(parent, "paused")
    experiment_server.send_command(parent, "switch_regime", regime="inverted")
    experiment_server.send_command(parent, "resume")
    experiment_server.wait_for_run(parent, "paused", 2_500)
    experiment_server.send_command(parent, **RESET)  # Both forks follow this, and it is identical to the intervention.
    pair = experiment_server.post(f"/api/runs/{parent}/what-if", step=2_000, steps=1_500, commands=[RESET])
    forks = {role: run["id"] for role, run in pair.items()}
    for fork in forks.values():
        experiment_server.wait_for_run(fork, "finished")
    experiment_server.send_command(forks["control"], "extend", steps=500)
    experiment_server.send_command(forks["treated"], "extend", steps=500)
    for invalid_id, cause in ((parent, "not forks of one run"), (forks["treated"], "nothing to compare")):
        assert (
            cause
            in get_error(
                experiment_server.http.post(f"{EXPERIMENTS_PATH}/what-if", json=forks | {"control": invalid_id})
            )[1]
        )

    experiment_id = experiment_server.post(f"{EXPERIMENTS_PATH}/what-if", **forks, seeds=2)["id"]
    path = f"{EXPERIMENTS_PATH}/{experiment_id}"
    assert experiment_server.http.get(f"{path}/report").status_code == 409
    assert experiment_server.http.get(f"{path}/findings").json()["seeds"] == []
    state = wait_for_experiment(experiment_server, experiment_id, "finished")
    assert (state["seeds_done"], state["share"], state["branches"]) == (2, 1, ["control", "what if"])
    assert "forked at step 2,000: reset actor, critic at the fork?" in state["question"]
    assert "switch to inverted 1,000 steps before the fork; reset actor, critic 500 steps after" in state["question"]

    table = pd.read_parquet(io.BytesIO(experiment_server.http.get(f"{path}/results").content))
    returns = table.pivot(index="seed", columns="branch", values=WEIGHTED)
    effect = experiment_server.http.get(f"{path}/findings").json()["comparisons"][0]["difference"]["mean"]
    assert effect == pytest.approx((returns["what if"] - returns["control"]).mean())
    report = experiment_server.http.get(f"{path}/report")
    assert report.headers["content-disposition"] == f'attachment; filename="{experiment_id}-report.html"'
    assert state["question"] in report.text

    for branch, fork in zip(state["branches"], forks.values(), strict=True):
        opened = experiment_server.post(f"{path}/runs", seed=1, branch=branch, pace=None)
        assert opened["name"] == f"{branch}, seed 1"
        for run_id in (opened["id"], fork):
            experiment_server.wait_for_run(run_id, "finished", 4_000)
        pd.testing.assert_series_equal(
            experiment_server.export_table(opened["id"])["td_error"], experiment_server.export_table(fork)["td_error"]
        )
    paced = experiment_server.post(f"{path}/runs", seed=0, branch="control", pace=20)["id"]
    assert experiment_server.wait_for_run(paced, step=1_901)["pace"] == 20
    assert (
        "seeds 0 to 1, not 2"
        in get_error(experiment_server.http.post(f"{path}/runs", json={"seed": 2, "branch": "control"}))[1]
    )

    experiment_server.send_command(forks["control"], "switch_regime", regime="noisy", at=4_100)
    experiment_server.send_command(forks["control"], "extend", steps=500)
    uneven = ExperimentFolder(
        experiment_server.data / "experiments" / experiment_server.post(f"{EXPERIMENTS_PATH}/what-if", **forks)["id"]
    )
    assert uneven.read_manifest().experiment.seeds == 30
    experiment_server.wait_for_run(forks["control"], "finished", 4_500)
    replayed = Run(uneven.scenario(1, "control")).advance(4_500)["td_error"]
    assert (replayed == experiment_server.export_table(forks["control"])["td_error"]).all()


@pytest.mark.slow
def test_an_experiment_outlives_its_upload(experiment_server):
    # The upload's option has to reach the experiment, or the marker would be rejected.
    rows = "load\n" + "".join(f"{row % 7 if row % 50 != 9 else -200}\n" for row in range(400))
    trunk = {
        "steps": 100,
        "series": {
            "file": experiment_server.http.post("/api/uploads?missing=-200", content=rows).json()["file"],
            "target": "load",
        },
    }
    experiment_id = experiment_server.post(
        EXPERIMENTS_PATH, text=build_toml(trunk=trunk, shift=[], horizon=100, branches={"keep": {}})
    )["id"]
    experiment_server.post(f"{EXPERIMENTS_PATH}/{experiment_id}/stop")
    shutil.rmtree(experiment_server.data / ".uploads")
    experiment_server.post(f"{EXPERIMENTS_PATH}/{experiment_id}/resume")
    assert wait_for_experiment(experiment_server, experiment_id, "finished")["seeds_done"] == 3
    assert (
        experiment_server.http.get(f"{EXPERIMENTS_PATH}/{experiment_id}/findings").json()["measures"][0]["name"]
        == "reward per step"
    )
    experiment_server.wait_for_run(
        experiment_server.post(f"{EXPERIMENTS_PATH}/{experiment_id}/runs", seed=0, branch="keep", pace=None)["id"],
        "finished",
        200,
    )


def test_an_experiment_locked_by_another_process_is_listed_but_cannot_be_changed(experiment_server):
    directory, path = (
        ExperimentFolder(experiment_server.data / "experiments" / "my own #1"),
        f"{EXPERIMENTS_PATH}/{quote('my own #1')}",
    )
    with directory.open_for_writing(make_small_experiment(name="<b>mine</b>")):
        assert [
            (item["id"], item["name"], item["status"]) for item in experiment_server.http.get(EXPERIMENTS_PATH).json()
        ] == [("my own #1", "<b>mine</b>", "running")]
        assert [
            experiment_server.http.post(f"{path}/stop").status_code,
            experiment_server.http.delete(path).status_code,
        ] == [409, 409]
    assert experiment_server.http.get(path).json()["status"] == "stopped"
    assert experiment_server.http.get("/api/runs/experiments").status_code == 404
    directory.manifest_file.write_text("{")
    (damaged,) = experiment_server.http.get(EXPERIMENTS_PATH).json()
    assert damaged["status"] == "failed"
    assert "experiment.json" in damaged["error"]


def test_active_experiments_are_limited_and_a_killed_one_reports_its_signal(experiment_server):
    first, second = (experiment_server.post(EXPERIMENTS_PATH, text=build_toml(**ENDLESS))["id"] for _ in range(2))
    assert get_error(experiment_server.http.post(EXPERIMENTS_PATH, json={"text": build_toml()}))[0] == 429
    list_processes(experiment_server, first)[0].kill()
    assert "signal 9" in wait_for_experiment(experiment_server, first, "failed")["error"]
    assert experiment_server.post(f"{EXPERIMENTS_PATH}/{second}/stop")["status"] == "stopped"
    assert experiment_server.post(f"{EXPERIMENTS_PATH}/{first}/resume")["status"] == "starting"
    assert [item["id"] for item in experiment_server.http.get(EXPERIMENTS_PATH).json()] == [first, second]


@pytest.mark.slow
def test_nothing_outlives_the_server_and_the_next_one_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    with Server(tmp_path, "--no-demo", "--plugin", PLUGIN, command="serve") as server:
        experiment_id = server.post(EXPERIMENTS_PATH, text=build_toml(seeds=1_000), env="Chatty-v0")["id"]
        path = f"{EXPERIMENTS_PATH}/{experiment_id}"

        def wait_for_progress(seed_count):
            wait_until(lambda: server.http.get(path).json()["seeds_done"] > seed_count)
            assert server.http.get(path).json()["seconds_left"] > 0
            processes = list_processes(server, experiment_id)
            assert len(processes) >= 3
            assert min(item.nice() for item in processes) > processes[0].parent().nice()
            return processes

        def list_seed_files():
            return {(file, file.stat().st_mtime_ns) for file in tmp_path.glob("experiments/*/seeds/0*")}

        processes = wait_for_progress(0)
        server.stop(signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, processes)), "its processes to end")
        kept, state = list_seed_files(), server.start().http.get(path).json()
        assert (state["status"], state["seconds_left"]) == ("stopped", None)

        assert server.post(f"{path}/resume")["status"] == "starting"
        processes = wait_for_progress(len(kept))
        assert not set(processes) & set(server.stop())
        assert kept < list_seed_files()
        assert "Traceback" not in server.read_output()
