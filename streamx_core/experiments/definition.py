"""The schema of an experiment file. `plan` validates the fields that can contain formulas after evaluating them."""

import keyword
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from streamx_core.config.validation import MAX_STEP, NUMERIC, InputModel, Name, StepCount
from streamx_core.errors import format_unknown_name, quote_value

MAX_SEEDS = 1_000
MAX_BRANCHES = 500
MAX_COMMANDS = 1_000
MAX_MEASURES = 20
MAX_CURVES = 10
MAX_POINTS = 500
MAX_WINDOWS = 100
FIRST_TUNING_SEED = 1_000_000_000
# For validation, so that a seed which crashes its environment cannot keep the others from running.
CHECK_SEED = 2_000_000_000

RAW_RETURN, RAW_EPISODE_RETURN, RAW_REWARD = "raw_return", "raw_episode_return", "raw_reward"
RETURNS = (RAW_RETURN, RAW_EPISODE_RETURN)
REWARD_SIGNALS = (*RETURNS, RAW_REWARD)
MEAN_RETURN = "mean return"
DIVERGED = "diverged"
# The fixed columns of results.parquet, and the variables that every experiment has.
_RESERVED_NAMES = (
    "seed",
    "branch",
    "family",
    "cell",
    "shifted",
    DIVERGED,
    "diverged_at",
    "error",
    "fork",
    "horizon",
    "n",
)
_NON_IDENTITY_FIELDS = {"name", "question", "notes", "seeds"}


def _validate_variable_name(name: str) -> str:
    if not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name):
        raise ValueError(
            f"{quote_value(name)} is not a valid variable name. Use letters, digits and _, and no Python keyword"
        )
    return name


def _validate_levels(levels: JsonValue) -> JsonValue:
    if not isinstance(levels, list | dict) or not levels:
        raise ValueError(f"expected a list of values, or a table of them by label, not {quote_value(levels)}")
    return levels


def _validate_window(window: tuple[int, int]) -> tuple[int, int]:
    if window[0] >= window[1]:
        raise ValueError(f"a window is [start, stop], and {window[0]:,} is not before {window[1]:,}")
    return window


def _wrap_single_window(windows: object) -> object:
    return [windows] if isinstance(windows, list) and windows and not isinstance(windows[0], list) else windows


Variable = Annotated[Name, AfterValidator(_validate_variable_name)]
Grid = dict[Variable, Annotated[Any, AfterValidator(_validate_levels)]]
Table = dict[str, JsonValue]
Offset = Annotated[int, Field(ge=-MAX_STEP, le=MAX_STEP), NUMERIC]
Window = Annotated[tuple[Offset, Offset], AfterValidator(_validate_window)]
Windows = Annotated[
    tuple[Window, ...], Field(min_length=1, max_length=MAX_WINDOWS), BeforeValidator(_wrap_single_window)
]
PositiveFloat = Annotated[float, Field(gt=0), NUMERIC]
SeedCount = Annotated[int, Field(ge=1, le=MAX_SEEDS), NUMERIC]
Direction = Literal["higher", "lower", "neither"]


class Measure(InputModel):
    """A scalar metric, computed for each seed and branch."""

    display_name = "a measure"

    signal: str = RAW_RETURN
    """`raw_return`, `raw_episode_return`, or a formula of signals or of samples."""
    statistic: Literal["mean", "loss", "dip", "recovery"] = "mean"
    """mean: the mean over the window. loss: the level minus that mean. dip: the level minus the lowest bin's mean.
    recovery: the steps until the signal returns to the level."""
    window: Windows | None = None
    """[start, stop] in steps from the fork, or a list of those to average over. By default, the horizon."""
    level: Windows | None = None
    """The window whose mean is the level, or one for each `window`. By default, the last tenth of the trunk."""
    smooth: StepCount | None = None
    """The bin width in steps, for a dip or a recovery. By default, 1/40 of the window."""
    tolerance: PositiveFloat | None = None
    """The distance below the level that still counts as recovered. By default, 10% of the level's magnitude."""
    better: Direction | None = None
    """By default: lower for a loss, dip or recovery, higher for a mean of raw return or reward, otherwise neither."""
    margin: PositiveFloat | None = None
    """The equivalence margin: smaller differences are negligible. Without it, only identical runs are equivalent."""

    def get_direction(self) -> Direction:
        if self.better or self.statistic != "mean":
            return self.better or "lower"
        return "higher" if self.signal in REWARD_SIGNALS else "neither"


class Curve(InputModel):
    """A signal plotted against the steps since the fork."""

    display_name = "a curve"

    signal: str = RAW_RETURN
    """As for a measure."""
    reference: str | None = None
    """A formula for the theoretical value, which may use `n`, the steps since the fork."""
    window: Window | None = None
    """By default, from a quarter of the horizon before the fork to the end of the horizon."""
    points: Annotated[int, Field(ge=2, le=MAX_POINTS), NUMERIC] = 100
    """The approximate number of points. Each is the mean over its steps."""
    axis: Literal["linear", "log"] = "linear"


class TrunkValue(InputModel):
    """A variable that is measured at the end of each seed's trunk."""

    display_name = "a value from the trunk"

    signal: str
    """A formula of signals or of samples."""
    statistic: Literal["median", "mean"] = "median"
    last: Annotated[int, Field(ge=1, le=1_000_000), NUMERIC] = 10_000
    """The number of steps before the fork that the statistic covers."""


class Branch(InputModel):
    display_name = "a branch"

    commands: JsonValue = Field(default_factory=list)
    """The branch's intervention, with `at` counted from the fork."""
    trunk: JsonValue = Field(default_factory=dict)
    """Overrides of the trunk's scenario. A branch with overrides trains its own trunk."""
    grid: Grid = Field(default_factory=dict)
    """Expands into one branch for each combination of these variables' values."""
    tune: Grid = Field(default_factory=dict)
    """The branch uses the combination of these values that is best in the first measure on the tuning seeds."""
    control: Name | None = None
    """The branch to compare it with, instead of the experiment's control."""


def _get_default_measures() -> dict[str, Table]:
    return {MEAN_RETURN: {}, "dip": {"statistic": "dip"}, "steps to recover": {"statistic": "recovery"}}


def _get_default_curves() -> dict[str, Table]:
    return {"Return": {}}


class Experiment(InputModel):
    """A question, and the runs that answer it."""

    display_name = "an experiment"

    name: Name = "experiment"
    question: Annotated[str, Field(min_length=1, max_length=1_000)]
    notes: Annotated[str, Field(max_length=10_000)] = ""
    """Shown in the report, under the question."""
    seeds: SeedCount = 30
    first_seed: Annotated[int, Field(ge=0, le=FIRST_TUNING_SEED - MAX_SEEDS), NUMERIC] = 0
    tuning_seeds: SeedCount = 5
    """The number of separate seeds on which each candidate of a `tune` is evaluated."""
    trunk: Table
    """A scenario. Its `steps` are those before the fork."""
    shift: JsonValue = Field(default_factory=list)
    """Commands for every branch, with `at` counted from the fork."""
    horizon: JsonValue
    """The number of steps after the fork for which each branch is measured."""
    branches: Annotated[dict[Name, Branch], Field(min_length=1, max_length=MAX_BRANCHES)]
    control: Name
    """The branch that the others are compared with."""
    no_shift: Literal["control", "all", "none"] = "control"
    """Which branches are also run without the shift."""
    values: dict[Variable, JsonValue] = Field(default_factory=dict)
    """Variables with one value."""
    grid: Grid = Field(default_factory=dict)
    """Each combination of these variables' values is a cell, which has all the branches."""
    baseline: dict[Variable, JsonValue] = Field(default_factory=dict)
    """For a variable of the grid, the value or label of the cells that the others are compared with."""
    from_trunk: Annotated[dict[Variable, Table], Field(max_length=MAX_MEASURES)] = Field(default_factory=dict)
    measures: Annotated[dict[Name, Table], Field(min_length=1, max_length=MAX_MEASURES)] = Field(
        default_factory=_get_default_measures
    )
    """The first measure determines the report's verdict, the test of the shift's effect, and tuning."""
    curves: Annotated[dict[Name, Table], Field(max_length=MAX_CURVES)] = Field(default_factory=_get_default_curves)

    @model_validator(mode="after")
    def _validate_controls(self) -> Self:
        branch_fields = {
            f"branches.{name}.control": branch.control for name, branch in self.branches.items() if branch.control
        }
        for field, name in ({"control": self.control} | branch_fields).items():
            if name not in self.branches:
                raise ValueError(f"{field}: {format_unknown_name('the experiment', 'branch', name, self.branches)}")
            if self.branches[name].grid:
                raise ValueError(
                    f"{field}: {quote_value(name)} has a grid of its own, and a control must be one branch"
                )
        return self

    @model_validator(mode="after")
    def _validate_unique_names(self) -> Self:
        shared = {"values": self.values, "grid": self.grid, "from_trunk": self.from_trunk, "measures": self.measures}
        for label, branch in self.branches.items():
            branch_fields = {f"branches.{label}.grid": branch.grid, f"branches.{label}.tune": branch.tune}
            seen = {*_RESERVED_NAMES, *(f"{name} censored" for name in self.measures)}
            for field, names in (shared | branch_fields).items():
                if duplicates := seen.intersection(names):
                    raise ValueError(
                        f"{field}: the name {quote_value(min(duplicates))} is already in use. Choose another name"
                    )
                seen.update(names)
        return self

    def get_seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    def get_tuning_seeds(self) -> range:
        tuned = any(branch.tune for branch in self.branches.values())
        return range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + self.tuning_seeds * tuned)

    def get_identity(self) -> str:
        """Return a string that is equal for two experiments whose seeds can be pooled."""
        return self.model_dump_json(exclude=_NON_IDENTITY_FIELDS)

    def list_changed_fields(self, other: Experiment) -> list[str]:
        """Return the fields that make the two identities differ. The order of a table's keys counts."""
        names = [name for name in Experiment.model_fields if name not in _NON_IDENTITY_FIELDS]
        return [name for name in names if self.model_dump_json(include={name}) != other.model_dump_json(include={name})]
