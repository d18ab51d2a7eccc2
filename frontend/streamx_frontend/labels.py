"""Formats a run's details, lineage and age for the pages."""

import time

from streamx_core.protocol.messages import RunState


def format_status(run: RunState) -> str:
    if run.attached and run.status == "finished":
        return "ended"
    return "compiling" if run.compiling else "stopped" if run.stopped else run.status


def format_details(run: RunState) -> str:
    return f"{run.env} · {run.agent} · {'attached' if run.attached else f'seed {run.seed}'}"


def format_lineage(run: RunState) -> str:
    """Describe the origin of a fork. Return "" for any other run."""
    if run.origin is None:
        return ""
    intervention = "; ".join(run.origin.intervention) or "no intervention"
    return f"↳ fork of {run.parent_title or 'a deleted run'} at step {run.origin.step:,}: {intervention}"


def format_full_label(run: RunState) -> str:
    return f"{run.title} · {format_details(run)} {format_lineage(run)}".strip()


def format_age(created: float) -> str:
    seconds = time.time() - created
    for unit, unit_seconds in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= unit_seconds:
            return f"{seconds // unit_seconds:.0f} {unit} ago"
    return "just now"
