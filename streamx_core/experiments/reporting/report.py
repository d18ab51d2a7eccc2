"""Writes report.html, a self-contained file that works offline."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from streamx_core.experiments.definition import Experiment
from streamx_core.experiments.findings import ComparisonKind, Findings, PairedComparison
from streamx_core.experiments.loading import format_experiment_toml
from streamx_core.experiments.provenance import Provenance, is_readable
from streamx_core.experiments.reporting.figures import build_curve_figure, build_effect_figure
from streamx_core.experiments.reporting.text import format_estimate, format_number
from streamx_core.store.files import replace_atomically

SECTIONS: dict[ComparisonKind, tuple[str, str]] = {
    "effect": ("Effects", "Each branch minus its control, paired by seed."),
    "interaction": (
        "Interactions with the shift",
        "Each effect with the shift minus the same effect without it. A branch that performs poorly without the "
        "shift has little return to lose, so it can appear better here.",
    ),
    "across": ("Across the grid", "Each branch minus the same branch at the baseline's values."),
    "best": ("The best branch", "The best branches with and without the shift, corrected for their selection."),
    "shift": ("Shift effect", "A branch with the shift minus the same branch without it."),
}


def write_report(findings: Findings, experiment: Experiment, provenance: Provenance, path: Path) -> None:
    sections = []
    for kind, (title, description) in SECTIONS.items():
        by_measure: dict[str, list[PairedComparison]] = {}
        for comparison in findings.comparisons:
            if comparison.kind == kind:
                by_measure.setdefault(comparison.measure, []).append(comparison)
        if by_measure:
            sections.append(
                (title, description, ((build_effect_figure(findings, rows), rows) for rows in by_measure.values()))
            )
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    templates.filters.update(format_number=format_number, format_estimate=format_estimate)
    # Figures are generated as they are written, since together they can take gigabytes.
    chunks = templates.get_template("report.html.jinja").generate(
        findings=findings,
        curves=(build_curve_figure(findings, curves) for curves in findings.curves),
        sections=sections,
        source=format_experiment_toml(experiment),
        versions={name: value for name, value in sorted(provenance.items()) if is_readable(name)},
        plotly=get_plotlyjs(),
    )
    with replace_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        file.writelines(chunks)
