// The dialog that defines a regime. Its fields come from the Python model, and the server validates the values.

import { formatPreview } from "../commands/preview";
import { createButton, createElement, createTextInput, setText } from "../dom";
import { formatCount, parseNumber } from "../numbers";
import type { Form, FormField, HelloMessage, RegimeOutput } from "../protocol";
import type { Command } from "../stream/command-queue";
import { isOnSeries } from "../stream/profile";
import type { LiveRun } from "../stream/run";
import type { CommandSender } from "./command-sender";
import { formatPerDimension, parsePerDimension } from "./per-dimension";

const [PHYSICS, ACTION, OBSERVATION] = ["physics", "action", "observation"];

type Value = boolean | number | number[];
type Groups = Record<string, Record<string, Value>>;

type ShiftField = Pick<FormField, "name" | "description" | "kind">;
type Shift = Pick<Form, "name" | "description"> & { fields: ShiftField[] };

interface Field extends ShiftField {
  group: string;
  input: HTMLInputElement;
}

export class RegimeEditor {
  readonly root = createElement("dialog", { class: "editor", "aria-label": "Custom regime" });
  private readonly name = createTextInput("Name", { required: "", maxlength: "80" });
  private readonly template = createElement("select", { "aria-label": "Start from" });
  private readonly errorText = createElement("p", { class: "error", role: "alert" });
  private readonly preview = createElement("code", { class: "preview", role: "note", "aria-label": "Command to send" });
  private readonly fields: Field[] = [];
  private isSending = false;
  /** The dimension labels of each group. */
  private readonly labels: Record<string, string[]>;

  constructor(
    private readonly run: LiveRun,
    private readonly sender: CommandSender,
    shifts: Shift[],
    hello: HelloMessage,
  ) {
    const { physics, actions, action_size, observation_labels } = hello.run.environment;
    const actionLabels = Array.from({ length: action_size }, (_, i) => `a${i}`);
    this.labels = { [ACTION]: actionLabels, [OBSERVATION]: observation_labels };
    // A series has no actions, and a discrete action has no magnitude to scale.
    const applies = (group: string, { name }: ShiftField) =>
      group !== ACTION || !(isOnSeries(hello) || (actions === "discrete" && name === "gain"));
    const parameters = physics.map((name): ShiftField => ({ name, description: null, kind: "number" }));
    const description = "Multipliers of the environment's default values.";
    const groups = [{ name: PHYSICS, description, fields: parameters }, ...shifts].map((shift) => ({
      ...shift,
      fields: shift.fields.filter((field) => applies(shift.name, field)),
    }));
    const defineOnly = createElement("button", {}, "Define");
    const form = createElement(
      "form",
      {},
      createElement("h2", {}, "Custom regime"),
      createElement("p", { class: "hint" }, "A regime is applied to the base environment, never on top of another."),
      createElement(
        "div",
        { class: "row" },
        createElement("label", { class: "row" }, "Name", this.name),
        createElement("label", { class: "row" }, "Start from", this.template),
      ),
      createElement(
        "div",
        { class: "shifts" },
        ...groups.filter(({ fields }) => fields.length).map(this.createSection),
      ),
      this.preview,
      this.errorText,
      createElement(
        "footer",
        { class: "row" },
        createElement("button", { class: "primary" }, "Define and switch"),
        defineOnly,
        createButton("Cancel", () => this.discardInput()),
      ),
    );
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.defineRegime(event.submitter !== defineOnly);
    });
    this.template.addEventListener("change", () => this.fillFromTemplate());
    for (const type of ["input", "change"]) form.addEventListener(type, () => this.updatePreview());
    this.root.append(form);
  }

  /** Starts from the base regime, unless the dialog was last closed with Escape, which may be an accident. */
  open(): void {
    const listedCount = this.template.length;
    this.template.append(...this.run.log.regimes.slice(listedCount).map(({ name }) => new Option(name)));
    if (listedCount === 0) this.fillFromTemplate();
    setText(this.errorText, "");
    this.updatePreview();
    this.root.showModal();
  }

  private discardInput(): void {
    this.root.close();
    this.name.value = "";
    this.template.replaceChildren();
  }

  private updatePreview(): void {
    const regime = this.name.value.trim();
    const getCommands = () => [
      this.createDefinition(regime),
      this.sender.addTiming({ command: "switch_regime", regime }),
    ];
    setText(this.preview, formatPreview(getCommands));
  }

  private createSection = ({ name: group, description, fields }: Shift): HTMLElement => {
    const rows = fields.map((field) => {
      const input = createTextInput(`${group}.${field.name}`, field.kind === "flag" ? { type: "checkbox" } : {});
      this.fields.push({ ...field, group, input });
      const help = field.description ? createElement("small", {}, field.description) : null;
      return createElement("label", {}, createElement("span", {}, field.name), input, help);
    });
    const lists = fields.filter(({ kind }) => kind === "numbers").map(({ name }) => name);
    const labels = this.labels[group] ?? [];
    const example = `${labels.at(-1)} = 2${labels[0]?.endsWith("]") ? `; ${labels[0].split("[")[0]} = 3` : ""}`;
    const formats = `one number, ${formatCount(labels.length)} separated by commas, or by name: ${example.replaceAll(" = ", "\u00a0=\u00a0")}`;
    const hint = lists.length && labels.length > 1 ? ` For ${lists.join(", ")}: ${formats}` : "";
    const about = createElement("p", { class: "hint" }, `${description ?? ""}${hint}`);
    return createElement(
      "section",
      { class: group },
      createElement("h3", {}, group),
      about,
      createElement("div", {}, ...rows),
    );
  };

  /** Index 0 is the base regime. */
  private getDefinition(index: number): Groups {
    const definition: Partial<RegimeOutput> = this.run.log.regimes[index]?.definition ?? {};
    return definition as Groups;
  }

  private fillFromTemplate(): void {
    const definition = this.getDefinition(this.template.selectedIndex);
    for (const { group, name, kind, input } of this.fields) {
      // Only a physics parameter can be absent, and its default multiplier is 1.
      const value = definition[group]?.[name] ?? 1;
      if (kind === "flag") input.checked = value === true;
      else input.value = formatPerDimension(value as number | number[], this.labels[group] ?? []);
    }
  }

  /** Omits the fields that have their default value. May throw an `InputError`. */
  private createDefinition(regime: string): Command {
    const definition: Groups = {};
    for (const { group, name, kind, input } of this.fields) {
      const field = `${group}.${name}`;
      const defaultValue = (this.getDefinition(0)[group]?.[name] ?? 1) as number;
      let value: Value = input.checked;
      if (kind === "numbers") value = parsePerDimension(field, input.value, this.labels[group] ?? [], defaultValue);
      else if (kind !== "flag") value = parseNumber(field, input.value);
      if (value !== defaultValue) definition[group] = { ...definition[group], [name]: value };
    }
    return { command: "define_regime", regime, definition };
  }

  private async defineRegime(andSwitch: boolean): Promise<void> {
    if (this.isSending) return;
    const regime = this.name.value.trim();
    setText(this.errorText, "");
    this.isSending = true;
    const errorMessage = await this.sender.sendNow(
      `Define ${regime}`,
      () => this.createDefinition(regime),
      "define_regime",
    );
    this.isSending = false;
    if (errorMessage !== null) return setText(this.errorText, errorMessage);
    this.discardInput();
    if (andSwitch) await this.sender.send(`Switch to ${regime}`, () => ({ command: "switch_regime", regime }));
  }
}
