"""`attach_run`: records a script's own loop into a run directory, and lets commands steer it."""

import atexit
import inspect
import math
import platform
import re
import time
from array import array
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from streamx_core.attachment.command_runner import CommandRunner
from streamx_core.attachment.script_controls import Parameter, ScriptControls, validate_name
from streamx_core.attachment.writer import MAX_QUEUED_ROWS, AttachedWriter
from streamx_core.config.commands import Command
from streamx_core.config.events import CommandResult
from streamx_core.config.formulas import RESERVED_NAMES
from streamx_core.config.parameters import ParameterInfo, TypeName
from streamx_core.config.regimes import BASE, Regime
from streamx_core.config.run_spec import parse_spec
from streamx_core.config.signals import SIGNALS, SignalInfo
from streamx_core.errors import InputError, quote_value
from streamx_core.protocol.run_info import Attachment, EnvInfo
from streamx_core.store.schemas import FORMAT, Outlook, RunManifest

if TYPE_CHECKING:
    import gymnasium

    from streamx_core.agents.standalone import StreamingAgent
    from streamx_core.torch import ObGD

MAX_SIGNALS = 256
_POSITION_SIGNALS = ("step", "episode", "regime")
_EPISODE_INDEX, _REGIME_INDEX = 1, 2
_RESERVED_SIGNAL_NAMES = {*_POSITION_SIGNALS, "regime_name", *(RESERVED_NAMES - SIGNALS.keys() - {"n", "raw_reward"})}
_TYPE_NAMES: dict[type, TypeName] = {bool: "bool", int: "int", str: "str"}
_NO_ENV = EnvInfo(
    id="none",
    compiled=False,
    observation_labels=[],
    actions="discrete",
    action_size=0,
    time_limit=None,
    real_time_pace=None,
    physics=[],
)


def attach_run(
    directory: str | Path, *, name: str | None = None, steps: int | None = None, pace: float | None = None
) -> AttachedRun:
    """Start recording into a new or empty `directory`. Use the result in a `with` block, or call its `close`.

    `name` is the run's title, by default the directory's name. `steps` is the expected length, for the progress bar.
    `pace` is the initial speed limit in steps per second.
    """
    path = Path(directory).absolute()
    fields = {"env": _NO_ENV.id, "name": name or path.name[:80].strip(), "steps": 1 if steps is None else steps}
    manifest = RunManifest.model_construct(
        format=FORMAT,
        created=time.time(),
        spec=parse_spec(fields | {"pace": pace}).model_copy(update={"agent": "script"}),
        environment=_NO_ENV,
        signals=[SIGNALS[name] for name in _POSITION_SIGNALS],
        plugins=[],
        versions={"python": platform.python_version()},
        attachment=Attachment(),
    )
    return AttachedRun(path, manifest)


class AttachedRun:
    """A recording of the caller's loop. Call its methods from that loop's thread only."""

    def __init__(self, directory: Path, manifest: RunManifest) -> None:
        self.directory = directory
        self._controls = ScriptControls()
        outlook = Outlook(regimes={BASE: Regime()}, pending=[], learner=self._controls.get_learner_info())
        self._writer = AttachedWriter(directory, manifest, outlook)
        self._runner = CommandRunner(self._writer, self._controls)
        self._indices: dict[str, int] = {}
        self._empty_row = array("d", [0.0] * len(_POSITION_SIGNALS))
        self._row = self._empty_row[:]
        self._row_count = 0
        self._is_step_open = self._is_closed = False
        self._update_manifest()
        atexit.register(self.close)

    @property
    def step(self) -> int:
        """The number of steps taken."""
        return self._row_count + self._is_step_open

    def wrap_env(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        """Return `env` with regimes. Its `step` applies commands, counts a step, and records the reward and return."""
        from streamx_core.attachment.wrapped_env import WrappedEnv

        if self._runner.env:
            raise InputError("env: this run already has a wrapped environment, which counts its steps")
        wrapped = self._runner.env = WrappedEnv(env, self._begin_step, self._record_outcome)
        self._reward_index, self._return_index = self._add_signal("reward"), self._add_signal("episode_return")
        spec = self._writer.manifest.spec.model_copy(update={"env": wrapped.context.id[:80]})
        self._update_manifest(spec=spec, environment=wrapped.context.get_info())
        return wrapped

    def log_signals(self, /, **values: Any) -> None:
        """Record scalar `values` for the step just taken. Without a wrapped environment, each call is one step."""
        self._store_values(values)
        if self._runner.env is None:
            self._is_step_open = True
            self._begin_step()

    def register_action(self, name: str, function: Callable[[], object]) -> None:
        """Add a button and the command `name`, which call `function` without arguments."""
        try:
            inspect.signature(function).bind()
        except TypeError:
            raise InputError(f"function: expected a callable without arguments, not {quote_value(function)}") from None
        except ValueError:
            pass  # Some built-in functions have no signature.
        docstring = inspect.getdoc(function) if inspect.isroutine(function) else None
        self._controls.add_action(name, function, (docstring or "").partition("\n\n")[0])
        self._update_manifest()

    def register_parameter(
        self,
        name: str,
        get_value: Callable[[], Any],
        set_value: Callable[[Any], object],
        *,
        minimum: float | None = None,
        maximum: float | None = None,
    ) -> None:
        """Add the field `name` to the command "set". It has the type of the current value: float, int, bool or str."""
        if not (callable(get_value) and callable(set_value)):
            raise InputError("get_value and set_value: expected two functions")
        type_name = _TYPE_NAMES.get(type(get_value()), "float")
        info = ParameterInfo(name=str(name), type=type_name, minimum=minimum, maximum=maximum)
        self._controls.add_parameter(Parameter(info, get_value, set_value))
        self._update_manifest()

    def track_optimizer(self, name: str, optimizer: ObGD) -> None:
        """Record the signals of a `streamx_core.torch.ObGD`, and offer its α, its κ and the reset of its traces."""
        if not hasattr(optimizer, "last_signals"):
            raise InputError(f"optimizer: expected a streamx_core.torch.ObGD, not {type(optimizer).__name__}")
        if self._controls.agent:
            raise InputError("optimizer: this run already tracks an agent")
        validate_name(name, [])

        def get_value(key: str) -> float:
            return float(optimizer.param_groups[0][key])

        def set_value(key: str, value: float) -> None:
            for group in optimizer.param_groups:
                group[key] = value

        def store_signals(*_: object) -> None:
            self._store_values({f"{name}_{key}": value for key, value in optimizer.last_signals.items()})

        for suffix, key in (("alpha", "lr"), ("kappa", "kappa")):
            self.register_parameter(f"{name}_{suffix}", partial(get_value, key), partial(set_value, key), minimum=0)
        if name in ("actor", "critic"):
            self._controls.trace_resets["actor_trace" if name == "actor" else "critic_trace"] = optimizer.reset_traces
        else:
            self.register_action(f"reset_{name}_trace", optimizer.reset_traces)
        optimizer.register_step_post_hook(store_signals)
        self._update_manifest()

    def track_agent(self, agent: StreamingAgent) -> None:
        """Record the signals of `agent.learn`, and offer the agent's hyperparameters and the commands on its parts.

        Without a wrapped environment, each call of `learn` is one step.
        """
        from streamx_core.attachment.tracked_agent import TrackedAgent

        if self._controls.agent or self._controls.trace_resets:
            raise InputError("agent: this run already tracks an agent or its optimizers")
        tracked = TrackedAgent(agent)
        for parameter in tracked.list_parameters():
            self._controls.add_parameter(parameter)
        self._controls.agent = tracked
        signals, learn = tracked.list_signals(), agent.learn
        for signal in signals:
            self._add_signal(signal.name, signal)
        names = [signal.name for signal in signals]

        @wraps(learn)
        def learn_and_log(*args: Any, **kwargs: Any) -> dict[str, float]:
            values = learn(*args, **kwargs)
            logged = {name: values[name] for name in names}
            if self._runner.env is None:
                logged |= {name: values[name] for name in ("reward", "episode_return")}
                self._row[_EPISODE_INDEX] = values["episode"]
            self.log_signals(**logged)
            return values

        agent.learn = learn_and_log  # type: ignore[method-assign]
        self._update_manifest(spec=self._writer.manifest.spec.model_copy(update={"agent": agent.spec.agent}))

    def apply(self, command: Command | Mapping[str, Any]) -> CommandResult:
        """Apply `command` before the next step, or schedule it. An invalid command raises `InputError`."""
        if self._is_closed:
            raise InputError("this run has been closed")
        return self._runner.submit_command(command, self.step)

    def close(self, error: str | None = None) -> None:
        """Finish the recording, as failed if there is an `error`. The loop can continue, unrecorded."""
        if not self._is_closed:
            self._end_step()
            self._is_closed = True
            atexit.unregister(self.close)
            self._writer.close(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self.close(f"the script raised {error!r}" if isinstance(error, Exception) else None)

    def _begin_step(self) -> None:
        if self._is_closed:
            return
        self._end_step()
        if self._row_count >= self._runner.next_due_step or self._writer.requests:
            self._runner.prepare_step(self._row_count)

    def _end_step(self) -> None:
        if self._is_step_open:
            rows = self._writer.rows
            rows.append(self._row)
            self._row, self._is_step_open = self._empty_row[:], False
            self._row_count += 1
            if len(rows) >= MAX_QUEUED_ROWS:
                self._writer.wait_for_capacity()

    def _record_outcome(self, episode: int, regime: int, reward: float, episode_return: float) -> None:
        row, self._is_step_open = self._row, True
        row[_EPISODE_INDEX], row[_REGIME_INDEX] = episode, regime
        row[self._reward_index], row[self._return_index] = reward, episode_return

    def _store_values(self, values: Mapping[str, Any]) -> None:
        row, indices = self._row, self._indices
        for name, value in values.items():
            try:
                row[indices[name]] = value
            except KeyError, TypeError, ValueError, OverflowError, RuntimeError:
                number = _convert_to_float(name, value)
                row[self._add_signal(name)] = number

    def _add_signal(self, name: str, declared: SignalInfo | None = None) -> int:
        """Return the index of the column `name`, which is added if it is new."""
        if name in self._indices:
            return self._indices[name]
        if name in _RESERVED_SIGNAL_NAMES:
            raise InputError(f"{name}: this signal name is reserved")
        if not re.fullmatch(r"[^\W\d][\w./-]{0,79}", name):
            raise InputError(f"{quote_value(name)}: a signal name is a letter, then up to 79 letters, digits or _./-")
        if len(self._indices) >= MAX_SIGNALS:
            raise InputError(f"{name}: the run has reached the limit of {MAX_SIGNALS} signals")
        signal = declared or SIGNALS.get(name) or SignalInfo(name, "Script", name, f"The script's signal {name}.")
        signal = replace(
            signal,
            dtype="float32" if name in SIGNALS and signal.dtype == "float32" else "float64",
            nan_condition=signal.nan_condition or "on steps that did not log it",
            sparse=signal.sparse or name not in SIGNALS,
        )
        manifest = self._writer.manifest
        self._writer.manifest = manifest.model_copy(update={"signals": [*manifest.signals, signal]})
        self._indices[name] = len(self._row)
        self._row.append(math.nan)
        self._empty_row.append(math.nan)
        return self._indices[name]

    def _update_manifest(self, **changes: object) -> None:
        controls, agent = self._controls, self._controls.agent
        attachment = Attachment(
            commands=self._runner.list_commands(),
            actions=[info for info, _ in controls.actions.values()],
            parameters=[parameter.info for parameter in controls.parameters.values()],
            agent_commands=agent.commands if agent else [],
            optimizer=agent.optimizer_name if agent else "obgd" if controls.trace_resets else None,
        )
        self._runner.update_outlook()
        self._writer.manifest = self._writer.manifest.model_copy(update=changes | {"attachment": attachment})
        self._writer.wake_writer.set()


def _convert_to_float(name: str, value: Any) -> float:
    try:
        return float(array("d", [value.item() if hasattr(value, "item") else value])[0])
    except TypeError, ValueError, OverflowError, RuntimeError:
        raise InputError(f"{name}: expected one number, not {quote_value(value)}") from None
