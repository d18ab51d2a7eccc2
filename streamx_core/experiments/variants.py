"""The variants in which a measure or curve of `raw_return` is reported, each under an unambiguous name.

Every variant is recorded for every seed, because only a run shows whether its task has episodes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from streamx_core.errors import InputError, quote_value
from streamx_core.experiments.definition import (
    MEAN_RETURN,
    RAW_EPISODE_RETURN,
    RAW_RETURN,
    RAW_REWARD,
    Experiment,
    Table,
)

LENGTH_WEIGHTED, OVER_EPISODES, PER_STEP = " (length-weighted)", " (over episodes)", " (reward per step)"

# These are in units of return.
_NOT_FOR_REWARD = ("margin", "tolerance", "reference")


@dataclass(frozen=True)
class Variant:
    source: str
    """The name in the experiment file."""
    table: Table
    task: Literal["any", "episodic", "continuing"] = "any"
    """The kind of task on which it is reported."""


@dataclass(frozen=True)
class Variants:
    """By reported name, in the order in which a seed's file stores them."""

    measures: dict[str, Variant]
    curves: dict[str, Variant]

    @classmethod
    def from_experiment(cls, experiment: Experiment, format_version: int) -> Variants:
        groups = []
        for field, tables in (("measures", experiment.measures), ("curves", experiment.curves)):
            variants: dict[str, Variant] = {}
            for source, table in tables.items():
                expanded = list(_expand(source, table, is_curve=field == "curves"))
                if format_version == 1:
                    # Format 1 recorded only the first variant, whatever the task.
                    expanded = [(expanded[0][0], Variant(source, table))]
                for name, variant in expanded:
                    # A generated name must not replace one that the file defines.
                    if name != source and name in tables:
                        name = f"{source}: {name}"
                    if name in variants:
                        raise InputError(
                            f"{field}: two would be reported as {quote_value(name)}. Rename {quote_value(source)}"
                        )
                    variants[name] = variant
            groups.append(variants)
        return cls(*groups)


def select_reported(variants: Mapping[str, Variant], *, episodic: bool, continuing: bool) -> list[str]:
    """Return the names to report, given which kinds of task the runs turned out to be.

    Where there are both, reward per step comes before return, since every run has a value for it.
    """
    is_reported = {"any": True, "episodic": episodic or not continuing, "continuing": continuing}
    sources = list(dict.fromkeys(variant.source for variant in variants.values()))
    names = [name for name, variant in variants.items() if is_reported[variant.task]]
    return sorted(names, key=lambda name: (sources.index(variants[name].source), variants[name].task != "continuing"))


def _expand(source: str, table: Table, *, is_curve: bool) -> Iterator[tuple[str, Variant]]:
    signal = table.get("signal", RAW_RETURN)
    if signal != RAW_RETURN:
        yield source, Variant(source, table)
        return
    is_mean = table.get("statistic", "mean") in ("mean", "loss")
    yield source + LENGTH_WEIGHTED * is_mean, Variant(source, table, "episodic")
    if is_mean and not is_curve:
        yield source + OVER_EPISODES, Variant(source, table | {"signal": RAW_EPISODE_RETURN}, "episodic")
    name = {MEAN_RETURN: "reward per step", "Return": "Reward per step"}.get(source, source + PER_STEP)
    fields = {key: value for key, value in table.items() if key not in _NOT_FOR_REWARD}
    yield name, Variant(source, fields | {"signal": RAW_REWARD}, "continuing")
