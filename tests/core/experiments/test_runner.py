import pyarrow.parquet as pq
import pytest

from streamx_core import InputError, Run, RunSpec
from streamx_core.experiments.analysis import analyse
from streamx_core.experiments.definition import FIRST_TUNING_SEED
from streamx_core.experiments.execution import trial
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.runner import run_experiment
from streamx_core.experiments.what_if import repeat_what_if
from tests.core.experiments.small import INVERT, RESET, WEIGHTED, get_comparison, make_small_experiment

UNSTABLE_SGD = {"command": "set", "optimizer": "sgd", "actor_alpha": 1e6, "critic_alpha": 1e6}


@pytest.fixture
def trunk_seeds(monkeypatch):
    """A list that collects the seed of each trunk that is trained."""
    seeds, iter_trial = [], trial.iter_trial
    monkeypatch.setattr(trial, "iter_trial", lambda seed, *rest: seeds.append(seed) or iter_trial(seed, *rest))
    return seeds


def test_identical_branches_differ_by_exactly_zero(run_small_experiment):
    findings, _ = run_small_experiment(branches={"keep": {}, "same": {}, "reset": {"commands": [RESET]}})
    for measure in findings.measures:
        same = get_comparison(findings, "same", measure.name)
        assert (same.difference.mean, same.difference.low, same.difference.high) == (0, 0, 0)
        assert (same.verdict, same.note) == ("equivalent", "the runs are identical")
    assert get_comparison(findings, "reset").difference.mean != 0


def test_each_distinct_trunk_is_trained_once_per_seed(run_small_experiment, trunk_seeds):
    grid = {"lam": [0.5, 0.9], "regime": ["inverted", "heavy", "weak"]}
    _, directory = run_small_experiment(
        grid=grid, trunk={"steps": 500, "lam": "$lam"}, shift=[INVERT | {"regime": "$regime"}], seeds=2
    )
    assert trunk_seeds == [0, 0, 1, 1]
    table = pq.read_table(directory.table_file).to_pylist()
    assert len({(row["seed"], row["branch"]) for row in table}) == len(table) == 2 * 6 * 3
    assert (table[1]["branch"], table[1]["lam"], table[1]["regime"]) == (
        "reset, lam=0.5, regime=inverted",
        0.5,
        "inverted",
    )


def test_diverged_seeds_are_counted(run_small_experiment):
    unstable_trunk = {"trunk": {"schedule": [UNSTABLE_SGD | {"at": 1_000}]}}
    findings, directory = run_small_experiment(
        branches={"keep": {}, "unstable": {"commands": [UNSTABLE_SGD]}, "unstable trunk": unstable_trunk}
    )
    assert [branch.diverged for branch in findings.branches] == [0, 3, 3, 0]
    table = pq.read_table(directory.table_file).to_pylist()
    worst = min(row[WEIGHTED] for row in table if not row["diverged"])
    for row in table:
        if row["diverged"]:
            assert (row[WEIGHTED] <= worst, row["steps to recover"]) == (True, 1_500)
            assert (row["diverged_at"] < 0) == (row["branch"] == "unstable trunk")
    keep, unstable, *_ = findings.curves[0].lines
    assert unstable.mean[-1] <= keep.mean[-1]
    assert "Cause: the learner diverged" in findings.verdicts[-1]


def test_tuning_picks_the_best_on_other_seeds(run_small_experiment, trunk_seeds):
    options = {"unstable": [UNSTABLE_SGD], "forget": [RESET, {"command": "freeze", "parts": ["actor"]}], "leave": []}
    branches = {"keep": {}, "tuned": {"tune": {"option": options}, "commands": "$option"}}
    findings, directory = run_small_experiment(branches=branches, shift=[], tuning_seeds=2)
    assert trunk_seeds == [FIRST_TUNING_SEED, FIRST_TUNING_SEED + 1, 0, 1, 2]
    assert findings.branches[1].tuned == {"option": "leave"}
    assert directory.scenario(0, "tuned").schedule == ()


def test_an_interrupted_experiment_can_be_read_and_resumed(run_small_experiment, tmp_path, trunk_seeds):
    directory = ExperimentFolder(tmp_path / "out")

    def interrupt(progress):
        if (progress.seeds_done, progress.status) == (2, "running"):
            assert directory.progress() == progress
            assert progress.seconds_left > 0
            with (
                pytest.raises(InputError, match="being written by another process"),
                directory.open_for_writing(make_small_experiment()),
            ):
                pass
            raise KeyboardInterrupt
        assert analyse(directory.results()).seeds == list(range(progress.seeds_done))

    with pytest.raises(KeyboardInterrupt):
        run_experiment(make_small_experiment(), directory.path, on_progress=interrupt)
    assert directory.progress().status == "interrupted"
    assert "2 of 3 seeds" in analyse(directory.results()).setting
    min(directory.seeds_dir.iterdir()).write_bytes(b"truncated")
    trunk_seeds.clear()
    findings = run_experiment(make_small_experiment(seeds=4), directory.path)
    assert trunk_seeds == [0, 2, 3]
    assert findings == run_small_experiment(seeds=4)[0]


def test_a_directory_with_other_contents_is_rejected(run_small_experiment, tmp_path):
    _, directory = run_small_experiment(seeds=1)
    with pytest.raises(InputError, match=r"holds another experiment.*Changed: horizon"):
        run_experiment(make_small_experiment(horizon=1_000), directory.path)
    with pytest.raises(InputError, match="is not an empty directory"):
        run_experiment(make_small_experiment(), tmp_path)
    assert directory.report_file.exists()


def test_a_what_if_is_repeated_over_seeds(tmp_path, in_process):
    schedule = [{"command": "save", "name": "$A", "at": 300, "id": "x"}, INVERT | {"at": 1_200}]
    scenario = RunSpec(seed=1, lam=0.7, regimes={"$r": {"physics": {"gravity": 2}}}, schedule=schedule)
    commands = [INVERT | {"regime": "$r"}, {"command": "restore", "name": "$A", "at": 1_100}]
    assert repeat_what_if(scenario, 1_000, commands, 500).seeds == 30
    run_experiment(repeat_what_if(scenario, 1_000, commands, 500, seeds=2), tmp_path)
    reference = Run(scenario)
    reference.advance(1_000)
    for command in commands:
        reference.apply(command)
    repeated = Run(ExperimentFolder(tmp_path).scenario(1, "what if")).advance(1_500)
    assert repeated["td_error"][1_000:].tobytes() == reference.advance(500)["td_error"].tobytes()
