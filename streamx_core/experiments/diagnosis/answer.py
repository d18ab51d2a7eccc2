"""The sentences of a diagnosis: its answer, and the signal that explains it."""

import math
from collections.abc import Mapping

import numpy as np

from streamx_core.config.commands import Restore
from streamx_core.config.signals import compute_sample_stride
from streamx_core.experiments.diagnosis.candidates import Candidate
from streamx_core.experiments.diagnosis.measures import Measure
from streamx_core.protocol.block import Block
from streamx_core.protocol.diagnosis import DiagnosisRow
from streamx_core.runtime.run import Run

# A signal is cited only beyond these values: standard deviations, a log₂ ratio, and fractions.
_MIN_MEAN_STALENESS, _MIN_STD_STALENESS, _MAX_ENTROPY_FRACTION, _MIN_STUCK_FRACTION = 1.0, 1.0, 0.6, 0.5


def format_answer(
    recommended: Candidate | None, rows: Mapping[Candidate, DiagnosisRow], measure: Measure, horizon: int
) -> str:
    """Return the one-sentence answer. `rows` is sorted, best first."""
    period, leader = f"over the next {horizon:,} steps", next(iter(rows))
    if recommended is None:
        subject = f"none of the {len(rows)} candidates clearly improves"
        if len(rows) == 1:
            subject = f"{leader.label} does not clearly improve"
        return f"Nothing helps: {subject} the {measure.title} {period}."
    row, addition = rows[recommended], ""
    change = f"{'raises' if measure.sign > 0 else 'lowers'} the {measure.title} by {format_number(row.effect)}"
    interval = f"95% interval {format_number(row.ci_low or 0)} to {format_number(row.ci_high or 0)}"
    if recommended in leader.members:
        others = " + ".join(member.label for member in leader.members if member is not recommended)
        addition = f"; adding {others} makes no clear difference"
    return f"Recommended: {recommended.label}, which {change} ({interval}) {period}{addition}."


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def explain_winner(winner: Candidate, run: Run, control: Block) -> str | None:
    """Return a sentence about what `winner` changes, from the first block of a `control` replica, or None."""
    for command in winner.commands:
        if isinstance(command, Restore) and command.regime == run.regime:
            return f"The learner was in {run.regime} before, until step {run.exit_steps[run.regime]:,}."
    # The members of a combination are in order of their own effects.
    for member in winner.members or (winner,):
        targets = member.get_targets()
        for explanation in (
            "obs_stats" in targets and _explain_observations(run, control),
            "reward_stats" in targets and _explain_rewards(control),
            "actor" in targets and _explain_policy(run, control),
            *(_explain_units(name, control) for name in ("actor", "critic") if name in targets),
        ):
            if explanation:
                return f"With no intervention, {explanation}."
    return None


def _explain_observations(run: Run, control: Block) -> str | None:
    labels = run.environment.observation_labels
    labels = labels[:: compute_sample_stride(len(labels))]
    index, offset = _find_peak(control.samples["obs_mean_staleness"])
    if abs(offset) >= _MIN_MEAN_STALENESS:
        return f"{labels[index % len(labels)]} is up to {abs(offset):.1f}σ from the normalizer's mean"
    index, log_ratio = _find_peak(control.samples["obs_std_staleness"])
    return _describe_spread(labels[index % len(labels)], log_ratio, "normalizer")


def _explain_rewards(control: Block) -> str | None:
    return _describe_spread("the reward sum", _find_peak(control["reward_staleness"])[1], "reward scaler")


def _explain_policy(run: Run, control: Block) -> str | None:
    if run.environment.actions != "discrete" or control.steps == 0:
        return None
    entropy, max_entropy = float(control["entropy"].mean()), math.log(run.environment.action_size)
    if entropy < _MAX_ENTROPY_FRACTION * max_entropy:
        return f"the policy explores little: its entropy is {entropy:.2f} of a possible {max_entropy:.2f} nats"
    return None


def _explain_units(network: str, control: Block) -> str | None:
    fractions = control.samples[f"{network}_stuck_share"]
    index, fraction = _find_peak(fractions)
    if fraction < _MIN_STUCK_FRACTION:
        return None
    layer = index % fractions.shape[1] + 1
    return f"{fraction:.0%} of the units in the {network}'s hidden layer {layer} never change sign"


def _describe_spread(subject: str, log_ratio: float, owner: str) -> str | None:
    if abs(log_ratio) < _MIN_STD_STALENESS:
        return None
    return f"the spread of {subject} reaches {2**log_ratio:.2g} times the {owner}'s σ"


def _find_peak(values: np.ndarray) -> tuple[int, float]:
    """Return the flat index and the value of the finite entry with the largest magnitude, or zeros."""
    flat = np.append(np.nan_to_num(values, posinf=0, neginf=0), 0.0)
    index = int(np.abs(flat).argmax())
    return index, float(flat[index])
