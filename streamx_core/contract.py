"""The contract of every definition, which `streamx check` runs on a plugin's."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamx_core.config.catalog import AgentInfo, DefinitionInfo, Kind, get_catalog
from streamx_core.config.parameters import ParameterInfo
from streamx_core.config.run_spec import RunSpec, parse_spec
from streamx_core.errors import InputError, NotRestorable, RunFailed
from streamx_core.protocol.block import Columns
from streamx_core.runtime.run import Run
from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording

STEPS = 20_000
# Large shifts that suit every environment, so that code for a change gets to run.
_REGIMES: dict[str, Any] = {
    "check_rewards": {"reward": {"scale": 100}},
    "base": {},
    "check_sensors": {"observation": {"offset": 1, "gain": 2}},
    "check_penalty": {"reward": {"scale": 1_000, "sign": -1}},
}
# Coprime with the usual periods, so that forks fall within episodes.
_FORK_STEPS = (1, 1_237, 4_051, 12_503)
_FORK_LENGTH = 4_001
_VALUE_FACTORS = (0.5, 2, 0.1, 10, 1e-3, 1e3, 1e-6, 0)


@dataclass(frozen=True)
class CheckResult:
    name: str
    failure: str | None


class _Violation(Exception):
    pass


def check_definition(
    kind: Kind, name: str, scenario: Mapping[str, Any] | None = None, on_compile: Callable[[], None] | None = None
) -> Iterator[CheckResult]:
    """Yield the result of each check. `scenario` has the environment and agent, by default Stream AC on CartPole."""
    checker = _Checker(kind, get_catalog().get_info(kind, name), scenario or {}, on_compile)
    for label, check in checker.iter_checks():
        try:
            check()
        except (_Violation, InputError, NotRestorable, RunFailed) as error:
            yield CheckResult(label, str(error))
            if checker.reference is None:
                return
        else:
            yield CheckResult(label, None)


class _Checker:
    def __init__(
        self, kind: Kind, info: DefinitionInfo, scenario: Mapping[str, Any], on_compile: Callable[[], None] | None
    ) -> None:
        self._kind, self._info, self._scenario, self._on_compile = kind, info, scenario, on_compile
        self.reference: Columns | None = None
        """The telemetry of an uninterrupted run, with the final state."""

    def iter_checks(self) -> Iterator[tuple[str, Callable[[], None]]]:
        yield "compiles, and takes finite steps", self._check_steps
        yield "repeats exactly", self._check_repetition
        yield "forks exactly", self._check_forks
        yield "resumes exactly", self._check_resume
        if self._kind == "command":
            yield "changes the learner", self._check_influence
        elif self._kind in ("signal", "detector"):
            yield "leaves the learner unchanged", self._check_influence
        spec = self._make_spec()
        for signal in self._info.signals:
            if not spec.get_unsupported_reason(signal.name):
                yield f"{signal.name} is set", lambda name=signal.name: self._check_signal(name)  # type: ignore[misc]
        for parameter in self._info.parameters:
            if not spec.get_unsupported_reason(parameter.name) and _list_other_values(parameter):
                yield f"{parameter.name} has an effect", lambda p=parameter: self._check_effect(p)  # type: ignore[misc]

    def _make_spec(self, values: Mapping[str, Any] | None = None, *, with_definition: bool = True) -> RunSpec:
        kind, info, values = self._kind, self._info, dict(values or {})
        fields: dict[str, Any] = {"plugin_signals": [], **self._scenario, "steps": STEPS, "pace": None, "grain": 1}
        interval = STEPS // (len(_REGIMES) + 1)
        schedule = [{"command": "cycle_regimes", "at": interval, "regimes": [*_REGIMES], "every": interval}]
        if isinstance(info, AgentInfo) and not self._scenario.keys() & {"env", "series"}:
            fields["env"] = "Pendulum-v1" if info.actions == "continuous" else "CartPole-v1"
        if with_definition and kind == "command":
            required = {field.name: _get_start_value(field) for field in info.parameters if field.required}
            schedule.append({"command": info.name, "at": interval // 2, "every": interval // 2, **required, **values})
        elif with_definition:
            fields |= ({"plugin_signals": [info.name]} if kind == "signal" else {kind: info.name}) | values
        return parse_spec(fields | {"schedule": schedule, "regimes": _REGIMES})

    def _run_to_end(self, spec: RunSpec) -> Columns:
        with closing(Run(spec)) as run:
            run.compile(self._on_compile)
            block = run.advance(min(STEPS, run.spec.steps))
            return dict(block) | run.state_dict() | {"the steps of events": np.array([e.step for e in run.events])}

    def _check_steps(self) -> None:
        self.reference = self._run_to_end(self._make_spec())

    def _check_repetition(self) -> None:
        self._require_same(self._run_to_end(self._make_spec()), 0, "a second run of the same seed")

    def _check_forks(self) -> None:
        with closing(Run(self._make_spec())) as run:
            for step in filter(lambda step: step < run.spec.steps, _FORK_STEPS):
                run.advance(step - run.step)
                with closing(run.fork()) as fork:
                    self._require_same(fork.advance(min(_FORK_LENGTH, run.spec.steps - step)), step, "a fork")

    def _check_resume(self) -> None:
        with tempfile.TemporaryDirectory() as path:
            directory = RunFolder(path)
            with Recording.create(directory, self._make_spec()) as recording:
                step = min(_FORK_STEPS[-1], recording.run.spec.steps // 2)
                recording.write(recording.run.advance(step))
            with Recording.resume(directory) as recording:
                if recording.inexact:
                    raise _Violation("the steps that were recomputed from a checkpoint differ from the recorded ones")
                block = recording.run.advance(min(_FORK_LENGTH, step))
                recording.write(block)
        self._require_same(block, step, "a resumed run")

    def _check_influence(self) -> None:
        plain, reference = self._run_to_end(self._make_spec(with_definition=False)), self.reference or {}
        is_unchanged = np.array_equal(plain["td_error"], reference["td_error"], equal_nan=True)
        if self._kind == "command" and is_unchanged:
            raise _Violation("the run is the same without it")
        if self._kind != "command" and not is_unchanged and self._make_spec().memory != "detected":
            raise _Violation(
                "the agent learns differently with it. It must not assign to the agent or draw its numbers"
            )

    def _check_signal(self, name: str) -> None:
        values = (self.reference or {})[name]
        if np.isnan(values).all():
            raise _Violation(f"it is NaN on all {len(values):,} steps")
        if np.isinf(values).any():
            raise _Violation(f"it is infinite at step {np.isinf(values).argmax():,}")

    def _check_effect(self, parameter: ParameterInfo) -> None:
        tried_values = []
        for value in _list_other_values(parameter):
            try:
                with suppress(InputError):  # The value does not suit this run.
                    columns = self._run_to_end(self._make_spec({parameter.name: value}))
                    if _find_difference(columns, self.reference or {}, 0):
                        return
                    tried_values.append(value)
            except RunFailed:
                return
        raise _Violation(
            f"{STEPS:,} steps are the same with each of {', '.join(map(str, tried_values))}. "
            "Either no method reads it, or this scenario never reaches the code that does"
        )

    def _require_same(self, columns: Columns, first_step: int, subject: str) -> None:
        if difference := _find_difference(columns, self.reference or {}, first_step):
            raise _Violation(
                f"{subject}, from step {first_step:,}, differs in {difference}. "
                "Something changes that is not declared with State"
            )


def _find_difference(columns: Columns, reference: Columns, first_step: int) -> str:
    """Return the earliest difference of `columns`, which start at `first_step`, from `reference`, or ""."""
    step_count, differences = len(columns["step"]), []
    for name, values in columns.items():
        is_signal = values.shape == (step_count,)
        expected = reference[name][first_step : first_step + step_count] if is_signal else reference[name]
        if is_signal and (rows := np.flatnonzero((values != expected) & ~(np.isnan(values) & np.isnan(expected)))).size:
            differences.append((rows[0], f"{name} at step {first_step + rows[0]:,}"))
        elif not np.array_equal(values, expected, equal_nan=True):
            differences.append((step_count, name))
    return min(differences, default=(0, ""))[1]


def _get_start_value(parameter: ParameterInfo) -> Any:
    """Return the default of `parameter`, or else a valid value."""
    if parameter.default is not None:
        return parameter.default
    candidates = (*parameter.choices, 0.5, 1, 0, True, "text", parameter.minimum, parameter.maximum)
    return next(iter(_select_valid(parameter, [[each] if parameter.is_list else each for each in candidates])), None)


def _list_other_values(parameter: ParameterInfo) -> list[Any]:
    """Return valid values of `parameter` other than its default. There are none to guess for free text."""
    start = _get_start_value(parameter)
    if parameter.is_list:
        values: list[Any] = [[item] for item in parameter.choices or (0, -1, 1, 0.5)]
    elif parameter.type in ("str", "bool"):
        values = [*parameter.choices] if parameter.type == "str" else [True, False]
    else:
        scaled = [(start or 1) * factor for factor in _VALUE_FACTORS] + [(start or 0) + 1]
        scaled += [bound for bound in (parameter.minimum, parameter.maximum) if bound is not None]
        values = [round(value) if parameter.type == "int" else value for value in scaled]
    is_unset = parameter.default is None and not parameter.required
    return [value for value in _select_valid(parameter, values) if is_unset or value != start]


def _select_valid(parameter: ParameterInfo, values: list[Any]) -> list[Any]:
    valid = []
    for value in values:
        with suppress(InputError):
            valid.append(parameter.validate_value(value))
    return list(dict.fromkeys(valid))
