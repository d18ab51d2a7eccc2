"""The capabilities that a run reports, as `set` commands change its optimizer and λ."""

from streamx_core import Run
from streamx_core.agents.built_in import format_catalog
from streamx_core.config.catalog import BUILT_IN_FILE, Catalog
from streamx_core.config.signals import SAMPLES, SIGNALS
from streamx_core.protocol.capabilities import CapabilityTracker


def start_tracking(**scenario):
    run = Run({"agent": "stream-q", **scenario})
    return run, CapabilityTracker(run.spec, [*SIGNALS.values(), *SAMPLES.values()], Catalog())


def get_signal(capabilities, name):
    return next(signal for signal in capabilities.signals if signal.name == name)


def test_generated_catalog_describes_the_built_in_definitions():
    assert BUILT_IN_FILE.read_text(encoding="utf-8") == format_catalog(), "run make generate"


def test_capabilities_are_sent_once_until_they_change():
    run, tracker = start_tracking()
    capabilities = tracker.update(run.learner, [])
    assert (capabilities.agent_title, capabilities.recipe) == ("Stream Q", "2024")
    assert capabilities.features == ["exploration", "trace_cut"]
    assert get_signal(capabilities, "entropy").unavailable_reason == "Stream Q has no actor"
    run.apply({"command": "set", "gamma": 0.9})
    assert tracker.update(run.learner, run.events) is None


def test_signals_stay_available_after_a_temporary_change_ends():
    run, tracker = start_tracking(optimizer="sgd", traces=False)
    before = tracker.update(run.learner, [])
    assert get_signal(before, "xi_bound").unavailable_reason == "There is no bound on ξ under SGD"
    assert get_signal(before, "trace_decay").unavailable_reason == "There are no traces, as λ = 0"
    assert get_signal(before, "critic_trace_l1").label == "critic gradient"
    assert before.generic_descriptions["critic_trace_l1"] == SIGNALS["critic_trace_l1"].description

    run.apply({"command": "set", "optimizer": "adaptive-obgd", "lam": 0.5, "steps": 5})
    run.advance(10)
    assert (run.learner.hyperparameters.optimizer, run.learner.hyperparameters.lam) == ("sgd", 0)
    after = tracker.update(run.learner, run.events)
    assert [optimizer.name for optimizer in after.optimizers] == ["adaptive-obgd", "sgd"]
    bound = get_signal(after, "xi_bound")
    assert (bound.unavailable_reason, bound.formula) == ("", "α·scale·max(|δ|, 1)·‖z/√v̂‖₁")
    assert get_signal(after, "trace_decay").unavailable_reason == ""
    assert get_signal(after, "critic_trace_l1").label == "critic trace"
    assert tracker.update(run.learner, []) is None
