"""Builds Plotly figures of findings, as plain dicts, for the report and the dashboard."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

from streamx_core.experiments.findings import CurveSet, Findings, PairedComparison
from streamx_core.experiments.plan import NO_SHIFT
from streamx_core.experiments.reporting.text import format_estimate, get_signal_label

Figure = dict[str, Any]

# Distinguishable from each other, on both light and dark backgrounds.
_BRANCH_COLOURS = (
    "#2b8cd6",
    "#e08a00",
    "#00a273",
    "#cc6aa3",
    "#8c6fe0",
    "#d5502b",
    "#a89b00",
    "#35b5c4",
    "#a0714f",
    "#7fa650",
)
_GREY = "#808a98"
_VERDICT_COLOURS = {
    "better": "#00a273",
    "worse": "#d5502b",
    "higher": "#8c6fe0",
    "lower": "#8c6fe0",
    "equivalent": "#2b8cd6",
}


def build_curve_figure(findings: Findings, curves: CurveSet) -> Figure:
    """Plot `curves` with intervals. A branch without the shift is dotted, in its shifted counterpart's colour."""
    branches = {branch.name: branch for branch in findings.branches}
    non_control_names = [
        branch.name for branch in branches.values() if branch.cell == curves.cell and not branch.control
    ]
    bands, lines, references = [], [], dict[tuple[float | None, ...], Figure]()
    control = next(line for line in curves.lines if branches[line.branch].control)
    fork_index = sum(step < 0 for step in curves.steps)
    positive = [value for line in curves.lines for value in line.mean if value and value > 0]
    min_value = min(positive, default=1) / 2 if curves.axis == "log" else -math.inf
    for line in curves.lines:
        branch = branches[line.branch]
        shifted_name = branch.name if branch.shifted else branch.name.removesuffix(NO_SHIFT)
        colour = (
            _GREY if branch.control else _BRANCH_COLOURS[non_control_names.index(shifted_name) % len(_BRANCH_COLOURS)]
        )
        shared = {"type": "scatter", "mode": "lines", "legendgroup": line.branch}
        # Points shared with the control are drawn only once. A line identical to the control starts at the fork.
        differing_indices = (index for index, value in enumerate(line.mean) if value != control.mean[index])
        first = 0 if line is control else next(differing_indices, fork_index)
        points = list(zip(curves.steps, line.low, line.high, strict=True))[max(first - 1, 0) :]
        ends = [(step, max(low, min_value), high) for step, low, high in points if low is not None]
        outline = [(step, low) for step, low, _ in ends] + [(step, high) for step, _, high in reversed(ends)]
        band = {"x": [x for x, _ in outline], "y": [y for _, y in outline], "fill": "toself", "fillcolor": colour}
        bands.append(shared | band | {"opacity": 0.14, "line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"})
        style = {"color": colour, "width": 3 if branch.control else 1.8, "dash": "solid" if branch.shifted else "dot"}
        means = [None if index < first - 1 else value for index, value in enumerate(line.mean)]
        axes = {"x": curves.steps, "connectgaps": True}
        lines.append(shared | axes | {"y": means, "name": _escape_label(branch.label), "line": style})
        if line.reference and branch.shifted:
            reference_style = {"y": line.reference, "line": {"color": colour, "width": 1.5, "dash": "longdash"}}
            legend = {
                "name": _escape_label(f"theory: {curves.reference}"),
                "legendgroup": "",
                "showlegend": not references,
            }
            references.setdefault(tuple(line.reference), shared | axes | reference_style | legend)
    layout = _build_layout(curves.name, curves.cell, height=max(400, 110 + 20 * len(lines)))
    layout["xaxis"] = {"title": {"text": "steps from the fork"}, "zeroline": True, "zerolinecolor": _GREY}
    layout["yaxis"] = {
        "title": {"text": _escape_label(get_signal_label(curves.signal))},
        "type": curves.axis,
        "zeroline": False,
    }
    layout["yaxis"]["exponentformat"] = "power" if curves.axis == "log" else "B"
    return {"data": [*bands, *lines, *references.values()], "layout": layout | {"legend": {"tracegroupgap": 0}}}


def build_effect_figure(findings: Findings, comparisons: Sequence[PairedComparison]) -> Figure:
    """Plot `comparisons` of one measure with their intervals, coloured by verdict. The margin is shaded."""
    data = []
    for verdict in dict.fromkeys(comparison.verdict for comparison in comparisons):
        rows = {
            row: comparison.difference for row, comparison in enumerate(comparisons) if comparison.verdict == verdict
        }
        half_widths = [
            0 if estimate.high is None else estimate.high - (estimate.mean or 0) for estimate in rows.values()
        ]
        colour = _VERDICT_COLOURS.get(verdict, _GREY)
        data.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": verdict,
                "x": [estimate.mean for estimate in rows.values()],
                "y": list(rows),
                "error_x": {"array": half_widths, "color": colour, "width": 0, "thickness": 2},
                "marker": {"color": colour, "size": 9},
                "text": [format_estimate(estimate, signed=True) for estimate in rows.values()],
                "hoverinfo": "text+name",
            }
        )
    measure, count = comparisons[0].measure, len(comparisons)
    better = next((summary.better for summary in findings.measures if summary.name == measure), "lower")
    layout = _build_layout(measure, "" if better == "neither" else f"{better} is better", height=130 + 24 * count)
    layout["xaxis"] = {"title": {"text": "difference"}, "zerolinecolor": _GREY, "rangemode": "tozero"}
    layout["yaxis"] = {
        "tickvals": list(range(count)),
        "ticktext": [_escape_label(comparison.branch) for comparison in comparisons],
        "range": [count - 0.5, -0.5],
        "zeroline": False,
        "automargin": True,
        "ticklabelstandoff": 8,
    }
    shade = {"type": "rect", "fillcolor": _GREY, "opacity": 0.15, "line": {"width": 0}, "layer": "below"}
    layout["shapes"] = [
        shade | {"x0": -comparison.margin, "x1": comparison.margin, "y0": row - 0.5, "y1": row + 0.5}
        for row, comparison in enumerate(comparisons)
        if comparison.margin
    ]
    return {"data": data, "layout": layout | {"showlegend": True}}


def _build_layout(title: str, subtitle: str, height: int) -> Figure:
    heading = {"text": _escape_label(f"{title} · {subtitle}" if subtitle else title), "x": 0.01, "font": {"size": 15}}
    return {"title": heading, "height": height, "margin": {"l": 70, "r": 20, "t": 45, "b": 50}}


def _escape_label(name: str) -> str:
    """Escape `name`, because Plotly interprets HTML tags in labels."""
    return escape(name, quote=False)
