"""An experiment that takes milliseconds per seed, for tests to vary."""

from streamx_core.experiments.loading import parse_experiment

WEIGHTED, OVER_EPISODES = "mean return (length-weighted)", "mean return (over episodes)"
INVERT = {"command": "switch_regime", "regime": "inverted"}
RESET = {"command": "reset", "parts": ["actor", "critic"]}
SMALL = {
    "question": "Does a reset help?",
    "trunk": {"steps": 2_050},
    "shift": [INVERT],
    "horizon": 1_500,
    "seeds": 3,
    "control": "keep",
    "branches": {"keep": {}, "reset": {"commands": [RESET]}},
}


def make_small_experiment(**changes):
    return parse_experiment(SMALL | changes)


def get_comparison(findings, branch, measure=WEIGHTED, kind="effect"):
    (match,) = [
        comparison
        for comparison in findings.comparisons
        if (comparison.kind, comparison.branch, comparison.measure) == (kind, branch, measure)
    ]
    return match
