"""Formats findings as sentences."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from streamx_core.experiments.definition import RAW_EPISODE_RETURN, RAW_RETURN, RAW_REWARD, Measure
from streamx_core.experiments.findings import BranchSummary, Estimate, PairedComparison, SeedFailure
from streamx_core.experiments.plan import NO_SHIFT

_MAX_LISTED = 12
_SHIFT_EFFECT_VERDICTS = ("worse", "higher", "lower")
_SIGNAL_LABELS = {
    RAW_RETURN: "length-weighted return",
    RAW_EPISODE_RETURN: "return per episode",
    RAW_REWARD: "reward per step",
}


def get_signal_label(signal: str) -> str:
    return _SIGNAL_LABELS.get(signal, signal)


def format_number(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return "–"
    text = f"{abs(value):,.0f}" if 100 <= abs(value) < 1e9 else f"{abs(value):.3g}"
    return ("−" if value < 0 else "+" if signed and value > 0 else "") + text


def format_estimate(estimate: Estimate, *, signed: bool = False) -> str:
    mean, low, high = (format_number(value, signed=signed) for value in (estimate.mean, estimate.low, estimate.high))
    return mean if estimate.low is None else f"{mean} [{low}, {high}]"


def describe_measure(measure: Measure) -> str:
    window, level = (_format_windows(windows or ()) for windows in (measure.window, measure.level))
    signal = get_signal_label(measure.signal)
    return {
        "mean": f"The mean of {signal} over {window}.",
        "loss": f"The mean of {signal} over {level} minus its mean over {window}.",
        "dip": f"The mean of {signal} over {level} minus its lowest bin mean in {window}.",
        "recovery": f"The steps from the first drop of {signal} in {window} until it returns near its mean "
        f"over {level}. A seed that never recovers is censored at the end, so the mean is then a lower bound.",
    }[measure.statistic]


def describe_failures(failures: Sequence[SeedFailure], branch_count: int, tuning_seeds: Sequence[int]) -> list[str]:
    sentences = []
    for failure in failures[:_MAX_LISTED]:
        scope = "" if len(failure.branches) == branch_count else f" in {_format_list(failure.branches)}"
        verb = "counts" if len(failure.seeds) == 1 else "count"
        sentences.append(
            f"{_format_seeds(failure.seeds)} failed{scope}, and {verb} as the worst value: {failure.cause}."
        )
    if others := sorted({seed for failure in failures[_MAX_LISTED:] for seed in failure.seeds}):
        sentences.append(f"{_format_seeds(others)} failed for other causes, which are listed in results.parquet.")
    if tuning_seeds:
        sentences.append(f"{_format_seeds(tuning_seeds)} failed in tuning, which counts against a candidate.")
    return sentences


def _format_seeds(seeds: Sequence[int]) -> str:
    return f"Seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"


def describe_verdicts(
    comparisons: Sequence[PairedComparison],
    branches: Sequence[BranchSummary],
    best_pairs: Sequence[tuple[BranchSummary, BranchSummary]],
    seed_count: int,
    shift_check_arms: Collection[str],
    primary: Collection[str],
) -> list[str]:
    """Return sentences for all comparisons in the `primary` measures, and for significant differences in others.

    `shift_check_arms` names the branches for which the effect of the shift is stated.
    """
    diverged = [
        f"{branch.name} ({count} of {seed_count})" for branch in branches if (count := branch.diverged - branch.failed)
    ]
    causes = _format_list(list(dict.fromkeys(error for branch in branches for error in branch.errors)))
    divergence = (
        [f"Diverged seeds count as the worst value: {_format_list(diverged)}. Cause: {causes}."] if diverged else []
    )
    if seed_count < 2:
        return ["One seed gives no verdict." if seed_count else "No seed has finished yet.", *divergence]
    by_name = {branch.name: branch for branch in branches}
    sentences = []
    for cell in dict.fromkeys(branch.cell for branch in branches):
        cell_comparisons = [comparison for comparison in comparisons if comparison.cell == cell]
        checks: dict[str, list[PairedComparison]] = {}
        for comparison in cell_comparisons:
            if comparison.kind == "shift" and comparison.branch in shift_check_arms:
                checks.setdefault(comparison.branch, []).append(comparison)
        cell_sentences = [
            *(_describe_shift_effect(by_name[name], primary, *by_measure) for name, by_measure in checks.items()),
            *_describe_differences(cell_comparisons, by_name, primary),
            *(_describe_best_branch(pair, cell_comparisons) for pair in best_pairs if pair[0].cell == cell),
        ]
        sentences += [f"[{cell}] {sentence}" if cell else sentence for sentence in cell_sentences]
    return sentences + divergence


def describe_tuning(label: str, chosen: Mapping[str, str], range_ends: Mapping[str, str]) -> str:
    """Describe the `chosen` values. `range_ends` has "smallest" or "largest" for those at an end of their range."""
    choices = (
        f"{name}={value}"
        + (f" (the {range_ends[name]} tried, so the optimum may be outside the range)" if name in range_ends else "")
        for name, value in chosen.items()
    )
    return f"For {label}, tuning chose {', '.join(choices)}."


def _describe_shift_effect(
    branch: BranchSummary, primary: Collection[str], check: PairedComparison, *others: PairedComparison
) -> str:
    if check.verdict == "no verdict":
        return f"The effect of the shift could not be tested: {check.note}."
    subject = "the control's" if branch.control else f"for {branch.label},"
    changes = [_describe_change(comparison) for comparison in (check, *others) if comparison.measure in primary]
    change = f"{subject} {', and its '.join(changes)}"
    if check.verdict in _SHIFT_EFFECT_VERDICTS:
        return f"The shift had an effect: compared with no shift, {change}."
    if affected := [
        _describe_change(comparison) for comparison in others if comparison.verdict in _SHIFT_EFFECT_VERDICTS
    ]:
        unaffected = ", and its ".join(text for text in changes if text not in affected)
        change = f"{subject} {unaffected}, but {' and '.join(affected)}"
        return f"The shift affected only other measures: compared with no shift, {change}."
    if check.verdict == "better":
        return f"The shift improved performance: compared with no shift, {change}."
    return (
        "No effect of the shift was detected, so the results may say little about adaptation: "
        f"compared with no shift, {change}."
    )


def _describe_change(check: PairedComparison) -> str:
    return f"{check.measure} changes by {format_estimate(check.difference, signed=True)}"


def _describe_differences(
    comparisons: Sequence[PairedComparison], by_name: dict[str, BranchSummary], primary: Collection[str]
) -> Iterator[str]:
    groups: dict[str, dict[str, list[str]]] = {}
    for comparison in comparisons:
        branch, other = by_name[comparison.branch], by_name[comparison.against]
        prefixes = {
            "effect": f"In {comparison.measure}, compared with {other.label}",
            "interaction": f"In the shift's effect on {comparison.measure}, compared with {other.label}",
            "across": f"In {comparison.measure}, compared with the same branch at {other.cell}",
        }
        if comparison.kind in prefixes and (
            comparison.measure in primary or comparison.verdict in ("better", "worse", "higher", "lower")
        ):
            verdict: str = comparison.verdict
            if verdict == "equivalent" and comparison.margin:
                verdict += f" within ±{format_number(comparison.margin)}"
            note = f"; {comparison.note}" if comparison.note else ""
            entry = f"{branch.label} ({format_estimate(comparison.difference, signed=True)}{note})"
            groups.setdefault(prefixes[comparison.kind], {}).setdefault(verdict, []).append(entry)
    for prefix, by_verdict in groups.items():
        for verdict, entries in by_verdict.items():
            is_single = len(entries) == 1
            verb = ("gets" if is_single else "get") if verdict == "no verdict" else ("is" if is_single else "are")
            subject = "this branch" if is_single else "these branches"
            yield f"{prefix}, {subject} {verb} {verdict}: {_format_list(entries)}."


def _describe_best_branch(pair: tuple[BranchSummary, BranchSummary], comparisons: Sequence[PairedComparison]) -> str:
    shifted, unshifted = pair
    tests = [comparison for comparison in comparisons if comparison.kind == "best"]
    if not tests:
        return f"The best branch is the same with the shift and without: {shifted.label}."
    is_significant = all(comparison.verdict == "better" for comparison in tests)
    differences = " and ".join(format_estimate(comparison.difference, signed=True) for comparison in tests)
    return (
        f"The best branch {'changes' if is_significant else 'does not change significantly'} with the shift. "
        f"{shifted.label} is best with it, and {unshifted.label.removesuffix(NO_SHIFT)} without. "
        f"Where each is best, it differs from the other by {differences}."
    )


def _format_list(entries: Sequence[str]) -> str:
    hidden_count = len(entries) - _MAX_LISTED
    return "; ".join(entries[:_MAX_LISTED]) + (f"; and {hidden_count} more" if hidden_count > 0 else "")


def _format_windows(windows: Sequence[tuple[int, int]]) -> str:
    spans = dict.fromkeys(f"{start:,} to {stop:,}".replace("-", "−") for start, stop in windows)
    return "steps " + " and ".join(spans)
