// The client-side state of one run, updated from its websocket.

import type {
  EventsMessage,
  HelloMessage,
  Incoming,
  LearnerInfo,
  Picture,
  ReplyMessage,
  RunCapabilities,
  RunState,
  View,
} from "../protocol";
import { getStreamUrl } from "../urls";
import { type Command, CommandQueue } from "./command-queue";
import { Connection, type ConnectionState } from "./connection";
import { decodeFrame } from "./frame";
import { History } from "./history";
import { createProfile, type RunProfile } from "./profile";
import { type LoggedEvent, markTemporarySettings } from "./temporary-settings";

const STALLED_AFTER_S = 4;
const MAX_EVENTS_KEPT = 25_000;

export type Change = "hello" | "state" | "events" | "frame";
export type DisplayStatus =
  RunState["status"] | "stopped" | "ended" | "compiling" | "stalled" | Exclude<ConnectionState, "open" | "silent">;
export type Selection = Omit<View, "type" | "view">;

export class LiveRun {
  hello: HelloMessage | null = null;
  state: RunState | null = null;
  /** With `skipped`, the run has earlier events than these. */
  log: Pick<EventsMessage, "skipped" | "pending" | "regimes"> & { events: LoggedEvent[] } = {
    events: [],
    skipped: false,
    pending: [],
    regimes: [],
  };
  learner: LearnerInfo | null = null;
  profile: RunProfile | null = null;
  /** The steps of the switches in `log`, drifts included. */
  switches: number[] = [];
  readonly history = new History();
  /** The step drawn at 0 on the charts, or null if the run has no step to align on. */
  alignmentStep: number | null = 0;
  picture: Picture | null = null;
  /** The number of steps run so far, and the Unix time at which the newest was computed. */
  step = 0;
  time = 0;
  /** Whether `history` holds the steps of the latest requested view. */
  isViewLoaded = false;
  /** The server's error message if it cannot send the run or the requested steps. */
  streamError: string | null = null;

  private view: View = { type: "view", view: 0 };
  private lastProgressTime = performance.now();
  private capabilities: RunCapabilities | null = null;
  private logIsStale = true;
  private readonly connection: Connection;
  readonly commandQueue = new CommandQueue((command) => this.connection.send(command));

  constructor(
    readonly id: string,
    private readonly onChange: (change: Change) => void,
  ) {
    this.connection = new Connection(getStreamUrl(id), {
      onMessage: (message) => this.receive(message),
      onFrame: (buffer) => this.receiveFrame(buffer),
      onClose: () => {
        this.commandQueue.handleDisconnect();
        onChange("state");
      },
    });
  }

  get displayStatus(): DisplayStatus {
    const connectionState = this.connection.state;
    if (connectionState === "silent") return "stalled";
    if (connectionState !== "open") return connectionState;
    if (this.state === null) return "connecting";
    if (this.state.status === "failed") return "failed";
    if (this.state.attached && this.state.status === "finished") return "ended";
    if (this.state.compiling) return "compiling";
    if (this.state.stopped) return "stopped";
    const stallTimeoutSeconds = STALLED_AFTER_S + 2 / (this.state.pace ?? Number.POSITIVE_INFINITY);
    const isStalled =
      this.state.status === "running" && performance.now() - this.lastProgressTime > 1_000 * stallTimeoutSeconds;
    return isStalled ? "stalled" : this.state.status;
  }

  /** A failed, ended or deleted run rejects every command. */
  get acceptsCommands(): boolean {
    return this.displayStatus !== "gone" && this.displayStatus !== "ended" && this.state?.status !== "failed";
  }

  /** An attached run has only the commands that its script offers. */
  hasCommand(name: string): boolean {
    return this.profile?.attachment?.commands.includes(name) ?? !this.state?.attached;
  }

  get title(): string {
    return this.state?.title ?? "Unknown run";
  }

  alignOn(alignmentStep: number | null): void {
    this.alignmentStep = alignmentStep;
    this.history.setAlignmentStep(alignmentStep ?? 0);
  }

  getRegimeIndex(name: string): number {
    return this.log.regimes.findIndex((regime) => regime.name === name);
  }

  sendCommand(command: Command): Promise<ReplyMessage> {
    return this.commandQueue.send(command);
  }

  /** Requests a view given in aligned steps, which may extend beyond the run's own range. */
  select({ start, stop, last }: Selection): void {
    const toRunStep = (step: number, minimum: number) => Math.max(step + (this.alignmentStep ?? 0), minimum);
    const steps = {
      start: start == null ? 0 : toRunStep(start, 0),
      stop: stop == null ? null : toRunStep(stop, 1),
      last,
    };
    this.view = { type: "view", view: (this.view.view ?? 0) + 1, ...steps };
    this.isViewLoaded = false;
    this.streamError = null;
    this.connection.send(this.view);
  }

  close(): void {
    this.connection.close();
  }

  private receive(message: Incoming["message"]): void {
    switch (message.type) {
      case "hello":
        this.history.setSignals(message.series, message.samples, message.run.spec.probe_interval);
        this.hello = message;
        this.log = { ...this.log, regimes: message.run.regimes };
        this.logIsStale = true;
        this.streamError = null;
        this.state = message.run;
        this.step = message.run.step;
        this.lastProgressTime = performance.now();
        if (this.view.view) this.connection.send(this.view);
        this.commandQueue.handleConnect();
        break;
      case "state":
        if (this.state?.status !== "running" || this.state.compiling) this.lastProgressTime = performance.now();
        this.state = message.run;
        break;
      case "events":
        this.appendEvents(message);
        this.learner = message.learner;
        this.capabilities = message.capabilities ?? this.capabilities;
        this.profile = this.hello && this.capabilities && createProfile(this.hello, message.learner, this.capabilities);
        break;
      default:
        if (!this.commandQueue.settle(message) && message.type === "error") this.streamError = message.detail;
        return;
    }
    this.onChange(message.type);
  }

  private appendEvents(message: EventsMessage): void {
    // Each connection resends the log from the start.
    const isContiguous = !this.logIsStale && !message.skipped;
    const all = (isContiguous ? this.log.events : []).concat(message.events);
    const events = markTemporarySettings(all.slice(-MAX_EVENTS_KEPT));
    const skipped = (isContiguous ? this.log.skipped : message.skipped) || events.length < all.length;
    this.log = { ...message, events, skipped };
    this.switches = events.filter(({ command }) => command.command === "switch_regime").map(({ step }) => step);
    this.logIsStale = false;
  }

  private receiveFrame(buffer: ArrayBuffer): void {
    const frame = decodeFrame(buffer, this.hello?.series.length ?? 0);
    const { header } = frame;
    if (header.view === this.view.view) {
      this.history.add(frame);
      if (this.view.last) this.history.dropBefore(header.step - this.view.last);
      this.isViewLoaded = true;
    }
    this.step = header.step;
    this.lastProgressTime = performance.now();
    this.time = header.time;
    this.picture = header.picture ?? this.picture;
    this.connection.send({ type: "ack", frame: header.frame });
    this.onChange("frame");
  }
}
