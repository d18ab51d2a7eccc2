"""The docs' links resolve, and their examples, current and released, do what the docs claim."""

import ast
import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamx_core import Run, RunSpec, load_run, load_scenario
from streamx_core.config.catalog import BUILT_IN_CATALOG, get_catalog
from streamx_core.contract import check_definition
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.loading import load_experiment
from streamx_core.experiments.runner import run_experiment
from tests.servers import STREAMX, TIMEOUT_SECONDS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RELEASED = tomllib.loads((ROOT / "tests/released_examples.toml").read_text(encoding="utf-8"))
PARSERS = {"python": lambda code: ast.dump(ast.parse(code)), "toml": tomllib.loads, "json": json.loads}

# The names of each page's examples, in order. A released example has the name of its current counterpart.
EXAMPLE_NAMES = {
    "README.md": ["readme"],
    "docs/tutorial.md": ["tutorial"],
    "docs/guides/attach.md": ["attach_run"],
    "docs/guides/diagnose.md": ["diagnose_run"],
    "docs/guides/environments.md": ["register_env"],
    "docs/guides/experiments.md": ["run_experiment"],
    "docs/guides/inspect.md": ["load_run"],
    "docs/guides/memory.md": ["memory"],
    "docs/guides/networks.md": ["torch_modules", "torch_optimizer"],
    "docs/guides/own-method.md": ["method", "method_scenario", "method_experiment", "per_weight_method"],
    "docs/guides/prediction.md": ["series"],
    "docs/guides/python.md": ["run", "own_loop"],
    "docs/reference/commands.md": ["reset_command", "schedule", "set_command"],
    "docs/reference/experiment-files.md": ["experiment_file", "env_overrides", "measure"],
    "docs/reference/plugins.md": ["plugin_command", "plugin_signals", "plugin_detector", "plugin_agent"],
    "docs/reference/run-directories.md": ["read_parquet", "read_telemetry", "stored_fork"],
    "docs/reference/scenarios.md": ["scenario"],
    "docs/reference/signals.md": ["formulas"],
}


def get_relative_path(page):
    return page.relative_to(ROOT).as_posix()


def find_examples(page):
    """Return the language and text of each Python, TOML or JSON block in `page`."""
    return re.findall(r"```(python|toml|json)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


EXAMPLES = {
    name: example
    for page in PAGES
    for name, example in zip(EXAMPLE_NAMES.get(get_relative_path(page), []), find_examples(page), strict=False)
}


def parametrize_example(name):
    """Pass the example's text as `example`, and also its released text if more than the comments differ."""
    language, current = EXAMPLES[name]
    versions = {"current": current}
    released = RELEASED["docs"].get(name, current)
    if PARSERS[language](released) != PARSERS[language](current):
        versions["released"] = released
    return pytest.mark.parametrize("example", versions.values(), ids=versions)


def list_example_scenarios():
    """Return each scenario in examples/ and its plugin, as texts by file name, and released ones that differ."""
    current = {path.name: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("examples/*.*"))}
    scenarios = []
    for version, files in (("current", current), ("released", RELEASED["files"])):
        for stem in (name.removesuffix(".toml") for name in files if name.endswith(".toml")):
            selected = {name: text for name, text in files.items() if Path(name).stem == stem}
            if version == "current" or not selected.items() <= current.items():
                scenarios.append(pytest.param(selected, id=f"{stem}-{version}"))
    return scenarios


def execute_example(code):
    """Return the globals that `code` defines, and the values that it prints."""
    printed = []
    namespace = {"print": lambda *values, **_: printed.extend(values)}
    exec(code, namespace)
    return namespace, printed


def run_process(*arguments, cwd=None):
    result = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == 0, result.stderr
    return result.stdout


def write_file(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def get_event_steps(run, command):
    return [event.step for event in run.events if event.command.command == command]


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def find_relative_links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", read_prose(page)) if not re.match(r"\w+:", link)]


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def recorded_run(tmp_path_factory):
    """A run directory with 52,000 steps, in which the actions are inverted at step 50,000."""
    directory = tmp_path_factory.mktemp("recorded")
    schedule = 'schedule = [{ at = 50_000, command = "switch_regime", regime = "inverted" }]'
    scenario = write_file(directory / "demo.toml", schedule)
    run_process(*STREAMX, "train", scenario, "--steps", "52000", "--out", directory / "demo")
    return directory / "demo"


@pytest.fixture
def demo_steps(recorded_run, tmp_path, monkeypatch):
    """The telemetry of runs/demo, a copy of `recorded_run` in a temporary working directory."""
    shutil.copytree(recorded_run, tmp_path / "runs/demo")
    monkeypatch.chdir(tmp_path)
    return pd.read_parquet("runs/demo/telemetry")


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_relative_links_and_anchors_resolve(page):
    broken_links = []
    for link in find_relative_links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_readme_links_to_every_page():
    linked_pages = {ROOT / link for link in find_relative_links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - linked_pages == set()


def test_every_example_is_named():
    counts = {get_relative_path(page): count for page in PAGES if (count := len(find_examples(page)))}
    assert counts == {page: len(names) for page, names in EXAMPLE_NAMES.items()}
    assert RELEASED["docs"].keys() <= EXAMPLES.keys()


# Rounding differs between processors and changes a run as another seed would. The bounds on returns in the next two
# tests hold on each of seeds 0 to 71.
@parametrize_example("readme")
def test_resetting_the_actor_helps_after_an_inversion(example):
    _, (control_return, reset_return) = execute_example(example)
    assert reset_return > 1.25 * control_return


@parametrize_example("run")
def test_restoring_the_actor_recovers_a_forgotten_skill(example):
    _, (learned_return, forgotten_return, control_return, restored_return) = execute_example(example)
    assert learned_return > 150
    assert forgotten_return < 20
    assert restored_return > 1.25 * control_return


@parametrize_example("attach_run")
def test_attached_loop_records_its_signals_and_its_switch(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, _ = execute_example(example)
    table = load_run("runs/mine").read_signals()
    assert table["reward"].tolist() == [1] * 1_000 + [10] * 1_000
    assert table["weight_norm"].iloc[-1] == np.linalg.norm(namespace["weights"]) > 0


@parametrize_example("own_loop")
def test_own_loop_computes_the_same_numbers_as_a_run(example):
    namespace, returns = execute_example(example)
    run = Run(RunSpec(env="CartPole-v1", seed=0))
    expected = run.advance(20_000)["episode_return"]
    np.testing.assert_array_equal(returns, expected[~np.isnan(expected)])
    np.testing.assert_array_equal(namespace["agent"].state_dict()["actor.0.weight"], run.state_dict()["actor.0.weight"])


@parametrize_example("torch_modules")
def test_torch_modules_learn_in_place(example, monkeypatch):
    from torch import nn

    layers = []
    create_linear = nn.Linear.__init__

    def record_linear(layer, *arguments):
        create_linear(layer, *arguments)
        layers.append((layer, layer.weight.detach().numpy().copy()))

    monkeypatch.setattr(nn.Linear, "__init__", record_linear)
    namespace, _ = execute_example(example)
    state = namespace["agent"].state_dict()
    for key, (layer, initial_weight) in zip(["actor.0", "actor.3", "critic.0", "critic.3"], layers, strict=True):
        np.testing.assert_array_equal(layer.weight.detach().numpy(), state[f"{key}.weight"])
        assert not np.array_equal(state[f"{key}.weight"], initial_weight)


@parametrize_example("torch_optimizer")
def test_torch_optimizer_converges_to_the_discounted_sum(example):
    _, (value,) = execute_example(example)
    assert value == pytest.approx(10, abs=0.05)


@parametrize_example("scenario")
def test_scenario_switches_to_its_own_regime(example):
    run = Run(tomllib.loads(example))
    rewards = run.advance(50_010)["reward"]
    assert run.regime == "stormy"
    assert rewards.tolist() == [1] * 50_000 + [10] * 10


@parametrize_example("schedule")
def test_schedule_resets_three_steps_after_every_switch(example):
    run = Run(tomllib.loads(example))
    run.advance(75_010)
    assert get_event_steps(run, "switch_regime") == [50_000, 75_000]
    assert get_event_steps(run, "reset") == [50_003, 75_003]
    assert run.regime == "base"


@parametrize_example("reset_command")
def test_reset_command_zeroes_only_the_traces(example):
    run = Run({})
    run.advance(3)
    before = run.state_dict()
    run.apply(json.loads(example))
    changed = {key: array for key, array in run.state_dict().items() if not np.array_equal(array, before[key])}
    assert {key.split(".")[0] for key in changed} == {"actor_trace", "critic_trace"}
    assert not any(array.any() for array in changed.values())


@parametrize_example("set_command")
def test_set_command_changes_kappa_temporarily(example):
    run = Run({})
    run.apply(json.loads(example))
    # ObGD holds xi_bound at 1/κ on practically every step.
    bounds = run.advance(2_100)["xi_bound"]
    assert np.median(bounds[1_900:2_000]) == pytest.approx(1)
    assert bounds[2_000:].max() == pytest.approx(1 / 2)


@parametrize_example("memory")
def test_memory_recognises_each_returning_regime(example):
    run = Run(tomllib.loads(example))
    block = run.advance(200_000)
    last_steps = np.array([*get_event_steps(run, "switch_regime"), 200_000]) - 1
    assert block["believed_regime"][last_steps].tolist() == [0, 1, 0, 1, 0, 1]


@pytest.mark.slow
@parametrize_example("series")
def test_series_reward_is_the_next_target_under_the_regime(example, tmp_path):
    demand = np.round(100 + 10 * np.sin(np.arange(6_000) / 20), 2)
    pd.DataFrame({"demand": demand}).to_csv(tmp_path / "load.csv", index=False)
    rewards = Run(load_scenario(write_file(tmp_path / "load.toml", example))).advance(5_999)["reward"]
    np.testing.assert_allclose(rewards, demand[1:] * np.repeat([1, 10], [5_000, 999]), rtol=1e-6)


@pytest.mark.slow
@parametrize_example("register_env")
def test_registered_regimes_multiply_their_parameters(example, tmp_path):
    cart = """
from gymnasium.envs.classic_control import CartPoleEnv

class Cart(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.load, self.friction = 1.0, 5.0

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.friction, *rest
"""
    check = """
from streamx_core import Run

Run({"env": "Pendulum-v1"}).apply({"command": "switch_regime", "regime": "moon"})
run = Run({"env": "Cart-v0", "schedule": [{"at": 1, "command": "switch_regime", "regime": "icy"}]})
print(run.advance(2)["reward"].tolist())
"""
    (tmp_path / "my_package").mkdir()
    write_file(tmp_path / "my_package/cart.py", cart)
    # A subprocess keeps the registrations out of other tests.
    assert json.loads(run_process(sys.executable, "-c", example + check, cwd=tmp_path)) == [5.0, 0.5]


@parametrize_example("read_parquet")
def test_pandas_and_duckdb_read_every_step_and_event(example, demo_steps, capfd):
    namespace, _ = execute_example(example)
    assert namespace["steps"]["step"].tolist() == list(range(52_000))
    assert namespace["events"]["step"].tolist() == [50_000]
    duckdb_output = capfd.readouterr().out
    for mean_return in demo_steps.groupby("regime")["episode_return"].mean():
        assert f" {int(mean_return)}." in duckdb_output


@parametrize_example("read_telemetry")
def test_rebuilt_run_continues_as_recorded(example, demo_steps):
    namespace, _ = execute_example(example)
    np.testing.assert_array_equal(namespace["td_error"], demo_steps["td_error"])
    np.testing.assert_array_equal(namespace["run"].advance(100)["td_error"], demo_steps["td_error"][26_000:26_100])


@parametrize_example("load_run")
def test_loaded_run_has_the_recorded_steps(example, demo_steps):
    namespace, _ = execute_example(example)
    np.testing.assert_array_equal(namespace["signals"]["td_error"], demo_steps["td_error"][:10_000])
    np.testing.assert_array_equal(namespace["transitions"]["reward"], demo_steps["reward"][49_000:50_000])


@parametrize_example("diagnose_run")
def test_diagnosis_names_the_normalizer_and_its_top_row_can_be_applied(example):
    namespace, _ = execute_example(example)
    assert "obs_stats" in namespace["table"].attrs["answer"]
    assert "freeze critic" in set(namespace["table"]["intervention"])
    assert any("obs_" in event.summary for event in namespace["run"].events)


@parametrize_example("stored_fork")
def test_stored_fork_keeps_its_history_without_the_parent(example, demo_steps):
    execute_example(example)
    shutil.rmtree("runs/demo")
    td_errors = pd.read_parquet("runs/reset/telemetry")["td_error"]
    assert len(td_errors) == 70_000
    np.testing.assert_array_equal(td_errors[:50_000], demo_steps["td_error"][:50_000])
    assert td_errors[50_000] != demo_steps["td_error"][50_000]


@pytest.mark.slow
@parametrize_example("experiment_file")
def test_experiment_grid_makes_a_branch_per_delay(example, tmp_path):
    run_experiment(load_experiment(write_file(tmp_path / "critic.toml", example), seeds=1), tmp_path / "results")
    branches = pd.read_parquet(tmp_path / "results/results.parquet")["branch"]
    assert set(branches) == {"keep", "keep (no shift)", "reset, delay=0", "reset, delay=1000"}
    schedule = ExperimentFolder(tmp_path / "results").scenario(0, "reset, delay=1000").schedule
    assert [(command.at, command.command) for command in schedule] == [(60_100, "switch_regime"), (61_100, "reset")]


@parametrize_example("env_overrides")
def test_overrides_apply_only_to_their_environment(example, tmp_path):
    path = write_file(tmp_path / "critic.toml", EXAMPLES["experiment_file"][1] + example)
    assert load_experiment(path).trunk["steps"] == 60_100
    overridden = load_experiment(path, env="Pendulum-v1")
    assert (overridden.trunk["steps"], overridden.values) == (300_100, {"margin": 50})


@pytest.mark.slow
@parametrize_example("measure")
def test_loss_is_the_level_minus_the_mean_of_the_window(example, tmp_path):
    text = EXAMPLES["experiment_file"][1].replace("horizon = 20_000", "horizon = 45_000") + example
    run_experiment(load_experiment(write_file(tmp_path / "critic.toml", text), seeds=1), tmp_path / "results")
    results = pd.read_parquet(tmp_path / "results/results.parquet").set_index("branch")
    returns = Run(ExperimentFolder(tmp_path / "results").scenario(0, "keep")).advance(105_100)["episode_return"]
    expected = np.nanmean(returns[55_100:60_100]) - np.nanmean(returns[100_100:])
    assert results.loc["keep", "return lost (over episodes)"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@parametrize_example("run_experiment")
def test_experiment_scenario_reproduces_its_seed_and_branch(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, _ = execute_example(example)
    assert namespace["findings"].seeds == list(range(10))
    results = pd.read_parquet("results/recurrence/results.parquet").set_index(["seed", "branch"])
    # The level is the trunk's last tenth, and the window is the last 10,000 steps.
    returns = namespace["block"]["episode_return"]
    expected = np.nanmean(returns[54_090:60_100]) - np.nanmean(returns[100_100:110_100])
    assert results.loc[(3, "restore, parts=actor"), "return lost (over episodes)"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("regime", "best_part"), [("sensor_offset", "obs_stats"), ("inverted", "actor")])
@parametrize_example("tutorial")
def test_tutorial_finds_the_best_part_to_restore(example, regime, best_part, tmp_path):
    path = write_file(tmp_path / "parts.toml", example.replace("sensor_offset", regime))
    effects = [
        comparison
        for comparison in run_experiment(load_experiment(path), tmp_path / "results").comparisons
        if (comparison.kind, comparison.measure) == ("effect", "mean return (length-weighted)")
    ]
    best = max(effects, key=lambda effect: effect.difference.mean)
    assert (best.branch, best.verdict) == (f"restore, part={best_part}", "better")


@pytest.mark.slow
@pytest.mark.parametrize("files", list_example_scenarios())
def test_example_scenarios_train(files, tmp_path):
    paths = {Path(name).suffix: write_file(tmp_path / name, text) for name, text in files.items()}
    plugin_flags = ["--plugin", paths[".py"]] if ".py" in paths else []
    run_process(*STREAMX, "train", paths[".toml"], *plugin_flags, "--steps", "200", "--out", tmp_path / "run")
    assert len(pd.read_parquet(tmp_path / "run/telemetry")) == 200


@pytest.mark.slow
def test_own_method_guide_goes_from_a_file_to_a_verdict(tmp_path):
    for name, file in (
        ("method", "method.py"),
        ("method_scenario", "surge.toml"),
        ("method_experiment", "verdict.toml"),
    ):
        write_file(tmp_path / file, EXAMPLES[name][1])
    guide = (ROOT / "docs/guides/own-method.md").read_text(encoding="utf-8")
    check, debug, up, experiment = (line.split() for line in re.findall(r"^    streamx (.*)", guide, re.MULTILINE))
    assert "checks passed" in run_process(*STREAMX, *check, cwd=tmp_path)
    run_process(*STREAMX, *debug, cwd=tmp_path)
    assert load_run(tmp_path / "runs/debug").read_signals(0, 100)["critic_boost"].between(1, 4).all()
    # The browser tests cover a plugin's page.
    write_file(tmp_path / "surge.toml", EXAMPLES["method_scenario"][1].replace("pace = 5_000", ""))
    run_process(*STREAMX, "train", *up[1:], "--out", "runs/surge", cwd=tmp_path)
    assert load_run(tmp_path / "runs/surge").read_signals(0, 100_000)["critic_boost"].max() == 2
    output = run_process(*STREAMX, *experiment, cwd=tmp_path)
    assert re.search(r"surge.*\[.*\]", output), output
    assert len(ExperimentFolder(tmp_path / "results/surge").results().seeds) == 30


@pytest.mark.parametrize(
    "name",
    [
        "per_weight_method",
        "plugin_command",
        "plugin_signals",
        "plugin_detector",
        pytest.param("plugin_agent", marks=pytest.mark.slow),
    ],
)
def test_plugin_example_meets_the_contract(name, monkeypatch):
    monkeypatch.setattr("streamx_core.config.catalog._catalog", BUILT_IN_CATALOG)
    exec(EXAMPLES[name][1], {"__name__": name})
    entries = list(get_catalog().select_plugins().iter_entries())
    assert entries
    for kind, info in entries:
        assert [result for result in check_definition(kind, info.name) if result.failure] == []


def test_formula_example_resets_the_reward_statistics_after_a_shift():
    scenario = tomllib.loads(EXAMPLES["formulas"][1])
    run = Run(scenario | {"regimes": {"huge": {"reward": {"scale": 100}}}})
    run.advance(30_000)
    run.apply({"command": "switch_regime", "regime": "huge"})
    first_step = 30_001 + np.argmax(run.advance(1_000)["jump"] > 2)
    assert first_step in get_event_steps(run, "reset")
