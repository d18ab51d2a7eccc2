// Tags for the learner's frozen parts, changed hyperparameters and saved states.

import { formatSetting } from "../commands/formatting";
import { createButton, createElement, createSymbolButton } from "../dom";
import { formatCount } from "../numbers";
import type { LiveRun } from "../stream/run";
import type { CommandSender } from "./command-sender";

export class LearnerTags {
  readonly root = createElement("fieldset", { class: "learner", "aria-label": "Learner" });
  private renderedKey = "";

  /** `openEditor` opens the command editor at the named command, with `values` filled in. */
  constructor(
    private readonly run: LiveRun,
    private readonly sender: CommandSender,
    private readonly openEditor: (command: string, values: Record<string, string>) => void,
  ) {}

  update(): void {
    const { learner } = this.run;
    if (learner === null || JSON.stringify(learner) === this.renderedKey) return;
    this.renderedKey = JSON.stringify(learner);
    const initial: Record<string, unknown> = { ...learner.initial };
    const frozen = learner.frozen.map((part) => {
      const label = `Unfreeze ${part}`;
      const unfreeze = () => this.sender.send(label, () => ({ command: "unfreeze", parts: [part] }));
      return createElement("span", { class: "tag frozen" }, `${part} frozen`, createSymbolButton("×", label, unfreeze));
    });
    const changed = Object.entries(learner.hyperparameters)
      .filter(([name, value]) => value !== initial[name] && learner.settable.includes(name))
      .map(([name, value]) =>
        this.createTag(`${name} = ${formatSetting(value)}`, `Initially ${formatSetting(initial[name])}`, "set", {
          [name]: "",
        }),
      );
    const saved = Object.entries(learner.saved).map(([name, step]) =>
      this.createTag(`saved: ${name}`, `Saved at step ${formatCount(step)}. Click to restore`, "restore", { name }),
    );
    this.root.replaceChildren(...frozen, ...changed, ...saved);
  }

  private createTag(text: string, title: string, command: string, values: Record<string, string>): HTMLElement {
    return createButton(text, () => this.openEditor(command, values), { class: `tag ${command}`, title });
  }
}
