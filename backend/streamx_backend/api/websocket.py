"""One viewer's websocket: it sends the run's telemetry, events and state, and forwards commands to the supervisor."""

import asyncio
import time
from contextlib import suppress

from pydantic import TypeAdapter
from starlette.websockets import WebSocket, WebSocketDisconnect

from streamx_backend.api.frame_encoder import FrameEncoder
from streamx_backend.api.request_bodies import parse_json
from streamx_backend.api.run_views import get_run_detail, get_run_state, list_regimes
from streamx_backend.errors import get_http_status
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_core.config.catalog import allow_missing_plugins
from streamx_core.config.commands import Command
from streamx_core.config.signal_descriptions import describe_signals
from streamx_core.config.signals import SAMPLES
from streamx_core.config.validation import validate_input
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.protocol.capabilities import CapabilityTracker, describe_attached_run
from streamx_core.protocol.messages import (
    MAX_FRAMES_IN_FLIGHT,
    Ack,
    ErrorMessage,
    EventsMessage,
    HelloMessage,
    ReplyMessage,
    RunState,
    ServerMessage,
    StateMessage,
    View,
)
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.folder import RunFolder
from streamx_core.store.schemas import RunProgress

FRAME_INTERVAL_SECONDS = 0.025
HEARTBEAT_SECONDS = 0.4
MAX_QUEUED_COMMANDS = 1_000
MAX_EVENT_BACKLOG_BYTES = 4 * 2**20

_VIEW_ADAPTER, _ACK_ADAPTER = TypeAdapter(View), TypeAdapter(Ack)


class ViewerConnection:
    def __init__(self, socket: WebSocket, supervisor: RunSupervisor, run_id: str) -> None:
        self._socket, self._supervisor, self._run_id = socket, supervisor, run_id
        self._view, self._unreadable_view = View(), View()
        self._frames_sent = self._frames_acknowledged = 0
        self._commands: asyncio.Queue[Command] = asyncio.Queue()
        self._poll_now = asyncio.Event()
        self._state: RunState | None = None
        self._state_sent_at = 0.0
        self._events_sent: tuple[int, int] | None = None

    async def serve(self) -> None:
        await self._socket.accept()
        # Starlette raises RuntimeError for a send after the viewer has left.
        with suppress(WebSocketDisconnect, RuntimeError):
            try:
                await self._run_session()
            except InputError as error:
                await self._send_message(ErrorMessage(detail=str(error), id=None))
                await self._socket.close(4000 + get_http_status(error))

    async def _send_hello(self, directory: RunFolder) -> FrameEncoder:
        """Describe the run, and start its events and frames from the beginning."""
        detail = get_run_detail(self._supervisor, self._run_id)
        self._manifest, self._events_sent = directory.manifest, None
        encoder, definitions, attachment = (
            FrameEncoder(directory),
            self._manifest.definitions,
            self._manifest.attachment,
        )
        with allow_missing_plugins(definitions):
            samples = [] if attachment else describe_signals(detail.spec, SAMPLES.values())
            self._attached_capabilities = (
                describe_attached_run(detail.spec, encoder.series, attachment) if attachment else None
            )
        self._capability_tracker = CapabilityTracker(detail.spec, [*encoder.series, *samples], definitions)
        await self._send_message(HelloMessage(run=detail, series=encoder.series, samples=samples))
        return encoder

    async def _run_session(self) -> None:
        encoder = await self._send_hello(self._supervisor.repository.get_directory(self._run_id))
        tasks = [
            asyncio.create_task(coroutine)
            for coroutine in (self._receive_messages(), self._forward_commands(), self._poll_run(encoder))
        ]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _send_message(self, message: ServerMessage) -> None:
        await self._socket.send_text(message.model_dump_json())

    async def _receive_messages(self) -> None:
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            message: object = None
            try:
                message = parse_json(received.get("text") or received.get("bytes") or "")
                self._handle_message(message)
            except InputError as error:
                message_id = message.get("id") if isinstance(message, dict) else None
                is_printable = isinstance(message_id, str) and message_id.isprintable()
                await self._send_message(ErrorMessage(detail=str(error), id=message_id if is_printable else None))

    def _handle_message(self, message: object) -> None:
        match message:
            case {"command": _}:
                if self._commands.qsize() >= MAX_QUEUED_COMMANDS:
                    raise InputError(f"{MAX_QUEUED_COMMANDS:,} commands are already waiting. Wait for their replies")
                self._commands.put_nowait(self._supervisor.parse_command(self._run_id, message))
            case {"type": "ack"}:
                frame = min(validate_input(_ACK_ADAPTER, message).frame, self._frames_sent)
                self._frames_acknowledged = max(self._frames_acknowledged, frame)
            case {"type": "view"}:
                view = validate_input(_VIEW_ADAPTER, message)
                if view.last is None and view.stop is not None and view.stop <= view.start:
                    raise InputError(f"stop: should be greater than start ({view.start}), not {view.stop}")
                self._view = view
                self._poll_now.set()
            case {"type": unknown}:
                raise InputError(format_unknown_name("the stream", "message type", unknown, ["view", "ack"]))
            case _:
                raise InputError(f'a message is an object with a "command" or a "type", not {quote_value(message)}')

    async def _forward_commands(self) -> None:
        """Send queued commands to the run. This is a separate task, so that a slow command does not delay frames."""
        while True:
            command = await self._commands.get()
            try:
                result = await self._supervisor.send_command(self._run_id, command)
            except InputError as error:
                await self._send_message(ErrorMessage(detail=str(error), id=command.id))
            else:
                await self._send_message(ReplyMessage(**dict(result), id=command.id))
                self._poll_now.set()

    async def _poll_run(self, encoder: FrameEncoder) -> None:
        while True:
            deadline = time.monotonic() + FRAME_INTERVAL_SECONDS
            self._poll_now.clear()
            try:
                directory = self._supervisor.repository.get_directory(self._run_id)
                progress = directory.progress()
                # Checked after reading the progress, whose steps may be only in the new manifest's files.
                directory = self._supervisor.repository.get_directory(self._run_id)
                if self._manifest.attachment and directory.manifest is not self._manifest:
                    encoder, self._unreadable_view = await self._send_hello(directory), View()
                await self._send_events(directory, progress)
                await self._send_state(get_run_state(self._supervisor, self._run_id, directory, progress))
                await self._send_frame(encoder, progress)
            except RunUnreadable:
                self._supervisor.repository.require_entry(self._run_id)  # Reports a deleted run as such.
                raise
            with suppress(TimeoutError):
                async with asyncio.timeout(max(deadline - time.monotonic(), 0.001)):
                    await self._poll_now.wait()

    async def _send_events(self, directory: RunFolder, progress: RunProgress) -> None:
        if self._events_sent != (progress.event_bytes, progress.commands):
            sent_bytes = self._events_sent[0] if self._events_sent else 0
            start = max(sent_bytes, progress.event_bytes - MAX_EVENT_BACKLOG_BYTES)
            page, outlook = await asyncio.to_thread(
                lambda: (directory.read_event_page(start, progress.event_bytes), directory.read_outlook())
            )
            events, end = page or ([], progress.event_bytes)
            self._events_sent = (end, progress.commands)
            await self._send_message(
                EventsMessage(
                    events=events,
                    skipped=start > sent_bytes,
                    pending=outlook.pending,
                    regimes=list_regimes(outlook),
                    learner=outlook.learner,
                    capabilities=self._attached_capabilities
                    or self._capability_tracker.update(outlook.learner, events),
                )
            )

    async def _send_state(self, state: RunState) -> None:
        """Send `state` if a field other than the step and speed has changed, or if a heartbeat is due."""
        stable_state = state.model_copy(update={"step": 0, "speed": 0.0})
        if stable_state != self._state or time.monotonic() - self._state_sent_at >= HEARTBEAT_SECONDS:
            self._state, self._state_sent_at = stable_state, time.monotonic()
            await self._send_message(StateMessage(run=state))

    async def _send_frame(self, encoder: FrameEncoder, progress: RunProgress) -> None:
        view, in_flight = self._view, self._frames_sent - self._frames_acknowledged
        if (
            in_flight >= MAX_FRAMES_IN_FLIGHT
            or view is self._unreadable_view
            or not encoder.has_new_data(view, progress)
        ):
            return
        try:
            frame = await asyncio.to_thread(encoder.encode_frame, self._frames_sent + 1, view, progress)
        except RunUnreadable as error:
            # Other steps may be intact, so the connection stays open for other views.
            self._supervisor.repository.require_entry(self._run_id)
            self._unreadable_view = view
            await self._send_message(ErrorMessage(detail=str(error), id=None))
        else:
            self._frames_sent += 1
            await self._socket.send_bytes(frame)
