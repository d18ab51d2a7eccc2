// A run's websocket, with automatic reconnection and a heartbeat timeout.

import type { Incoming, Outgoing } from "../protocol";

const NO_SUCH_RUN = 4404;
const FIRST_RETRY_MS = 150;
const MAX_RETRY_MS = 2_000;
// The server sends a heartbeat at least twice per second.
const SILENT_AFTER_MS = 2_500;
const DEAD_AFTER_MS = 15_000;

export type ConnectionState = "connecting" | "open" | "silent" | "reconnecting" | "gone";

export interface ConnectionHandlers {
  onMessage(message: Incoming["message"]): void;
  onFrame(buffer: ArrayBuffer): void;
  onClose(): void;
}

export class Connection {
  private socket: WebSocket | null = null;
  private phase: Exclude<ConnectionState, "silent"> = "connecting";
  private lastMessageTime = 0;
  private retryMs = FIRST_RETRY_MS;
  private timer = 0;

  constructor(
    private readonly url: string,
    private readonly handlers: ConnectionHandlers,
  ) {
    this.open();
  }

  get state(): ConnectionState {
    return this.phase === "open" && performance.now() - this.lastMessageTime > SILENT_AFTER_MS ? "silent" : this.phase;
  }

  /** Returns whether `message` was sent. */
  send(message: Outgoing["command" | "view" | "ack"]): boolean {
    if (this.phase !== "open" || this.socket?.readyState !== WebSocket.OPEN) return false;
    this.socket.send(JSON.stringify(message));
    return true;
  }

  close(): void {
    clearTimeout(this.timer);
    if (this.socket === null) return;
    this.socket.onmessage = this.socket.onclose = null;
    this.socket.close();
    this.socket = null;
  }

  private open(): void {
    this.socket = new WebSocket(this.url);
    this.socket.binaryType = "arraybuffer";
    this.socket.onclose = ({ code }) => this.handleDisconnect(code);
    this.socket.onmessage = ({ data }) => {
      // The relay accepts a socket before it reaches the backend, so only a message confirms the connection.
      this.phase = "open";
      this.lastMessageTime = performance.now();
      this.setTimer(DEAD_AFTER_MS, () => this.handleDisconnect());
      if (typeof data === "string") this.handlers.onMessage(JSON.parse(data));
      else {
        // Reset only after a frame, so that the backoff still applies to a run that is rejected on every attempt.
        this.retryMs = FIRST_RETRY_MS;
        this.handlers.onFrame(data);
      }
    };
  }

  private handleDisconnect(code?: number): void {
    this.close();
    if (code === NO_SUCH_RUN) this.phase = "gone";
    else {
      if (this.phase === "open") this.phase = "reconnecting";
      this.setTimer(this.retryMs, () => this.open());
      this.retryMs = Math.min(1.5 * this.retryMs, MAX_RETRY_MS);
    }
    this.handlers.onClose();
  }

  private setTimer(delayMs: number, action: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(action, delayMs);
  }
}
