"""A run's description of itself, from which a client chooses its titles, formulas, panels and controls."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from streamx_core.config.catalog import Catalog, OptimizerInfo, allow_missing_plugins, get_catalog
from streamx_core.config.commands import Set
from streamx_core.config.events import Event
from streamx_core.config.features import Feature, Recipe
from streamx_core.config.formulas import RESERVED_NAMES
from streamx_core.config.hyperparameters import FixedHyperparameters
from streamx_core.config.plugin_usage import FIXED_KINDS, describe_missing_plugins, list_command_usages, list_usages
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.signal_descriptions import describe_charted_signals, get_generic_signal, get_optimizer_info
from streamx_core.config.signals import SignalInfo
from streamx_core.protocol.run_info import Attachment, LearnerInfo


class RunCapabilities(BaseModel, frozen=True, use_attribute_docstrings=True):
    """What a run's agent and optimizers provide, given the commands so far."""

    agent_title: str
    recipe: Recipe
    features: list[Feature]
    optimizers: list[OptimizerInfo]
    """Every optimizer that the run has used, in order of last use. The last is the current one."""
    uses_traces: bool
    """Whether λ has ever been above 0."""
    signals: list[SignalInfo]
    """The series and then the samples of `hello`, described for `optimizers` and `uses_traces`."""
    extra_signals: list[str]
    """The names of the run's own columns, such as those of plugins and formulas."""
    generic_descriptions: dict[str, str]
    """The run-independent description of each signal whose own differs, for charts that show several runs."""
    catalog: Catalog
    """The server's optimizers and commands, and the run's own agent, detector and signals."""
    missing_plugins: str
    """What the server would have to load to continue or fork the run, as a sentence. Empty if nothing."""
    attachment: Attachment | None = None
    """Null unless a user's script writes the run."""


def describe_attached_run(spec: RunSpec, signals: Sequence[SignalInfo], attachment: Attachment) -> RunCapabilities:
    """Return the capabilities of an attached run. Its parameters are presented as those of its optimizer."""
    optimizer = get_optimizer_info(attachment.optimizer or "the script's optimizer")
    parameters = tuple(item for item in attachment.parameters if item.name not in FixedHyperparameters.model_fields)
    return RunCapabilities(
        agent_title=spec.algorithm.title,
        recipe=spec.effective_recipe,
        features=list(spec.algorithm.features) if spec.agent in get_catalog().agents else [],
        optimizers=[optimizer.model_copy(update={"parameters": parameters})],
        uses_traces=True,
        signals=list(signals),
        extra_signals=[signal.name for signal in signals if signal.name not in RESERVED_NAMES],
        generic_descriptions={},
        catalog=Catalog(commands={info.name: info for info in [*attachment.actions, *attachment.agent_commands]}),
        missing_plugins="",
        attachment=attachment,
    )


class CapabilityTracker:
    """Derives `RunCapabilities` from the events of one run, which must be passed to `update` in order."""

    def __init__(self, spec: RunSpec, signals: Sequence[SignalInfo], definitions: Catalog) -> None:
        """`definitions` are the plugins' descriptions that the run has stored."""
        self._spec, self._signals, self._definitions = spec, signals, definitions
        self._usages = dict.fromkeys(list_usages(spec))
        self._logged_optimizers: list[str] = []
        self._has_logged_traces = False
        self._previous: object = None

    def update(self, learner: LearnerInfo, events: Sequence[Event]) -> RunCapabilities | None:
        """Record the `set` commands in `events`. Return the capabilities, or None if unchanged since the last call."""
        changes: list[dict[str, Any]] = [
            event.command.get_changes() for event in events if isinstance(event.command, Set)
        ]
        self._logged_optimizers = _order_by_last_use(
            [*self._logged_optimizers, *(change.get("optimizer") for change in changes)]
        )
        self._has_logged_traces |= any(change.get("lam") for change in changes)

        initial, current = learner.initial, learner.hyperparameters
        names = _order_by_last_use([initial.optimizer, *self._logged_optimizers, current.optimizer])
        uses_traces = bool(initial.lam or self._has_logged_traces or current.lam)
        self._usages |= dict.fromkeys(list_command_usages(event.command for event in events))
        missing_plugins = describe_missing_plugins(self._usages, self._definitions)
        if (names, uses_traces, missing_plugins) == self._previous:
            return None
        self._previous, available = (names, uses_traces, missing_plugins), get_catalog()
        with allow_missing_plugins(self._definitions):
            return self._describe_run(learner, names, uses_traces, available, missing_plugins)

    def _describe_run(
        self, learner: LearnerInfo, names: list[str], uses_traces: bool, available: Catalog, missing_plugins: str
    ) -> RunCapabilities:
        own_tables = {
            f"{kind}s": {
                name: info for name, info in get_catalog().get_table(kind).items() if (kind, name) in self._usages
            }
            for kind in FIXED_KINDS
        }
        spec, optimizers = self._spec, [get_optimizer_info(name) for name in names]
        signals = describe_charted_signals(spec, learner.design, self._signals, optimizers, uses_traces)
        return RunCapabilities(
            agent_title=spec.algorithm.title,
            recipe=spec.effective_recipe,
            features=list(spec.algorithm.features),
            optimizers=optimizers,
            uses_traces=uses_traces,
            catalog=available.model_copy(update=own_tables),
            missing_plugins=missing_plugins,
            signals=signals,
            extra_signals=[signal.name for signal in signals if signal.name not in RESERVED_NAMES],
            generic_descriptions={
                signal.name: description
                for signal in signals
                if (description := get_generic_signal(signal).description) != signal.description
            },
        )


def _order_by_last_use(names: Sequence[str | None]) -> list[str]:
    return [*dict.fromkeys(name for name in reversed(names) if name)][::-1]
