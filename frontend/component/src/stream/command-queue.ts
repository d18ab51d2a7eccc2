// Commands awaiting a reply. Each one is resolved or rejected; none is silently dropped.

import { createCommandId, stripIdSuffixes } from "../commands/ids";
import type { ErrorMessage, Outgoing, ReplyMessage } from "../protocol";

export type Command = Outgoing["command"];

// Queued commands expire, since one that took effect minutes after its click would be unexpected.
const CONNECTION_TIMEOUT_MS = 10_000;
const FAST_REPLY_MS = 60;
const NOT_SENT = "Not sent: there is no connection to the run.";
const NO_REPLY = "The connection was lost before the reply. If it took effect, it will appear in the log.";

/** A request was rejected, or its outcome is unknown. The message is for display to the user. */
export class CommandError extends Error {}

interface PendingCommand {
  command: Command;
  sent: boolean;
  resolve(reply: ReplyMessage): void;
  reject(error: CommandError): void;
}

export class CommandQueue {
  private readonly pending = new Map<string, PendingCommand>();
  private timeoutTimer: number | null = null;
  private fastReplyDeadline = 0;
  private hadFastReply = false;

  constructor(private readonly transmit: (command: Command) => boolean) {}

  send(command: Command): Promise<ReplyMessage> {
    const id = command.id ?? createCommandId(command.command);
    return new Promise((resolve, reject) => {
      const entry = { command: { ...command, id }, sent: false, resolve, reject };
      this.pending.set(id, entry);
      if (this.pending.size === 1) this.fastReplyDeadline = performance.now() + FAST_REPLY_MS;
      entry.sent = this.transmit(entry.command);
      if (!entry.sent) this.handleDisconnect();
    });
  }

  /** Resolves or rejects the command that `response` refers to. Returns whether there was one. */
  settle(response: ReplyMessage | ErrorMessage): boolean {
    const entry = this.pending.get(response.id ?? "");
    this.pending.delete(response.id ?? "");
    if (response.type === "reply") entry?.resolve(response);
    else entry?.reject(new CommandError(stripIdSuffixes(response.detail)));
    this.hadFastReply ||= entry !== undefined && performance.now() < this.fastReplyDeadline;
    return entry !== undefined;
  }

  /** Returns whether a reply is expected within `FAST_REPLY_MS`, or arrived that fast since the last call. */
  isReplyImminent(): boolean {
    const imminent = this.hadFastReply || (this.pending.size > 0 && performance.now() < this.fastReplyDeadline);
    this.hadFastReply = false;
    return imminent;
  }

  /** Resends the pending commands, which is safe because the run applies each id once. */
  handleConnect(): void {
    clearTimeout(this.timeoutTimer ?? undefined);
    this.timeoutTimer = null;
    for (const entry of this.pending.values()) entry.sent = this.transmit(entry.command) || entry.sent;
  }

  handleDisconnect(): void {
    if (this.pending.size === 0) return;
    this.timeoutTimer ??= setTimeout(() => {
      for (const { sent, reject } of this.pending.values()) reject(new CommandError(sent ? NO_REPLY : NOT_SENT));
      this.pending.clear();
      this.timeoutTimer = null;
    }, CONNECTION_TIMEOUT_MS);
  }
}
