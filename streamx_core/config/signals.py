"""The tables of signals, shared by the engine, the recorder, the charts and the docs.

The text here is generic; `signal_descriptions` specializes it for a run.
"""

from dataclasses import dataclass
from itertools import count
from math import gcd
from typing import Any, Literal

SAMPLE_INTERVAL = 100
KL_INTERVAL = 20
DENSE_KL_STEPS = 50
RECENT_HALF_LIFE = 1_000
PROBE_STATES = 128
MAX_SAMPLED_DIMENSIONS = 512
NETWORK_NAMES = ("actor", "critic")

_NAN_UNLESS_SAMPLED = f"except on every {SAMPLE_INTERVAL}th step"


@dataclass(frozen=True)
class SignalInfo:
    """The declaration of one telemetry column or sampled quantity."""

    name: str
    group: str
    label: str
    description: str
    formula: str = ""
    axis: Literal["linear", "log"] = "linear"
    dtype: Literal["int64", "float64", "float32"] = "float32"
    nan_condition: str = ""
    """When NaN marks a missing value, worded to follow "missing". If empty, NaN is a numerical error."""
    sparse: bool = False
    """Whether it is measured only on some steps, so that charts connect its values across the gaps."""
    unavailable_reason: str = ""
    """Why a run lacks it, such as "Stream Q has no actor", or empty. In `run.json`, such a column is all NaN."""


def compute_sample_stride(dimensions: int) -> int:
    """Return the stride that samples at most `MAX_SAMPLED_DIMENSIONS` of an observation's `dimensions`."""
    # A stride with a factor in common with an image's width would sample only a few of its columns.
    min_stride = -(-dimensions // MAX_SAMPLED_DIMENSIONS)
    return next(stride for stride in count(min_stride) if gcd(stride, dimensions) == 1)


def _index_by_name(*signals: SignalInfo) -> dict[str, SignalInfo]:
    return {signal.name: signal for signal in signals}


def _create_network_signals(
    suffix: str, group: str, label: str, description: str, *args: Any, **kwargs: Any
) -> list[SignalInfo]:
    return [
        SignalInfo(f"{network}_{suffix}", group, f"{network} {label}", description.format(network), *args, **kwargs)
        for network in NETWORK_NAMES
    ]


SIGNALS = _index_by_name(
    SignalInfo("step", "Position", "step", "The number of steps before this one.", dtype="int64"),
    SignalInfo("episode", "Position", "episode", "The number of episodes that ended before this step.", dtype="int64"),
    SignalInfo("regime", "Position", "regime", "The regime's index in the run's list; 0 is base.", dtype="int64"),
    SignalInfo("reward", "Outcome", "reward", "The reward under the current regime, unscaled.", "r", dtype="float64"),
    SignalInfo(
        "episode_return",
        "Outcome",
        "return",
        "The undiscounted sum of an episode's rewards.",
        "G = Σ r",
        dtype="float64",
        nan_condition="except on an episode's last step",
        sparse=True,
    ),
    SignalInfo(
        "value", "Learning", "value", "The critic's estimate before the update, in scaled reward.", "v(s), or q(s, a)"
    ),
    SignalInfo(
        "td_error", "Learning", "TD error", "The TD target minus the critic's estimate.", "δ = r̂ + γ′·v(s′) − v(s)"
    ),
    SignalInfo(
        "td_error_scale",
        "Learning",
        "error scale",
        "The estimated standard deviation of the TD error, by which AVG divides it.",
        "σ² = Var r̃ + Var γ′·mean G²",
        "log",
    ),
    SignalInfo(
        "entropy",
        "Learning",
        "entropy",
        "The policy's entropy at the current state, in nats. For a squashed policy, a one-sample estimate.",
        "−E[log π(·|s)]",
    ),
    SignalInfo("epsilon", "Learning", "ε", "The probability of a random action.", "ε"),
    SignalInfo(
        "prediction",
        "Learning",
        "prediction",
        "The estimated discounted average of the rewards from this step on, in reward units.",
        "(1 − γ)·σ·v(s)",
        dtype="float64",
    ),
    SignalInfo(
        "realised",
        "Learning",
        "realised",
        "The actual discounted average, which the prediction estimates.",
        "(1 − γ)·Σ γᵏ·rₖ",
        dtype="float64",
        nan_condition="unless the run is on a time series, and near its end",
    ),
    SignalInfo(
        "prediction_error",
        "Learning",
        "prediction error",
        "The absolute error of the prediction ŷ, in the target's units.",
        "|ŷ − realised|",
        nan_condition="where realised is missing",
    ),
    SignalInfo(
        "last_value_error",
        "Learning",
        "last-value error",
        "The absolute error of the baseline that predicts the target's current value.",
        "|y − realised|",
        nan_condition="where realised is missing",
    ),
    SignalInfo(
        "xi",
        "Step size",
        "ξ measured",
        "The fraction of the error that the critic's update removed; above 1 it overshot.",
        "ξ = (δ − δ₊)/δ",
        nan_condition="where δ is too small for float32 to resolve the quotient",
    ),
    SignalInfo("xi_estimate", "Step size", "ξ estimated", "The first-order estimate of ξ.", "Δwᵀ(∇v(s) − γ′·∇v(s′))/δ"),
    SignalInfo(
        "xi_bound",
        "Step size",
        "ξ bound",
        "ObGD's heuristic bound on ξ, which it keeps at or below 1/κ.",
        "α·scale·max(|δ|, 1)·‖z‖₁",
        nan_condition="unless the optimizer reports it, as ObGD and adaptive ObGD do",
    ),
    *_create_network_signals(
        "scale",
        "Step size",
        "scale",
        "The factor by which ObGD scaled down the {}'s step.",
        "min(1/(α·κ·max(|δ|, 1)·‖z‖₁), 1)",
        "log",
        nan_condition="unless the optimizer reports it, as ObGD, adaptive ObGD and backtracking do",
    ),
    *_create_network_signals("update_l1", "Step size", "update", "The L1 norm of the {}'s update.", "‖Δw‖₁", "log"),
    *_create_network_signals(
        "trace_l1", "Traces", "trace", "The L1 norm of the {}'s trace, after accumulation and before any reset.", "‖z‖₁"
    ),
    SignalInfo("scaled_reward", "Normalizers", "scaled reward", "The reward that the agent learns from.", "r̂ = r/σ"),
    SignalInfo(
        "reward_std",
        "Normalizers",
        "reward scale",
        "The running standard deviation of the discounted reward sum, which divides rewards; 1 without scaling.",
        "σ = √(Var u + 1e-8), u ← γ′·u + r",
        "log",
    ),
    SignalInfo(
        "obs_count",
        "Normalizers",
        "observations",
        "The number of observations in the normalizer's statistics.",
        dtype="int64",
    ),
    SignalInfo(
        "obs_rms",
        "Normalizers",
        "observation RMS",
        "The root mean square of the normalized next observation.",
        "√mean(((x − μ)/σ)²)",
    ),
    SignalInfo(
        "reward_staleness",
        "Normalizers",
        "reward staleness",
        "The log₂ ratio of the reward sum's recent standard deviation to the normalizer's.",
        "log₂(σ_recent/σ)",
        nan_condition=_NAN_UNLESS_SAMPLED,
        sparse=True,
    ),
    *_create_network_signals(
        "trace_old_share",
        "Traces",
        "old share",
        "The fraction of the {}'s trace that dates from before the last switch.",
        "‖z_old‖₁/(‖z_old‖₁ + ‖z − z_old‖₁)",
        nan_condition="before the first switch",
    ),
    SignalInfo(
        "trace_decay",
        "Traces",
        "(γλ)ᵏ",
        "The fraction of a trace that remains from decay alone, k steps after the last switch.",
        "(γλ)ᵏ",
        nan_condition="before the first switch",
    ),
    SignalInfo(
        "policy_kl",
        "Plasticity",
        "policy change",
        "The KL divergence that the update caused at the current state, in nats: the actor's counterpart of ξ.",
        "KL(π(·|s) ‖ π₊(·|s))",
        "log",
        nan_condition=f"except on every {KL_INTERVAL}th step, and the {DENSE_KL_STEPS} steps after an intervention",
        sparse=True,
    ),
    *_create_network_signals(
        "weight_l2",
        "Plasticity",
        "weights",
        "The L2 norm of the {}'s weights.",
        "‖w‖₂",
        nan_condition=_NAN_UNLESS_SAMPLED,
        sparse=True,
    ),
    SignalInfo(
        "surprise",
        "Detection",
        "surprise",
        "The prediction error of the believed regime's transition model, averaged over its targets. "
        "d is the input's squared Mahalanobis distance per dimension, at least 1.",
        "min(log(1 + z²/d), 3)",
        nan_condition="in the first steps of a regime, until it has a model",
    ),
    SignalInfo(
        "change_evidence",
        "Detection",
        "evidence",
        "The evidence that the regime has changed, as a fraction of the detection threshold.",
        "max(cumulative sum / threshold)",
    ),
    SignalInfo(
        "believed_regime",
        "Detection",
        "believed regime",
        "The regime that the agent believes it is in. The detector numbers regimes from 0, in order of discovery.",
    ),
)

# One value per sampled observation dimension or, in the group Plasticity, per hidden layer.
# Taken before every SAMPLE_INTERVAL-th step, and just before and after every command.
SAMPLES = _index_by_name(
    SignalInfo("obs_mean", "Normalizers", "observation mean", "The normalizer's running mean.", "μ"),
    SignalInfo(
        "obs_std", "Normalizers", "observation deviation", "The normalizer's running standard deviation.", "σ", "log"
    ),
    SignalInfo(
        "obs_mean_staleness",
        "Normalizers",
        "mean staleness",
        "The recent mean minus the normalizer's, in standard deviations.",
        "(μ_recent − μ)/σ",
    ),
    SignalInfo(
        "obs_std_staleness",
        "Normalizers",
        "deviation staleness",
        "The log₂ ratio of the recent standard deviation to the normalizer's.",
        "log₂(σ_recent/σ)",
    ),
    *_create_network_signals(
        "rank",
        "Plasticity",
        "effective rank",
        f"The effective rank of each of the {{}}'s layers over {PROBE_STATES} recent states, at the last probe.",
        "exp(−Σ pᵢ log pᵢ), pᵢ = σᵢ/Σσ",
        nan_condition="before the first probe",
    ),
    *_create_network_signals(
        "stuck_share",
        "Plasticity",
        "stuck units",
        f"In each of the {{}}'s layers, the fraction of units that kept one sign over {PROBE_STATES} recent states.",
        "units of one sign / all units",
        nan_condition="before the first probe",
    ),
)
