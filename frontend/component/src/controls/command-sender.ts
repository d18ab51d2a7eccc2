// Sends commands to every run on the page that accepts commands, and displays the replies.

import { describeEvaluation, describeTrigger } from "../commands/formatting";
import { createCommandId } from "../commands/ids";
import { TimingSelector } from "../commands/timing";
import { createElement, createSymbolButton } from "../dom";
import { formatCount, InputError } from "../numbers";
import type { ReplyMessage } from "../protocol";
import { type Command, CommandError } from "../stream/command-queue";
import type { LiveRun } from "../stream/run";
import { getRunLetter } from "../theme";

export class CommandSender {
  readonly timing = new TimingSelector();
  /** Pending commands, rejections until they are dismissed or retried, and the latest accepted command. */
  readonly replies = createElement("ul", { class: "replies", role: "status", "aria-label": "Replies" });

  constructor(private readonly runs: LiveRun[]) {
    this.timing.root.title = "When the next command takes effect.";
  }

  /** Returns `command` with the selected timing. May throw an `InputError`. */
  addTiming(command: Command): Command {
    return { ...command, ...this.timing.read() };
  }

  /** Like `sendNow`, with the selected timing. */
  async send(label: string, createCommand: () => Command, topic = label): Promise<string | null> {
    const restoreTiming = this.timing.saveSelection();
    const createTimedCommand = () => {
      const command = this.addTiming(createCommand());
      // The timing applies to one command, and the next click may precede the reply.
      this.timing.clear();
      return command;
    };
    const errorMessage = await this.sendNow(label, createTimedCommand, topic);
    if (errorMessage !== null && this.timing.isImmediate) restoreTiming();
    return errorMessage;
  }

  /** Displays `note` as the outcome of a click that needed no command. */
  showNote(label: string, note: string): void {
    this.addReply(label, note, label).item.dataset.outcome = "accepted";
  }

  /**
   * Sends the result of `createCommand`, which may throw an `InputError`. Resolves to an error message, or to null on
   * success. An error stays visible until its `topic` is retried.
   */
  async sendNow(label: string, createCommand: () => Command, topic = label): Promise<string | null> {
    const { item, outcome } = this.addReply(label, "waiting for the run…", topic);
    try {
      outcome.textContent = await this.sendToRuns({ ...createCommand(), id: createCommandId(label) });
      item.dataset.outcome = "accepted";
      return null;
    } catch (error) {
      if (!(error instanceof InputError || error instanceof CommandError)) throw error;
      outcome.textContent = error.message;
      item.dataset.outcome = "rejected";
      item.append(createSymbolButton("×", "Dismiss", () => item.remove()));
      return error.message;
    }
  }

  private addReply(label: string, status: string, topic: string): { item: HTMLElement; outcome: HTMLElement } {
    const outcome = createElement("span", {}, status);
    const text = createElement("span", { class: "grow" }, createElement("b", {}, label), " ", outcome);
    const item = createElement("li", { "data-outcome": "waiting", "data-topic": topic }, text);
    for (const old of this.replies.querySelectorAll<HTMLElement>("li:not([data-outcome=waiting])"))
      if (old.dataset.outcome === "accepted" || old.dataset.topic === topic) old.remove();
    this.replies.prepend(item);
    this.replies.parentElement?.scrollTo(0, 0);
    return { item, outcome };
  }

  /** Returns the runs' replies as text. Throws that text as a `CommandError` if any run rejects `command`. */
  private async sendToRuns(command: Command): Promise<string> {
    const activeRuns = this.runs.filter((run) => run.acceptsCommands);
    // If no run accepts commands, their error messages explain why.
    const runs = activeRuns.length > 0 ? activeRuns : this.runs;
    const results = await Promise.allSettled(runs.map((run) => run.sendCommand(command)));
    const lines = results.map((result, i) => {
      const text = result.status === "fulfilled" ? describeReply(result.value, command) : result.reason.message;
      return this.runs.length > 1 ? `\n${getRunLetter(this.runs.indexOf(runs[i] as LiveRun))}: ${text}` : text;
    });
    if (results.some(({ status }) => status === "rejected")) throw new CommandError(lines.join(""));
    return lines.join("");
  }
}

function describeReply({ step, scheduled, evaluation }: ReplyMessage, command: Command): string {
  const when =
    (scheduled && describeTrigger(command)) || `${scheduled ? "scheduled for" : "at"} step ${formatCount(step)}`;
  return evaluation ? `${describeEvaluation(evaluation)}, ${when}` : when;
}
