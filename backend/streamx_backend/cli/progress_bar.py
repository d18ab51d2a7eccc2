"""The progress bar of runs and experiments."""

import math
import time
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TaskProgressColumn, TextColumn

from streamx_backend.console import print_message

_REDRAW_INTERVAL_SECONDS = 0.25
_LOG_INTERVAL_SECONDS = 10.0


class BarState(NamedTuple):
    completed: float
    total: float
    text: str


class ProgressBar(Progress):
    """A progress bar on stderr. If stderr is not a terminal, it prints a line every `_LOG_INTERVAL_SECONDS` instead.

    By default the caller polls `is_update_due`. With `is_event_driven`, it calls `show_state` whenever the state
    changes: a background thread then redraws the bar, and the first state is logged without delay.
    """

    def __init__(self, state: BarState, *extra_columns: ProgressColumn, is_event_driven: bool = False) -> None:
        console = Console(stderr=True)
        super().__init__(
            *(BarColumn(20), TaskProgressColumn(), *extra_columns, TextColumn("{task.description}")),
            console=console,
            auto_refresh=is_event_driven,
            refresh_per_second=2,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task_id = self.add_task(state.text, total=state.total, completed=int(state.completed))
        self._shown_at = -math.inf if is_event_driven else time.monotonic()

    def is_update_due(self) -> bool:
        interval = _LOG_INTERVAL_SECONDS if self.disable else _REDRAW_INTERVAL_SECONDS
        return time.monotonic() - self._shown_at >= interval

    def show_state(self, state: BarState) -> None:
        self.update(self._task_id, completed=state.completed, total=state.total, description=state.text)
        if self.is_update_due():
            self._shown_at = time.monotonic()
            if self.disable:
                print_message(f"{state.completed / max(state.total, 1):4.0%} {state.text}")
            else:
                self.refresh()
