"""Derives a title for each run, such that no two runs in a data directory have the same one."""

from collections.abc import Mapping

from streamx_core.config.command_timing import resolve_exploration_steps
from streamx_core.config.run_spec import RunSpec
from streamx_core.store.schemas import RunManifest

_MAX_SETTINGS = 3
# These are either elsewhere in the title, or do not affect what the agent learns.
_OMITTED_FIELDS = {"env", "agent", "optimizer", "seed", "name", "steps", "pace", "probe_interval", "grain", "schedule"}
# These are filled in when a run is created or migrated.
_OMITTED_FIELDS |= {"cancel_followers", "connect_layers", "plugin_signals", "scale_actions"}


def assign_titles(manifests: Mapping[str, RunManifest]) -> dict[str, str]:
    """Return the titles by run id. Of runs with equal titles, all but the oldest get a suffix such as "(2)"."""
    titles: dict[str, str] = {}
    last_numbers: dict[str, int] = {}
    for run_id, manifest in sorted(manifests.items(), key=lambda item: (item[1].created, item[0])):
        title = base_title = _format_title(manifest)
        while title in last_numbers:
            last_numbers[base_title] += 1
            title = f"{base_title} ({last_numbers[base_title]})"
        titles[run_id], last_numbers[title] = title, 1
    return titles


def _format_title(manifest: RunManifest) -> str:
    spec = manifest.spec
    if spec.name:
        return spec.name
    if manifest.lineage:
        origin = manifest.lineage[0]
        return f"{'; '.join(origin.intervention) or 'no intervention'} at {origin.step:,}"
    words = [spec.series.target if spec.series else spec.env]
    if not spec.series and spec.agent != RunSpec.model_fields["agent"].default:
        words.append(spec.agent)
    if spec.optimizer:
        words.append(spec.optimizer)
    settings = _list_changed_settings(spec)
    words += settings[:_MAX_SETTINGS] + ["…"] * (len(settings) > _MAX_SETTINGS)
    return ", ".join(words + [f"seed {spec.seed}"] * (spec.seed != RunSpec.model_fields["seed"].default))


def _list_changed_settings(spec: RunSpec) -> list[str]:
    settings = spec.model_dump(mode="json", exclude=_OMITTED_FIELDS, exclude_defaults=True)
    # A stored scenario has this field even if the user left it at its default.
    default = resolve_exploration_steps(spec.model_copy(update={"exploration_steps": None})).exploration_steps
    if spec.exploration_steps == default:
        settings.pop("exploration_steps", None)
    return [
        f"{name} = {_format_value(value)}"
        for name, value in settings.items()
        if not isinstance(value, dict) and not spec.has_default_value(name)
    ]


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")
