"""An experiment's curves, effects and verdicts. A large grid has hundreds of figures, so a few show at a time."""

from collections.abc import Callable, Iterable

import streamlit as st

from streamx_core.experiments.findings import Findings
from streamx_core.experiments.reporting.figures import build_curve_figure, build_effect_figure
from streamx_core.protocol.messages import ExperimentState
from streamx_frontend.experiment_figure import show_figure

_COMPARISON_LABELS = {
    "effect": "each branch minus its control",
    "interaction": "effect with the shift minus effect without it",
    "across": "each branch minus its baseline value",
    "best": "the best branches with and without the shift",
    "shift": "with the shift minus without it",
}


def show_findings(findings: Findings, state: ExperimentState) -> None:
    if findings.curves:
        with st.container(border=True):
            _show_curves(findings)
    effects, verdicts = st.columns([3, 2], border=True)
    with effects:
        _show_effects(findings)
    with verdicts.container(gap="xsmall", key="verdicts"):
        st.markdown("**Verdicts**" if state.status == "finished" else "**Verdicts so far**")
        if state.status != "finished":
            st.caption("Wait for all the seeds: stopping as soon as a verdict appears makes false ones more likely.")
        st.container(key="detail-setting").text("\n".join(filter(None, [findings.setting, findings.notes])))
        for sentence in findings.verdicts:
            st.text(sentence)


def _show_curves(findings: Findings) -> None:
    with st.container(horizontal=True):
        name = _select_option("curve", (item.name for item in findings.curves))
        cell = _select_option("cell", (item.cell for item in findings.curves if item.name == name))
    curves = next(item for item in findings.curves if (item.name, item.cell) == (name, cell))
    rows = [
        (line.branch, *point)
        for line in curves.lines
        for point in zip(curves.steps, line.mean, line.low, line.high, strict=True)
    ]
    header = ("branch", "step", "mean", "ci_low", "ci_high")
    show_figure(build_curve_figure(findings, curves), f"{name} {cell}".strip(), "curves", [header, *rows])
    st.caption("Means over seeds, with 95% intervals. Click a name to hide its line, or twice to see it alone.")


def _show_effects(findings: Findings) -> None:
    if not findings.comparisons:
        st.text("There is nothing to compare: the experiment has one branch.")
        return
    kinds = {item.kind for item in findings.comparisons}
    with st.container(horizontal=True):
        kind = _select_option(
            "difference", filter(kinds.__contains__, _COMPARISON_LABELS), _COMPARISON_LABELS.__getitem__
        )
        measure = _select_option("measure", (item.measure for item in findings.comparisons if item.kind == kind))
    comparisons = [item for item in findings.comparisons if (item.kind, item.measure) == (kind, measure)]
    rows = [
        (item.branch, item.difference.mean, item.difference.low, item.difference.high, item.verdict)
        for item in comparisons
    ]
    header = ("branch", "difference", "ci_low", "ci_high", "verdict")
    show_figure(build_effect_figure(findings, comparisons), f"{kind} {measure}", "effects", [header, *rows])
    if description := next((item.meaning for item in findings.measures if item.name == measure), None):
        st.container(key="detail-measure").text(description)
    st.caption("Paired within each seed. Bars are 95% intervals, and a shaded band is the equivalence margin.")


def _select_option(label: str, options: Iterable[str], format_option: Callable[[str], str] = str) -> str:
    distinct = list(dict.fromkeys(options))
    if len(distinct) == 1:
        return distinct[0]
    # With a key, the selection persists when the options change.
    return st.selectbox(label, distinct, format_func=format_option, key=f"findings-{label}", width=300)
