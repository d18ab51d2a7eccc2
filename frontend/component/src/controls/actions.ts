// A button for each action that an attached script has registered.

import { formatCommandName } from "../commands/formatting";
import { attachPreview } from "../commands/preview";
import { createButton, createElement, createFieldset } from "../dom";
import type { DefinitionInfo } from "../protocol";
import type { Command } from "../stream/command-queue";
import type { CommandSender } from "./command-sender";
import { createGroup } from "./group";

export class ActionButtons {
  private readonly buttons = createElement("div", { class: "chips" });
  readonly root = createFieldset(createGroup("Actions", this.buttons));

  constructor(private readonly sender: CommandSender) {
    this.root.hidden = true;
  }

  /** A script only ever appends to its `actions`. */
  update(actions: DefinitionInfo[]): void {
    this.root.hidden = actions.length === 0;
    for (const { name, description } of actions.slice(this.buttons.childElementCount)) {
      const [label, command] = [formatCommandName(name), { command: name } as Command];
      const button = createButton(label, () => this.sender.send(label, () => command), { title: description });
      this.buttons.append(attachPreview(button, () => [this.sender.addTiming(command)]));
    }
  }
}
