"""Provenance: a version or digest of each component, besides the experiment file, that results depend on."""

from collections.abc import Mapping

from streamx_core.errors import InputError

Provenance = dict[str, str]
"""By component, such as "numpy version" or "module my_plugin"."""

PLUGIN_MODULES = "plugin modules"
_MAX_CHANGES_SHOWN = 8


def is_readable(component: str) -> bool:
    """Return whether a component's value is text for a reader, rather than a digest."""
    return component == PLUGIN_MODULES or component.endswith(" version")


def merge_provenance(recorded: Mapping[str, str], current: Mapping[str, str], advice: str) -> Provenance:
    """Return the union of the two, or raise an `InputError` that names each component on which they differ.

    A component that only one has is not a difference, because a module may be imported by some seeds only.
    """
    changes = [
        f"{name} (was {recorded[name]}, is {value})" if is_readable(name) else name
        for name, value in current.items()
        if recorded.get(name, value) != value
    ]
    if changes:
        if (hidden_count := len(changes) - _MAX_CHANGES_SHOWN) > 0:
            changes[_MAX_CHANGES_SHOWN:] = [f"and {hidden_count} more"]
        raise InputError(f"seeds from different code or data cannot be pooled. Changed: {'; '.join(changes)}. {advice}")
    return {**recorded, **current}
