"""Specializes the generic signal tables for one run: its formulas, descriptions and unavailable signals."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from streamx_core.config.agent_config import MLP, AgentConfig
from streamx_core.config.catalog import OptimizerInfo, get_catalog
from streamx_core.config.recipes import apply_recipe_defaults, get_agent_config
from streamx_core.config.run_spec import AgentSpec, RunSpec
from streamx_core.config.signals import NETWORK_NAMES, SAMPLES, SIGNALS, SignalInfo

# Signal name -> field name -> value.
_Overrides = dict[str, dict[str, Any]]


def describe_signals(
    spec: AgentSpec, signals: Iterable[SignalInfo], optimizers: Sequence[OptimizerInfo] | None = None
) -> list[SignalInfo]:
    """Return `signals` with the formulas and descriptions that hold for `spec`, as `run.json` stores them.

    `optimizers` are those that the run has used, most recent last; the default is its initial optimizer. Only signals
    whose column is always NaN are marked unavailable.
    """
    # The settings read here do not depend on the action space.
    resolved = apply_recipe_defaults(spec, None, 1, False)
    config = get_agent_config(resolved)
    layers = [
        _get_algorithm_overrides(spec, config),
        _get_optimizer_overrides(optimizers or [get_optimizer_info(resolved.optimizer or "obgd")]),
        _get_normalizer_overrides(config),
        _SERIES_OVERRIDES if _is_on_series(spec) else {},
    ]
    described = []
    for signal in signals:
        generic = get_generic_signal(signal)
        fields = {name: getattr(generic, name) for name in ("label", "description", "formula", "axis")}
        if reason := spec.get_unsupported_reason(signal.name):
            fields |= {"unavailable_reason": reason, "nan_condition": "always"}
        else:
            for overrides in layers:
                fields |= overrides.get(signal.name, {})
        described.append(replace(signal, **fields))
    return described


def describe_charted_signals(
    spec: AgentSpec,
    config: AgentConfig,
    signals: Iterable[SignalInfo],
    optimizers: Sequence[OptimizerInfo],
    uses_traces: bool,
) -> list[SignalInfo]:
    """Extend `describe_signals` for charts: also mark as unavailable the signals that carry no information so far.

    `uses_traces` is whether λ has ever been above 0.
    """
    reasons = _get_uninformative_reasons(spec, config, optimizers, uses_traces)
    overrides = {} if uses_traces else _GRADIENT_OVERRIDES
    return [
        signal
        if signal.unavailable_reason
        else replace(signal, unavailable_reason=reasons.get(signal.name, ""), **overrides.get(signal.name, {}))
        for signal in describe_signals(spec, signals, optimizers)
    ]


def get_optimizer_info(name: str) -> OptimizerInfo:
    """Return the optimizer's description, or a minimal one if its plugin is missing."""
    return get_catalog().optimizers.get(name) or OptimizerInfo(name=name, title=name)


def get_generic_signal(signal: SignalInfo) -> SignalInfo:
    """Return the entry of `SIGNALS` or `SAMPLES` with the name of `signal`, or `signal` itself if there is none."""
    return SIGNALS.get(signal.name) or SAMPLES.get(signal.name, signal)


def _is_on_series(spec: AgentSpec) -> bool:
    return isinstance(spec, RunSpec) and spec.series is not None


def _get_algorithm_overrides(spec: AgentSpec, config: AgentConfig) -> _Overrides:
    algorithm = spec.algorithm
    value, next_value = algorithm.value_formula, algorithm.next_value_formula
    reward, units = ("r̂", "scaled reward") if config.scale_rewards else ("r", "the reward's own units")
    target = f"({next_value} − η·log π(a′|s′))" if algorithm.has_soft_target else next_value
    error, error_change = f"{reward} + γ′·{target} − {value}", f"Δwᵀ(∇{value} − γ′·∇{next_value})"
    overrides: _Overrides = {
        "value": {"formula": value, "description": f"The critic's estimate before the update, in {units}."},
        "td_error": {"formula": f"δ = {error}"},
        "xi_estimate": {"formula": f"{error_change}/δ"},
    }
    if "error_scale" in algorithm.features:
        overrides["td_error"] = {
            "formula": f"δ = ({error})/σ",
            "description": "The TD target minus the critic's estimate, divided by the error scale σ.",
        }
        overrides["xi_estimate"] = {"formula": f"{error_change}/(σ·δ)"}
    if algorithm.has_soft_target:
        overrides["entropy"] = {"formula": "−log π(a|s)"}
    return overrides


def _get_optimizer_overrides(optimizers: Sequence[OptimizerInfo]) -> _Overrides:
    """Each signal is described for the most recent of `optimizers` that produces it."""
    overrides: _Overrides = {}
    for signal in (signal for optimizer in optimizers for signal in optimizer.signals):
        overrides[signal.name] = {"formula": signal.formula, "description": signal.description}
    return overrides


def _get_normalizer_overrides(config: AgentConfig) -> _Overrides:
    overrides: _Overrides = {}
    unapplied = []
    if config.reward_sum_restart == "next-episode":
        overrides["reward_std"] = {"formula": "σ = √(Var u + 1e-8), u ← γ·u + r"}
    if not config.scale_rewards:
        overrides["scaled_reward"] = {"formula": "r̂ = r"}
        overrides["prediction"] = {"formula": "(1 − γ)·v(s)"}
        unapplied.append(SIGNALS["reward_staleness"])
    if not config.normalize_observations:
        overrides["obs_rms"] = {
            "formula": "√mean(x²)",
            "description": "The root mean square of the raw next observation.",
        }
        unapplied += [signal for name, signal in SAMPLES.items() if name.startswith("obs_")]
    for signal in unapplied:
        overrides[signal.name] = {"description": f"{signal.description} Shown, but not applied."}
    return overrides


def _get_uninformative_reasons(
    spec: AgentSpec, config: AgentConfig, optimizers: Sequence[OptimizerInfo], uses_traces: bool
) -> dict[str, str]:
    reasons: dict[str, str] = {}

    def exclude_signals(reason: str, *names: str) -> None:
        reasons.update(dict.fromkeys(names, reason))

    titles = " or ".join(optimizer.title for optimizer in optimizers)
    if not any(optimizer.has_xi_bound for optimizer in optimizers):
        exclude_signals(f"There is no bound on ξ under {titles}", "xi_bound", "over_bound")
    if not any(optimizer.has_scale for optimizer in optimizers):
        exclude_signals(f"No step scale is reported under {titles}", "actor_scale", "critic_scale")
    used_signals = {signal.name for optimizer in optimizers for signal in optimizer.signals}
    for unused in get_catalog().optimizers.values():
        names = {signal.name for signal in unused.signals} - used_signals - SIGNALS.keys()
        exclude_signals(f"Only the optimizer {unused.title} reports it", *names)
    if spec.detector and (detector := get_catalog().detectors.get(spec.detector)):
        names = {name for name in ("surprise", "change_evidence") if not detector.find_signal(name)}
        exclude_signals(f"The detector {detector.title} does not report it", *names)
    if not uses_traces:
        exclude_signals(
            "There are no traces, as λ = 0", "actor_trace_old_share", "critic_trace_old_share", "trace_decay"
        )
    if not config.scale_rewards:
        exclude_signals("Rewards are not scaled", "reward_std")
    for network in NETWORK_NAMES:
        if getattr(config, f"{network}_network") == MLP and not config.hidden:
            exclude_signals("There are no hidden layers", f"{network}_rank", f"{network}_stuck_share")
    if _is_on_series(spec):
        exclude_signals("A time series has no episodes", "episode_return", "episode")
    else:
        exclude_signals(
            "Only a time series has known future values", "realised", "prediction_error", "last_value_error"
        )
    return reasons


_GRADIENT_OVERRIDES: _Overrides = {
    f"{network}_trace_l1": {
        "label": f"{network} gradient",
        "formula": "‖z‖₁, z = g",
        "description": f"The L1 norm of the {network}'s latest gradient g, which equals its trace when λ = 0.",
    }
    for network in NETWORK_NAMES
}

_SERIES_OVERRIDES: _Overrides = {
    "reward": {"formula": "y′", "description": "The target's next value, under the current regime."},
    "prediction": {
        "formula": "≈ (1 − γ)·Σ γᵏ·yₖ",
        "description": "The estimated discounted average of the target's values from the next row on, in its units.",
    },
    "realised": {
        "formula": "(1 − γ)·Σ γᵏ·yₖ",
        "nan_condition": "near the end of the series, where too few rows remain",
    },
}
