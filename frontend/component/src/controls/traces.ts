// A button to reset each trace that the run has.

import { attachPreview } from "../commands/preview";
import { createButton, createElement } from "../dom";
import type { Command } from "../stream/command-queue";
import { getActiveTraces, type Part, type RunProfile } from "../stream/profile";
import type { CommandSender } from "./command-sender";

const RESETS: [string, string, [Part, ...Part[]]][] = [
  ["Actor", "Reset actor trace", ["actor_trace"]],
  ["Critic", "Reset critic trace", ["critic_trace"]],
  ["Both", "Reset both traces", ["actor_trace", "critic_trace"]],
];

export class TraceButtons {
  readonly root = createElement("div", { class: "row traces" });
  private renderedKey: string | null = null;

  constructor(private readonly sender: CommandSender) {}

  update(profile: RunProfile): void {
    const traces = getActiveTraces(profile);
    if (traces.join() === this.renderedKey) return;
    this.renderedKey = traces.join();
    const buttons = RESETS.filter(([, , parts]) => parts.every((part) => traces.includes(part))).map(
      ([text, label, parts]) => {
        const command: Command = { command: "reset", parts };
        const attributes = { class: "grow", "aria-label": label };
        const button = createButton(text, () => this.sender.send(label, () => command), attributes);
        return attachPreview(button, () => [this.sender.addTiming(command)]);
      },
    );
    if (buttons.length > 0) this.root.replaceChildren(createElement("span", {}, "Reset trace"), ...buttons);
    else this.root.replaceChildren(createElement("span", { class: "hint" }, "No traces to reset, as λ = 0."));
  }
}
