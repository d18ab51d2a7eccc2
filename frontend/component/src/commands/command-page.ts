// The form of one command in the editor. Its fields and choices follow the run's state.

import { createElement } from "../dom";
import type { Form, FormField, Forms } from "../protocol";
import { isUnsupportedSetting } from "../stream/profile";
import type { LiveRun } from "../stream/run";
import { createSetFields } from "./catalog-forms";
import { Field, type Hints } from "./fields";
import { describeById, formatSetting } from "./formatting";

export class CommandPage {
  readonly root: HTMLElement;
  fields: Field[] = [];

  /** `live` is false for a fork, which starts from an earlier state in which the current values do not hold. */
  constructor(
    readonly form: Form,
    private readonly run: LiveRun,
    private readonly forms: Forms,
    private readonly live: boolean,
  ) {
    this.root = createElement(
      "section",
      {},
      createElement("p", { class: "hint" }, form.description?.replaceAll("`", "") ?? ""),
    );
    this.root.addEventListener("change", ({ target }) => {
      if (target instanceof HTMLSelectElement && this.findField("optimizer")?.root.contains(target)) this.update();
    });
  }

  findField(name: string): Field | undefined {
    return this.fields.find(({ declaration }) => declaration.name === name);
  }

  /** A field is kept, with its input, for as long as its declaration is unchanged. */
  update(): void {
    const previousFields = new Map(this.fields.map((field) => [JSON.stringify(field.declaration), field]));
    const fields = this.getDeclarations().map((declaration) => {
      const hints = this.getHints(declaration);
      const field = previousFields.get(JSON.stringify(declaration));
      field?.refresh(hints);
      return field ?? new Field(declaration, hints);
    });
    for (const field of this.fields) if (!fields.includes(field)) field.root.remove();
    this.fields = fields;
    // Moving a field that is already in position would take away its focus.
    let previous = this.root.firstElementChild as Element;
    for (const { root } of fields) {
      if (previous.nextElementSibling !== root) previous.after(root);
      previous = root;
    }
  }

  private getDeclarations(): FormField[] {
    const { profile, learner } = this.run;
    if (this.form.name !== "set" || profile === null) return this.form.fields;
    const chosen = profile.catalog.optimizers[String(this.findField("optimizer")?.read())];
    const optimizers = chosen ? [chosen] : this.live ? [profile.optimizer] : profile.optimizers;
    const hasActor = profile.parts.includes("actor") || profile.attachment !== null;
    return createSetFields(this.form, profile.catalog, optimizers).filter(
      ({ name }) => !isUnsupportedSetting(learner, name) && (hasActor || !name.startsWith("actor_")),
    );
  }

  private getHints({ name, kind, choices }: FormField): Hints {
    const { log, learner, profile } = this.run;
    if (this.form.name === "set") return { current: this.getCurrentValue(name) };
    if (name === "parts" && kind === "choices") {
      const parts: string[] = learner?.parts ?? choices;
      const available = choices.filter((choice) => parts.includes(choice) || !this.forms.parts.includes(choice));
      return { choices: available, flagged: [(this.live && learner?.frozen) || [], "frozen"] };
    }
    // A plugin's field can have any name, with a meaning of its own.
    if (profile && this.form.name in profile.catalog.commands) return {};
    if (name === "regime" || name === "regimes") return { choices: log.regimes.map((regime) => regime.name) };
    if (name === "name") return { suggestions: Object.keys(learner?.saved ?? {}) };
    if (name !== "target") return {};
    const labels = new Map(describeById(log.pending, this.forms));
    return { choices: [...labels.keys()], labels };
  }

  private getCurrentValue(name: string): string | undefined {
    const values: Record<string, unknown> = { ...this.run.learner?.hyperparameters };
    const chosenOptimizer = this.findField("optimizer")?.read() ?? values.optimizer;
    const isFixed = this.form.fields.some((field) => field.name === name);
    // The values of the current optimizer's hyperparameters do not apply to another.
    if (!this.live || !(name in values) || !(isFixed || chosenOptimizer === values.optimizer)) return undefined;
    return formatSetting(values[name] ?? "default");
  }
}
