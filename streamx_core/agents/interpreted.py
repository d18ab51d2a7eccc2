"""An agent in interpreted mode: the kernel calls back into Python for each hook that the user has written."""

from collections.abc import Callable
from functools import cache
from typing import Any

from streamx_core.agents.base import Agent
from streamx_core.compiled.hooks import Hooks
from streamx_core.compiled.source_digest import is_user_code
from streamx_core.compiled.struct import Arrays, Struct
from streamx_core.definitions.interpreted import StructProxy

_HOOK_NAMES = (
    *("update", "on_episode_start", "forward_current_state", "decode_outputs", "select_action", "on_external_action"),
    *("advance_networks", "record_signals", "is_finite", "on_episode_end"),
)


class _PythonCall(Struct):
    """Which hook to run, and the arguments of `update`."""

    def __init__(self) -> None:
        self.hooks, self.index = Hooks(), 0
        self.reward, self.discount, self.terminated = 0.0, 0.0, False

    def get_state_views(self, name: str = "") -> Arrays:
        return {}


def _make_stub(index: int) -> Callable[..., Any]:
    def call_update(self: Any, reward: float, discount: float, terminated: bool) -> None:
        call = self.python_call
        call.index, call.reward, call.discount, call.terminated = index, reward, discount, terminated
        call.hooks.call()

    def call_hook(self: Any) -> Any:
        self.python_call.index = index
        return self.python_call.hooks.call()

    return call_hook if index else call_update


@cache
def make_interpreted_class(cls: Any) -> type[Agent]:
    """Return a subclass of `cls` whose compiled hooks call the user's in Python."""

    class InterpretedAgent(cls):  # type: ignore[misc]
        @classmethod
        def get_revision(cls) -> str:
            return ""  # An edit to the hooks needs no compilation.

        def add_declared_fields(self, task: object) -> None:
            super().add_declared_fields(task)
            self.python_call = _PythonCall()

        def on_packed(self) -> None:
            super().on_packed()
            call, proxy = self.python_call, StructProxy(self)

            def run_hook() -> Any:
                arguments = () if call.index else (call.reward, call.discount, call.terminated)
                return getattr(proxy, _HOOK_NAMES[call.index])(*arguments)

            call.hooks.set_hooks([run_hook])

    InterpretedAgent.__name__ = cls.__name__
    for index, name in enumerate(_HOOK_NAMES):
        if is_user_code(function := getattr(cls, name)):
            stub: Any = _make_stub(index)
            stub.interpreted_function = function
            setattr(InterpretedAgent, name, stub)
    return InterpretedAgent
