"""The part of the New run page that chooses the agent, optimizer, detector and signals from the server's catalog."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import streamlit as st

from streamx_core.config.agent_config import AgentConfig
from streamx_core.config.catalog import Catalog, DefinitionInfo, allow_missing_plugins
from streamx_core.config.hyperparameters import FixedHyperparameters
from streamx_core.config.parameters import ParameterInfo
from streamx_core.config.recipes import apply_recipe_defaults, get_optimizer_defaults
from streamx_core.config.run_spec import DEFAULT_DETECTOR, NONE, SERIES, RunSpec
from streamx_core.errors import InputError, quote_value
from streamx_frontend.draft import Draft
from streamx_frontend.forms import build_form
from streamx_frontend.pages.series_fields import SERIES_AGENT
from streamx_frontend.parameter_inputs import (
    describe_form_field,
    format_value,
    get_selection,
    show_help,
    show_parameter,
)

# Often enough for the plasticity panels to move at the page's default pace.
DEFAULT_PROBE_INTERVAL = 2_000

_COLUMN_COUNT = 5
_FORMULA_EDITOR_HEIGHT = 90
_EXAMPLE_FORMULA = "jump = ema(abs(td_error), 100) / ema(abs(td_error), 5000)"
_AGENT_FIELDS = (
    "agent",
    "recipe",
    "preset",
    *(name for name in FixedHyperparameters.model_fields if name != "optimizer"),
)
_MEMORY_FIELDS = ("memory", "detect_changes", "detector", "memory_capacity", "memory_parts")
# These decide which other fields there are, and their defaults.
_SELECTORS = ("agent", "recipe", "preset", "optimizer", "traces", "memory", "detect_changes", "detector")
_PLACEHOLDERS = {
    "preset": "none",
    "detector": f"default: {DEFAULT_DETECTOR}",
    "exploration_steps": "a fraction of steps",
    "memory_parts": "all but the traces",
    "plugin_signals": "all that suit the agent",
}
# The arguments of `apply_recipe_defaults` for examples of each kind of action space, which the page does not know.
_ACTION_SPACES: dict[str, list[tuple[int | None, int, bool]]] = {
    "discrete": [(2, 1, False)],
    "continuous": [(None, 1, False), (None, 6, True)],
}

Fields = dict[str, object]


class LearnerForm:
    """Shows the fields that `scenario` lacks. The selected definitions decide which hyperparameters there are."""

    def __init__(self, draft: Draft, catalog: Catalog, scenario: Fields) -> None:
        self._draft, self._catalog, self._shown_names = draft, catalog, set(scenario)
        self._fields, self._changes = dict(_describe_scenario_fields()), Fields()
        if "series" in scenario:
            predictors = [name for name, info in catalog.agents.items() if "prediction" in info.features]
            self._set_choices("agent", predictors, default=SERIES_AGENT)
        else:
            self._set_choices("agent", catalog.agents)
        self._agent = catalog.agents[str(self._get_selection("agent"))]
        self._set_choices("recipe", self._agent.recipes)
        self._set_choices("optimizer", catalog.optimizers)
        self._set_choices("detector", catalog.detectors)
        selections = {name: self._get_selection(name) for name in _SELECTORS}
        self._spec = RunSpec().model_copy(update={"env": scenario.get("env", SERIES), **selections})
        self._defaults = _list_defaults(self._spec, catalog)

    def show(self) -> Fields:
        """Show the form, and return the fields that the user has set."""
        catalog = self._catalog
        with st.container(border=True):
            self._show_group("Agent", _AGENT_FIELDS, [self._agent])
        with st.container(border=True):
            self._show_group("Optimizer", ["optimizer"], [catalog.optimizers[str(self._defaults[0]["optimizer"])]])
        with st.container(border=True):
            detectors = [catalog.detectors[name] for name in [self._spec.effective_detector] if name]
            self._show_group("Change detection and regime memory", _MEMORY_FIELDS, detectors)
        with st.container(border=True):
            self._show_group("Networks and ablations", list(AgentConfig.model_fields), [])
        with st.container(border=True):
            self._show_signals()
        return self._changes

    def _show_signals(self) -> None:
        signals = {
            name: info
            for name, info in self._catalog.signals.items()
            if not any(map(self._agent.get_unsupported_reason, info.requires))
        }
        self._set_choices("plugin_signals", [*signals, NONE], type="str", is_list=True)
        self._show_group("Signals", ["probe_interval", "grain", *(["plugin_signals"] if signals else [])], [])
        selected = self._changes.get("plugin_signals", list(signals))
        assert isinstance(selected, list)
        if NONE in selected:
            selected = self._changes["plugin_signals"] = [name for name in selected if name != NONE]
        self._show_grid([parameter for name in selected for parameter in signals[name].parameters])
        text = self._draft.show_text_area("signals", "", _FORMULA_EDITOR_HEIGHT, _EXAMPLE_FORMULA)
        show_help("One `name = formula` per line, over any signals. Each is recorded, and has a panel.")
        if formulas := self._draft.parse_text(parse_formulas, "signals", text):
            self._changes["signals"] = formulas

    def _show_group(self, title: str, names: Sequence[str], definitions: Sequence[DefinitionInfo]) -> None:
        st.markdown(f"**{title}**")
        for info in definitions:
            show_help(f"{info.title}: {_get_first_sentence(info.description)}" if info.description else info.title)
        self._show_grid([*map(self._fields.__getitem__, names), *(p for info in definitions for p in info.parameters)])

    def _show_grid(self, parameters: Sequence[ParameterInfo]) -> None:
        by_name = {p.name: p for p in parameters if not self._agent.get_unsupported_reason(p.name)}
        shown = [parameter for name, parameter in by_name.items() if name not in self._shown_names]
        self._shown_names |= by_name.keys()
        cells = [cell for _ in range(0, len(shown), _COLUMN_COUNT) for cell in st.columns(_COLUMN_COUNT)]
        for parameter, cell in zip(shown, cells, strict=False):
            with cell:
                value = show_parameter(self._draft, parameter, self._format_default(parameter))
            if value is not None:
                self._changes[parameter.name] = value

    def _format_default(self, parameter: ParameterInfo) -> str:
        if parameter.name in _PLACEHOLDERS:
            return _PLACEHOLDERS[parameter.name]
        first, *others = {format_value(values.get(parameter.name, parameter.default)) for values in self._defaults}
        return "default: depends on env" if others else f"default: {first}"

    def _set_choices(self, name: str, choices: Iterable[str], **changes: object) -> None:
        self._fields[name] = self._fields[name].model_copy(update={"choices": tuple(choices), **changes})

    def _get_selection(self, name: str) -> object:
        return get_selection(self._draft, self._fields[name])


def parse_formulas(field: str, text: str) -> dict[str, str]:
    """Parse lines of `name = formula`. A scenario's `[signals]` table, with its quotes and comments, works too."""
    formulas: dict[str, str] = {}
    for number, line in enumerate((line.partition("#")[0].strip() for line in text.splitlines()), 1):
        if line in ("", "[signals]"):
            continue
        if not (match := re.fullmatch(r"([^\s=]+)\s*=(?!=)\s*(.+)", line)):
            raise InputError(f"{field}, line {number}: expected name = formula, not {quote_value(line)}")
        if match[1] in formulas:
            raise InputError(f"{field}, line {number}: {quote_value(match[1])} is defined twice")
        formulas[match[1]] = match[2].strip("\"'")
    return formulas


@cache
def _describe_scenario_fields() -> dict[str, ParameterInfo]:
    form = build_form("scenario", RunSpec, ("regimes", "ready_made_regimes", "schedule", "series", "signals"))
    fields = {field.name: describe_form_field(field) for field in form.fields}
    return fields | {"probe_interval": fields["probe_interval"].model_copy(update={"default": DEFAULT_PROBE_INTERVAL})}


def _list_defaults(spec: RunSpec, catalog: Catalog) -> list[Fields]:
    """Return the values that `spec` takes from its recipe and agent, once for each action space that it might have."""
    results: list[Fields] = []
    with allow_missing_plugins(catalog):
        for kind, spaces in _ACTION_SPACES.items():
            for space in spaces if spec.algorithm.actions in ("any", kind) else ():
                resolved = apply_recipe_defaults(spec, *space)
                values = {name: value for name, value in resolved if value is not None and name != "probe_interval"}
                results.append(values | get_optimizer_defaults(spec, values["optimizer"], kind == "discrete"))
    return results


def _get_first_sentence(text: str) -> str:
    return re.split(r"(?<=\.)\s+(?=[A-Z])", text, maxsplit=1)[0]
