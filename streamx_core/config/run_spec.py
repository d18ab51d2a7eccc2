"""`RunSpec`, the specification of a run, and its TOML form, the scenario file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

import tomli_w
from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from streamx_core.config.agent_config import MAX_MEMORY_CAPACITY, AgentConfig
from streamx_core.config.catalog import AgentInfo, InCatalog, get_catalog
from streamx_core.config.commands import Command, Evaluate, Parts
from streamx_core.config.features import Feature, Recipe
from streamx_core.config.formulas import MAX_FORMULAS, Formula, SignalName, sort_formulas
from streamx_core.config.hyperparameters import Hyperparameters
from streamx_core.config.regimes import BASE, MAX_REGIMES, Regime
from streamx_core.config.validation import (
    MAX_STEP,
    NUMERIC,
    InputModel,
    Name,
    Pace,
    Step,
    StepCount,
    validate_input,
    with_optional_fields,
)
from streamx_core.errors import InputError

MAX_SCHEDULE = 100_000
MAX_PLUGIN_SIGNALS = 32
DEFAULT_DETECTOR = "transition-model"
# The `env` of a run on a time series.
SERIES = "series"
# The value of a series' `missing` or `time` that declares that there is none.
NONE = "none"

if TYPE_CHECKING:

    class _AgentFields(Hyperparameters):
        hidden: tuple[int, ...] | None = None
        actor_network: str | None = None
        critic_network: str | None = None
        traces: bool | None = None
else:
    _AgentFields = with_optional_fields(Hyperparameters, AgentConfig)


class AgentSpec(_AgentFields):
    """The settings that determine how an agent learns. A field that is None takes its value from the recipe."""

    display_name = "an agent"

    agent: Annotated[Name, InCatalog("agent")] = "stream-ac"
    """The learning algorithm."""
    recipe: Annotated[Recipe, BeforeValidator(str)] | None = None
    """The version of the paper whose defaults apply. By default 2024; Stream RAC exists only in 2026."""
    preset: Literal["classic"] | None = None
    """"classic" selects the textbook algorithm with Adam, and none of the stabilization techniques."""
    seed: Annotated[int, Field(ge=0, lt=2**53), NUMERIC] = 0
    """Seeds the weights, the agent's sampling and the environment."""
    memory: Literal["none", "oracle", "detected"] = "none"
    """Keep a separate state per regime, and restore it when the regime recurs. "oracle" uses the true regime."""
    memory_parts: Parts = ("actor", "critic", "obs_stats", "reward_stats", "optimizer")
    """The parts that are stored per regime. The other parts are shared."""
    memory_capacity: Annotated[int, Field(ge=2, le=MAX_MEMORY_CAPACITY), NUMERIC] = 8
    """The maximum number of stored regimes. Beyond it, the least recently used is evicted."""
    detect_changes: bool = False
    """Detect and log regime changes, even if `memory` does not act on them."""
    detector: Annotated[Name, InCatalog("detector")] | None = None
    """The change detector, by default "transition-model". Naming one turns detection on."""
    plugin_signals: (
        Annotated[tuple[Annotated[Name, InCatalog("signal")], ...], Field(max_length=MAX_PLUGIN_SIGNALS)] | None
    ) = None
    """The registered signals to compute. By default, all that suit the agent."""

    @property
    def is_detection_enabled(self) -> bool:
        return self.detect_changes or self.memory == "detected" or self.detector is not None

    @property
    def effective_detector(self) -> str | None:
        return self.detector or DEFAULT_DETECTOR if self.is_detection_enabled else None

    def get_unsupported_reason(self, name: str) -> str:
        """Return why this agent has no part, setting or signal called `name`, or "" if it has one."""
        if name in ("surprise", "change_evidence") and not self.is_detection_enabled:
            return "Change detection is off"
        if name in ("believed_regime", "memory_capacity") and not self.is_detection_enabled and self.memory == "none":
            return "Regime memory and change detection are off"
        if name == "memory_parts" and self.memory == "none":
            return "Regime memory is off"
        return self.algorithm.get_unsupported_reason(name)

    @property
    def algorithm(self) -> AgentInfo:
        """The agent's description. A stored run's agent whose plugin is missing is assumed to have every feature."""
        agents = get_catalog().agents
        return agents.get(self.agent) or AgentInfo(name=self.agent, title=self.agent, features=get_args(Feature))

    @property
    def effective_recipe(self) -> Recipe:
        return self.recipe or self.algorithm.recipes[0]

    def has_default_value(self, name: str) -> bool:
        field, value = AgentSpec.model_fields.get(name), getattr(self, name)
        return value == (field.default if field else None) or any(
            (parameter.name, parameter.default) == (name, value) for parameter in get_catalog().list_hyperparameters()
        )

    @model_validator(mode="after")
    def _validate_for_algorithm(self) -> Self:
        algorithm = self.algorithm
        if self.effective_recipe not in algorithm.recipes:
            raise ValueError(f"recipe: {algorithm.title} has only the recipe {algorithm.recipes[0]}")
        for name in [*AgentSpec.model_fields, *(self.model_extra or ())]:
            if (reason := self.get_unsupported_reason(name)) and not self.has_default_value(name):
                raise ValueError(f"{name}: {reason}, so leave this out")
        if all(map(self.get_unsupported_reason, self.memory_parts)):
            raise ValueError(f"memory_parts: {self.get_unsupported_reason(self.memory_parts[0])}")
        if self.traces is False and self.lam:
            raise ValueError(f"lam: λ = {self.lam:g} needs traces, and traces = false")
        return self


def _coerce_to_strings(value: object) -> object:
    """Accept one value in place of a list, and numbers in place of text, as in `missing = -200`."""
    values = value if isinstance(value, list | tuple) else [value]
    return None if value is None else [str(item) if type(item) in (int, float) else item for item in values]


def _coerce_decimal_mark(value: object) -> object:
    return {"point": ".", "dot": ".", "comma": ","}.get(value, value) if isinstance(value, str) else value


def _parse_marker(text: str) -> float | None:
    text = text.strip().replace(",", ".").replace("−", "-")
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) else None


DecimalMark = Literal[".", ","]
_Strings = Annotated[tuple[str, ...] | None, BeforeValidator(_coerce_to_strings)]


class SeriesOptions(InputModel):
    """Options for reading a CSV file. A field that is None is inferred, and the file must then be unambiguous."""

    inputs: tuple[str, ...] | None = None
    """The input columns in addition to the target. By default, all numeric columns."""
    missing: _Strings = None
    """Missing-value markers, such as -200. "none" declares that there are no others."""
    time: _Strings = None
    """The time columns. "none" declares that there is no time column."""
    order: Literal["oldest-first", "newest-first"] | None = None
    """The order of the file's rows. By default, it is inferred from the time columns."""
    decimal: Annotated[DecimalMark | None, BeforeValidator(_coerce_decimal_mark)] = None
    """The decimal mark. The other mark separates thousands."""
    header_row: Annotated[int, Field(ge=1, le=10**6), NUMERIC] | None = None
    """The line that holds the column names, counted from 1."""

    @property
    def numeric_markers(self) -> list[float]:
        return [value for text in self.missing or () if (value := _parse_marker(text)) is not None]

    @property
    def text_markers(self) -> list[str]:
        return [text.strip() for text in self.missing or () if _parse_marker(text) is None]


class _SeriesSource(InputModel):
    file: Annotated[str, Field(pattern=r"^[^\x00]+$")]
    """The CSV file. In a scenario file, a relative path is relative to that file's directory."""
    target: str
    """The column to predict. Its next value is each step's reward."""


class SeriesSpec(SeriesOptions, _SeriesSource):
    """A time series in a CSV file."""

    display_name = "a series"

    view: Literal["deviation", "raw", "smoothed"] = "deviation"
    """Input preprocessing: subtract a moving average (β = 0.99), none, or a moving average alone (β = 0.999)."""
    learn: Literal["changes", "levels"] = "changes"
    """Whether the agent predicts the target's changes, which are added to its last value, or its values."""
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    """The file's SHA-256 digest. If it is set, a file with other contents is rejected."""
    recorded_means: Annotated[tuple[tuple[Step, Step, float], ...], Field(max_length=100)] | None = None
    """For a run stored in format 1: the target's means over ranges of steps, which select the reading options."""

    @property
    def options(self) -> SeriesOptions:
        return SeriesOptions(**{name: getattr(self, name) for name in SeriesOptions.model_fields})


def validate_for_series(settings: AgentSpec | Command) -> None:
    """Raise `InputError` if `settings` sets γ to 1 or is an evaluation, which a time series does not support."""
    if dict(settings).get("gamma") == 1:
        raise InputError("gamma: must be below 1 on a series, since the discounted average is undefined at 1")
    if isinstance(settings, Evaluate):
        raise InputError('command: a series has no episodes to evaluate. Compare "prediction" with "realised"')


def _coerce_to_int(value: object) -> object:
    """Convert a string of digits. Pydantic does this for `int` fields, but not for literals."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


class RunSpec(AgentSpec):
    """A scenario: an environment, an agent, regimes and a schedule of commands."""

    display_name = "a scenario"

    env: Name = "CartPole-v1"
    """The id of a registered Gymnasium environment."""
    series: SeriesSpec | None = None
    """A time series to predict, instead of an environment. The agent is Stream TD, and each step is one row."""
    name: Name | None = None
    """A label for the list of runs."""
    steps: StepCount = 1_000_000
    """The step budget."""
    pace: Pace | None = None
    """The speed limit in steps per second. By default, the run goes at full speed."""
    probe_interval: Annotated[int, Field(ge=200, le=10**9), NUMERIC] = 10_000
    """Steps between measurements of each layer's effective rank and stuck units. Only `recycle_units` depends on it."""
    grain: Annotated[Literal[1, 64, 512, 4096], BeforeValidator(_coerce_to_int), NUMERIC] = 1
    """Steps per recorded row. Above 1, a row stores each signal's minimum, mean and maximum, to save disk space."""
    regimes: Annotated[dict[Name, Regime], Field(max_length=MAX_REGIMES)] = Field(default_factory=dict)
    """Regimes by name. They extend the environment's ready-made regimes, and replace any with the same name."""
    ready_made_regimes: Annotated[dict[Name, Regime], Field(max_length=MAX_REGIMES)] | None = None
    """Replaces the environment's ready-made regimes. Set in the scenario of a run stored with a different list."""
    cancel_followers: bool = True
    """Cancelling a command also cancels those that follow it. False in the scenario of a run stored in format 1."""
    signals: Annotated[dict[SignalName, Formula], Field(max_length=MAX_FORMULAS)] = Field(default_factory=dict)
    """Further signals by name, each a formula over the others."""
    schedule: Annotated[tuple[Command, ...], Field(max_length=MAX_SCHEDULE)] = ()
    """Commands to apply during the run. Commands at the same step take effect in the order listed."""

    def with_series(self, **changes: object) -> Self:
        """Return a copy with `changes` applied to `series`, or `self` if there is no series."""
        return self.model_copy(update={"series": self.series.model_copy(update=changes)}) if self.series else self

    @model_validator(mode="before")
    @classmethod
    def _apply_series_defaults(cls, data: object) -> object:
        if isinstance(data, Mapping) and data.get("series") is not None:
            return {"env": SERIES, "agent": "stream-td", "steps": MAX_STEP, **data}
        return data

    @model_validator(mode="after")
    def _validate_series(self) -> Self:
        if self.series is None:
            if self.env == SERIES:
                raise ValueError("series: set its file and target, or choose another env")
            return self
        if self.env != SERIES:
            raise ValueError("env: a scenario has either an env or a series, not both")
        if self.algorithm.get_unsupported_reason("prediction"):
            raise ValueError(f'agent: a series has no actions, so the agent must be "stream-td", not "{self.agent}"')
        validate_for_series(self)
        return self

    @model_validator(mode="after")
    def _validate_formula_order(self) -> Self:
        sort_formulas(self.signals)
        return self

    @model_validator(mode="after")
    def _validate_base_regime(self) -> Self:
        if self.regimes.get(BASE, Regime()) != Regime():
            raise ValueError(f'regimes.{BASE}: "{BASE}" is the unchanged environment. Give this regime another name')
        return self


_RUN_SPEC_ADAPTER = TypeAdapter(RunSpec)


def parse_spec(data: object) -> RunSpec:
    """Validate `data` as a scenario. Raises `InputError` if it is invalid."""
    return validate_input(_RUN_SPEC_ADAPTER, data)


def read_toml(path: str | Path, file_kind: str) -> dict[str, Any]:
    """Return the contents of the TOML file `path`. `file_kind`, such as "scenario", is for error messages."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the {file_kind} file must be saved as UTF-8 text") from None
    return parse_toml(text, str(path), file_kind)


def parse_toml(text: str, source: str, file_kind: str) -> dict[str, Any]:
    """Parse the non-empty TOML `text`. `source` and `file_kind` are for error messages."""
    try:
        fields = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{source}: not valid TOML: it is nested too deeply") from None
    except ValueError as error:
        location = re.search(r"at line (\d+)", str(error))
        # Escaped, so that a curly quote or a no-break space shows.
        line = ": " + ascii(text.split("\n")[int(location[1]) - 1][:100]) if location else ""
        raise InputError(f"{source}: not valid TOML: {error}{line}") from None
    if not fields:
        raise InputError(f"{source}: the {file_kind} file is empty")
    return fields


def load_scenario(path: str | Path, overrides: Mapping[str, object] | None = None) -> RunSpec:
    """Read a scenario file. `overrides` replace its top-level keys."""
    fields = read_toml(path, "scenario")
    spec = parse_spec({**fields, **(overrides or {})})
    return spec.with_series(file=str(Path(path).absolute().parent / spec.series.file)) if spec.series else spec


def format_scenario_toml(spec: RunSpec) -> str:
    """Return `spec` as a scenario file. Default values are written too, except those that the recipe determines."""
    unsupported = {name for name in AgentSpec.model_fields if spec.get_unsupported_reason(name)}
    fields = spec.model_dump(
        mode="json", exclude_none=True, exclude={"regimes", "schedule", "recipe", "signals", *unsupported}
    )
    document = {name: fields.pop(name) for name in ("env", "agent", "steps", "seed")}
    document |= {"recipe": spec.effective_recipe} | fields
    if spec.signals:
        document["signals"] = spec.signals
    if spec.regimes:
        document["regimes"] = {name: _dump_non_default_fields(regime) for name, regime in spec.regimes.items()}
    if spec.schedule:
        document["schedule"] = [{"command": entry.command} | _dump_non_default_fields(entry) for entry in spec.schedule]
    return tomli_w.dumps(document)


def _dump_non_default_fields(model: Command | Regime) -> dict[str, object]:
    return model.model_dump(mode="json", exclude_defaults=True)
