// Pending commands, then applied commands from newest to oldest. A click zooms to a command's step.

import type { Viewport } from "../charts/viewport";
import { describeCommand, describeEvent, describeTrigger } from "../commands/formatting";
import { createButton, createElement, createSymbolButton } from "../dom";
import { formatCount } from "../numbers";
import type { EventsMessage, Forms } from "../protocol";
import type { CommandSender } from "./command-sender";

const MAX_LISTED_EVENTS = 200;

export class CommandLog {
  readonly root = createElement("ol", { class: "log", "aria-label": "Command log" });
  private readonly applied = createElement("div");
  private readonly pendingList = createElement("div");
  private renderedPendingKey = "";

  constructor(
    private readonly viewport: Viewport,
    private readonly sender: CommandSender,
    private readonly forms: Forms,
  ) {
    this.root.append(this.pendingList, this.applied);
  }

  update({ events, skipped, pending }: Pick<EventsMessage, "events" | "skipped" | "pending">): void {
    const isCycle = (command: { command: string }) => command.command === "cycle_regimes";
    // The event that started a cycle may be among the skipped ones.
    const oldCycle = pending.find((command) => isCycle(command) && (command.at ?? 0) < (events[0]?.step ?? 0));
    this.listPending(pending, oldCycle?.at ?? events.findLast(({ command }) => isCycle(command))?.step);
    const applied = events.slice(-MAX_LISTED_EVENTS).reverse();
    const earlierCount = events.length - applied.length;
    this.applied.replaceChildren(
      ...applied.map((event) =>
        createLogEntry(event.step, describeEvent(event), () => this.viewport.zoomToStep(event.step)),
      ),
    );
    const hint = `and ${skipped ? "more than " : ""}${formatCount(earlierCount)} earlier`;
    if (earlierCount > 0 || skipped) this.applied.append(createElement("li", { class: "hint" }, hint));
    if (events.length + pending.length === 0)
      this.applied.append(createElement("li", { class: "hint" }, "None yet. Choose a regime, and watch the charts."));
  }

  /** Pending commands are hidden for a failed or deleted run. */
  setPendingVisible(visible: boolean): void {
    this.pendingList.hidden = !visible;
  }

  /** `cycleStart` is the step at which the last cycle began. */
  private listPending(pending: EventsMessage["pending"], cycleStart?: number): void {
    // A fast cycle changes the list many times per second, and replacing a button during a click loses the click.
    const key = JSON.stringify(pending.map((command) => command.id ?? command));
    const [unchanged, entries] = [
      key === this.renderedPendingKey,
      pending.map((command) => this.createPendingEntry(command, cycleStart)),
    ];
    this.renderedPendingKey = key;
    if (unchanged) {
      this.pendingList.querySelectorAll(".pending > :first-child").forEach((label, i) => {
        label.replaceWith(entries[i]?.firstChild ?? label);
      });
      return;
    }
    // Only the next few are expanded, so that a long schedule does not hide the applied commands.
    const later = entries.splice(3);
    const summary = createElement("summary", {}, `${later.length} more pending`);
    const rest = createElement("details", {}, summary, createElement("ol", {}, ...later));
    rest.open = this.root.querySelector("details")?.open ?? false;
    this.pendingList.replaceChildren(...entries, ...(later.length > 0 ? [createElement("li", {}, rest)] : []));
  }

  private createPendingEntry(command: EventsMessage["pending"][number], cycleStart?: number): HTMLElement {
    const { at, id } = command;
    const [description, trigger] = [describeCommand(command, this.forms), describeTrigger(command)];
    const state = command.command === "cycle_regimes" && at === cycleStart ? "active" : "pending";
    const entry = createLogEntry(trigger ? null : at, `${state}: ${description} ${trigger}`.trim(), () => {
      if (at !== null) this.viewport.zoomToStep(at);
    });
    entry.className = "pending";
    // Cancelling needs an id, which is optional in a scenario's schedule.
    if (id === null) return entry;
    const cancel = () => this.sender.sendNow(`Cancel ${description}`, () => ({ command: "cancel", target: id }));
    entry.append(createSymbolButton("×", `Cancel ${description}`, cancel));
    return entry;
  }
}

export function createLogEntry(step: number | null, summary: string, zoom: () => void): HTMLElement {
  const label = [step === null ? null : createElement("b", {}, formatCount(step)), createElement("span", {}, summary)];
  return createElement("li", {}, createButton(label, zoom, { title: summary }));
}
