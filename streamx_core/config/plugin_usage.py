"""What a scenario and its commands use from the catalog: definitions, their hyperparameters and their signals."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from streamx_core.config.catalog import Catalog, DefinitionInfo, Kind, get_catalog
from streamx_core.config.commands import EditState, Set
from streamx_core.config.formulas import get_formula_names
from streamx_core.config.hyperparameters import STEP_SIZE_NAMES, FixedHyperparameters
from streamx_core.config.run_spec import AgentSpec, RunSpec
from streamx_core.config.signals import SAMPLES, SIGNALS, SignalInfo
from streamx_core.errors import InputError, format_unknown_name, quote_value

Usage = tuple[Kind, str]
# The kinds of definition that cannot change during a run.
FIXED_KINDS: tuple[Kind, ...] = ("agent", "detector", "signal")
# In the order of their indices in released checkpoints.
RELEASED_OPTIMIZERS = ("obgd", "adaptive-obgd", "backtracking", "max-normalized", "sgd", "adam")


def resolve_plugin_signals[S: AgentSpec](spec: S) -> S:
    """Return `spec` with `plugin_signals` set to the registered signals that suit its agent, if there are any."""
    if spec.plugin_signals is not None:
        return spec
    signals, is_supported = get_catalog().signals.values(), lambda name: not spec.get_unsupported_reason(name)
    names = tuple(signal.name for signal in signals if all(map(is_supported, signal.requires)))
    return spec.model_copy(update={"plugin_signals": names}) if names else spec


def list_usages(spec: AgentSpec) -> list[Usage]:
    """Return the kind and name of each definition that `spec` or its schedule names."""
    optimizer = spec.optimizer or spec.algorithm.defaults.get("optimizer")
    named: list[Usage] = [("optimizer", str(optimizer))] if optimizer else []
    scheduled = list_command_usages(spec.schedule) if isinstance(spec, RunSpec) else []
    return list(dict.fromkeys([*_list_fixed_usages(spec), *named, *scheduled]))


def list_command_usages(commands: Iterable[object]) -> list[Usage]:
    usages: dict[Usage, None] = {}
    for command in commands:
        if isinstance(command, Set) and (optimizer := getattr(command, "optimizer", None)):
            usages["optimizer", optimizer] = None
        elif isinstance(command, EditState):
            usages["command", command.command] = None
    return list(usages)


def _list_fixed_usages(spec: AgentSpec) -> list[Usage]:
    usages: list[Usage] = [("agent", spec.agent)]
    if spec.effective_detector:
        usages.append(("detector", spec.effective_detector))
    return usages + [("signal", name) for name in spec.plugin_signals or ()]


def describe_missing_plugins(usages: Iterable[Usage], stored: Catalog) -> str:
    """Return a sentence on the `usages` that this process's catalog lacks, or "". `stored` has their modules."""
    catalog, missing = get_catalog(), []
    for kind, name in usages:
        if name not in catalog.get_table(kind):
            info = stored.get_table(kind).get(name)
            missing.append(f"the {kind} {quote_value(name)}" + (f" from the module {info.module}" if info else ""))
    return f"To continue, fork or inspect this run, load {' and '.join(missing)} with --plugin" if missing else ""


def list_fixed_definitions(spec: AgentSpec) -> list[DefinitionInfo]:
    """Return the agent, detector and signals of `spec`."""
    return [get_catalog().get_info(kind, name) for kind, name in _list_fixed_usages(spec)]


def list_extra_signals(spec: AgentSpec) -> list[SignalInfo]:
    """Return the columns that follow `SIGNALS`. They include every optimizer's, since a run can change to any."""
    fixed_definitions, signals = list_fixed_definitions(spec), dict[str, SignalInfo]()
    optimizer_signals = [signal for info in get_catalog().optimizers.values() for signal in info.signals]
    for signal in optimizer_signals:
        if signal.name not in SIGNALS and not spec.get_unsupported_reason(signal.name):
            signals.setdefault(signal.name, signal)
    own_signals = [signal for info in fixed_definitions for signal in info.signals if signal.name not in SIGNALS]
    for name, formula in spec.signals.items() if isinstance(spec, RunSpec) else ():
        description, nan_condition = "A formula of this run's scenario.", "where the formula has no value"
        is_sparse = any(SIGNALS[operand].sparse for operand in get_formula_names(formula) & SIGNALS.keys())
        own_signals.append(
            SignalInfo(name, name, name, description, formula, nan_condition=nan_condition, sparse=is_sparse)
        )
    for signal in own_signals:
        if signals.setdefault(signal.name, signal) is not signal:
            raise InputError(f"signals: this run would have two signals named {quote_value(signal.name)}. Rename one")
    return list(signals.values())


def validate_formula_names(formula: str, spec: AgentSpec, extra_names: Collection[str]) -> None:
    """Raise `InputError` unless each name in `formula` is a signal that the run computes at its steps."""
    for name in sorted(get_formula_names(formula)):
        if name in SAMPLES:
            raise InputError(f"{quote_value(name)} is a sample, with a value per dimension, and not a signal")
        if reason := name in SIGNALS and spec.get_unsupported_reason(name):
            raise InputError(f"{quote_value(name)} has no values in this run: {reason}")
        if name not in SIGNALS and name not in extra_names:
            raise InputError(format_unknown_name("this run", "signal", name, [*extra_names, *SIGNALS]))


def validate_hyperparameters(values: Mapping[str, Any], spec: AgentSpec, optimizers: Collection[str]) -> None:
    """Raise `InputError` for any of `values` that is invalid for, or has no effect in, a run of `optimizers`."""
    if values.keys() <= FixedHyperparameters.model_fields.keys():
        return
    catalog = get_catalog()
    definitions = [*(catalog.get_info("optimizer", name) for name in optimizers), *list_fixed_definitions(spec)]
    # A released scenario may set the field of one of these optimizers under another, for a later command to select.
    released = [parameter for name in RELEASED_OPTIMIZERS for parameter in catalog.optimizers[name].parameters]
    is_released = set(optimizers) <= set(RELEASED_OPTIMIZERS)
    for name, value in values.items():
        parameters = [parameter for info in definitions for parameter in info.parameters if parameter.name == name]
        for parameter in parameters:
            parameter.validate_value(value)
        if parameters or name in FixedHyperparameters.model_fields:
            continue
        if any(
            p.name == name and (is_released or (p.default == value and name not in STEP_SIZE_NAMES)) for p in released
        ):
            continue
        owners = [
            f"the {kind} {quote_value(info.name)}"
            for kind, info in catalog.iter_entries()
            if kind != "command" and any(parameter.name == name for parameter in info.parameters)
        ]
        if not owners:
            names = dict.fromkeys([*RunSpec.model_fields, *(p.name for p in catalog.list_hyperparameters())])
            raise InputError(format_unknown_name(RunSpec.display_name, "field", name, names))
        raise InputError(
            f"{name}: it would have no effect, since this run's optimizer is {' or '.join(optimizers)}. "
            f"It is a hyperparameter of {', '.join(owners)}"
        )


def validate_spec_hyperparameters(spec: AgentSpec, optimizer: str) -> None:
    """Apply `validate_hyperparameters` to the fields of `spec`, whose initial optimizer is `optimizer`."""
    values, optimizers = spec.get_hyperparameters(), [name for kind, name in list_usages(spec) if kind == "optimizer"]
    step_sizes = {name: values.pop(name) for name in STEP_SIZE_NAMES if name in values}
    validate_hyperparameters(step_sizes, spec, [optimizer])
    validate_hyperparameters(values, spec, dict.fromkeys([optimizer, *optimizers]))
