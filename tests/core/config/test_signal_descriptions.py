"""Each run's `run.json` describes its signals for its own agent, including runs stored in format 1."""

import json

import pytest

from streamx_core import RunSpec
from streamx_core.config.catalog import BUILT_IN_CATALOG
from streamx_core.config.signal_descriptions import describe_signals
from streamx_core.config.signals import SAMPLES, SIGNALS
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording
from tests.fixtures.archives import extract_archive

TD_FORMULAS = {
    "qrc": "δ = r̂ + γ′·max q(s′, ·) − q(s, a)",
    "stream-ac": "δ = r̂ + γ′·v(s′) − v(s)",
    "stream-q": "δ = r̂ + γ′·max q(s′, ·) − q(s, a)",
    "stream-sarsa": "δ = r̂ + γ′·q(s′, a′) − q(s, a)",
    "stream-td": "δ = r̂ + γ′·v(s′) − v(s)",
    "stream-rac": "δ = r̂ + γ′·(q(s′, a′) − η·log π(a′|s′)) − q(s, a)",
    "avg": "δ = (r + γ′·(q(s′, a′) − η·log π(a′|s′)) − q(s, a))/σ",
}


def describe_by_name(**scenario):
    signals = describe_signals(RunSpec(**scenario), [*SIGNALS.values(), *SAMPLES.values()])
    return {signal.name: signal for signal in signals}


@pytest.fixture
def format_1_runs(tmp_path):
    return extract_archive(1, tmp_path) / "runs"


@pytest.mark.parametrize("agent", BUILT_IN_CATALOG.agents)
def test_td_formula_matches_the_agent(agent):
    assert describe_by_name(agent=agent)["td_error"].formula == TD_FORMULAS[agent]


@pytest.mark.parametrize(
    ("scenario", "name", "expected"),
    [
        ({"scale_rewards": False}, "td_error", "δ = r + γ′·v(s′) − v(s)"),
        ({"preset": "classic"}, "obs_rms", "√mean(x²)"),
        ({"recipe": "2026"}, "reward_std", "σ = √(Var u + 1e-8), u ← γ·u + r"),
        ({"optimizer": "adaptive-obgd"}, "xi_bound", "α·scale·max(|δ|, 1)·‖z/√v̂‖₁"),
        ({"optimizer": "backtracking"}, "critic_scale", "0.5ᵏ, halved until |ξ| ≤ xi_max"),
        ({"optimizer": "backtracking"}, "actor_scale", "min(1/(α·κ·max(|δ|, 1)·‖z‖₁), 1)"),
        ({"agent": "avg"}, "xi_estimate", "Δwᵀ(∇q(s, a) − γ′·∇q(s′, a′))/(σ·δ)"),
        ({"agent": "stream-rac"}, "entropy", "−log π(a|s)"),
    ],
)
def test_formulas_follow_the_settings(scenario, name, expected):
    assert describe_by_name(**scenario)[name].formula == expected


def test_describing_twice_changes_nothing():
    described = list(describe_by_name(preset="classic").values())
    assert describe_signals(RunSpec(preset="classic"), described) == described


def test_columns_that_a_command_can_fill_stay_available():
    signals = describe_by_name(optimizer="adam", traces=False)
    assert [signals[name].unavailable_reason for name in ("xi_bound", "critic_scale", "trace_decay")] == [""] * 3


def test_run_json_stores_the_agents_formula(tmp_path):
    with Recording.create(RunFolder(tmp_path / "run"), RunSpec(agent="stream-q")):
        signals = {signal["name"]: signal for signal in json.loads((tmp_path / "run/run.json").read_text())["signals"]}
    assert signals["td_error"]["formula"] == TD_FORMULAS["stream-q"]
    assert signals["entropy"]["unavailable_reason"] == "Stream Q has no actor"


def test_format_1_runs_get_their_agents_formula_and_keep_their_columns(format_1_runs):
    agents = set()
    for directory in format_1_runs.iterdir():
        stored, manifest = json.loads((directory / "run.json").read_text())["signals"], RunFolder(directory).manifest
        assert [
            (signal.name, signal.dtype, bool(signal.nan_condition), signal.unavailable_reason)
            for signal in manifest.signals
        ] == [(signal["name"], signal["dtype"], bool(signal["missing"]), signal["absent"]) for signal in stored]
        (td_error,) = (signal for signal in manifest.signals if signal.name == "td_error")
        assert td_error.formula == TD_FORMULAS[manifest.spec.agent]
        agents.add(manifest.spec.agent)
    assert agents == set(TD_FORMULAS) - {"qrc"}


def test_format_1_column_that_is_not_in_the_table_keeps_its_description(format_1_runs):
    path = format_1_runs / "stream-q" / "run.json"
    fields = json.loads(path.read_text())
    fields["signals"][-1] |= {"name": "retired", "meaning": "No longer measured."}
    path.write_text(json.dumps(fields))
    signal = RunFolder(path.parent).manifest.signals[-1]
    assert (signal.name, signal.description) == ("retired", "No longer measured.")


@pytest.mark.parametrize("signals", [None, [3], [{"name": "step"}], [["name"]]])
def test_format_1_run_with_invalid_signals_is_reported_as_damaged(format_1_runs, signals):
    path = format_1_runs / "stream-q" / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"signals": signals}))
    with pytest.raises(RunUnreadable, match=r"run\.json"):
        _ = RunFolder(path.parent).manifest
