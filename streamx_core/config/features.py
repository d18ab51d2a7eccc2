"""The features that an agent can have, and the parts, settings and signals that depend on each."""

from collections.abc import Container
from typing import Literal

Recipe = Literal["2024", "2026"]
Feature = Literal["actor", "actor_trace", "exploration", "trace_cut", "prediction", "error_scale"]

_MISSING_FEATURE_REASONS: dict[Feature, str] = {
    "actor": "has no actor",
    "actor_trace": "has no actor trace",
    "exploration": "is not ε-greedy",
    "trace_cut": "does not cut its trace",
    "prediction": "learns to act, not to predict",
    "error_scale": "does not scale its error",
}

# The feature that a part, setting or signal requires. Other names that start with "actor" require the feature "actor".
_REQUIRED_FEATURES: dict[str, Feature] = {
    **dict.fromkeys(("entropy", "entropy_weight", "policy_kl"), "actor"),
    **dict.fromkeys(("actor_trace", "actor_trace_l1", "actor_trace_old_share"), "actor_trace"),
    **dict.fromkeys(("epsilon", "exploration_steps"), "exploration"),
    **dict.fromkeys(("prediction", "realised", "prediction_error", "last_value_error"), "prediction"),
    "trace_cut": "trace_cut",
    "td_error_scale": "error_scale",
}


def get_missing_feature_reason(name: str, features: Container[Feature]) -> str:
    """Return why an agent with `features` lacks `name`, worded to follow the agent's title, or "" if it has it."""
    feature = _REQUIRED_FEATURES.get(name, "actor" if name.startswith("actor_") or name == "actor" else None)
    return "" if feature is None or feature in features else _MISSING_FEATURE_REASONS[feature]
