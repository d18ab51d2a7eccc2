// Inputs for the fields of a Python model. They only parse; the server validates the values.

import { createButton, createElement, createTextInput, setPressed, setText } from "../dom";
import { InputError, parseCount, parseInteger, parseNumber, splitNumberList } from "../numbers";
import type { FormField } from "../protocol";
import { formatSetting } from "./formatting";

/** Run-specific additions to a field's declaration. */
export interface Hints {
  /** The valid values. */
  choices?: string[];
  /** The text shown for a choice, if it differs from the value. */
  labels?: Map<string, string>;
  /** Autocomplete suggestions. Other values are allowed. */
  suggestions?: string[];
  /** The current value. */
  current?: string;
  /** Choices to annotate, and the annotation. */
  flagged?: [string[], string];
}

interface Control {
  root: HTMLElement;
  /** Returns undefined to omit the field. */
  read(): unknown;
  refresh?(hints: Hints): void;
}

export class Field {
  readonly root: HTMLElement;
  private readonly control: Control;
  private readonly current = createElement("span", { class: "current" });

  constructor(
    readonly declaration: FormField,
    hints: Hints = {},
  ) {
    const { name, description, bounds } = declaration;
    this.control = createControl(declaration, hints);
    const helpText = description?.replaceAll("`", "") ?? "";
    const help = createElement(
      "small",
      {},
      helpText,
      bounds ? createElement("span", { class: "bounds" }, bounds) : null,
    );
    this.root = createElement(
      "div",
      { class: "field" },
      createElement("code", {}, name),
      this.control.root,
      this.current,
      help,
    );
    this.refresh(hints);
  }

  read(): unknown {
    return this.control.read();
  }

  /** Sets the value of a text field or a select, and focuses it. */
  fill(value: string): void {
    const input = this.root.querySelector<HTMLInputElement | HTMLSelectElement>("input, select");
    if (input === null) return;
    input.value = value;
    input.focus();
  }

  refresh(hints: Hints): void {
    setText(this.current, hints.current === undefined ? "" : `now ${hints.current}`);
    // Replacing the options of an open select would close it.
    if (!this.root.querySelector("select:focus")) this.control.refresh?.(hints);
  }
}

/** Returns the values of the non-empty `fields`. May throw an `InputError`. */
export function readFields(fields: Field[]): Record<string, unknown> {
  const entries = fields.map((field) => [field.declaration.name, field.read()]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function createControl(field: FormField, hints: Hints): Control {
  const { kind } = field;
  if (kind === "flag") return createFlagControl(field);
  if (kind === "choices" || (kind === "texts" && hints.choices)) return createMultiSelect(field);
  return kind === "choice" || hints.choices ? createSelect(field) : createTextControl(field);
}

function createFlagControl(field: FormField): Control {
  // Without a default there is a third state, in which the field is omitted.
  if (field.default === null) {
    const select = createSelect({ ...field, choices: ["true", "false"] });
    return { ...select, read: () => select.read() && select.read() === "true" };
  }
  const root = createTextInput(field.name, { type: "checkbox" });
  root.checked = field.default === true;
  return { root, read: () => (root.checked === field.default ? undefined : root.checked) };
}

function createSelect({ name, choices, required, default: defaultValue }: FormField): Control {
  const root = createElement("select", { "aria-label": name });
  const refresh = (hints: Hints) => {
    const { value } = root;
    const options = (hints.choices ?? choices).map((choice) => new Option(hints.labels?.get(choice) ?? choice, choice));
    root.replaceChildren(
      ...(required ? [] : [new Option(defaultValue === null ? "" : `${defaultValue} (default)`, "")]),
      ...options,
    );
    if (options.some((option) => option.value === value)) root.value = value;
  };
  return { root, read: () => root.value || undefined, refresh };
}

/** Values are returned in click order, which is displayed for ordered fields. */
function createMultiSelect({ name, kind, choices, default: defaultValue }: FormField): Control {
  const root = createElement("div", { class: "chips", role: "group", "aria-label": name });
  const selected = new Set(Array.isArray(defaultValue) ? defaultValue.map(String) : []);
  const chips = new Map<string, HTMLElement>();
  const updateChips = () => {
    for (const [choice, chip] of chips) {
      setPressed(chip, selected.has(choice));
      if (kind === "texts") chip.dataset.note = `${[...selected].indexOf(choice) + 1 || ""}`;
    }
  };
  const refresh = ({ choices: available = choices, flagged }: Hints) => {
    for (const [choice, chip] of chips) chip.hidden = !available.includes(choice);
    for (const choice of available) {
      const toggle = () => {
        if (!selected.delete(choice)) selected.add(choice);
        updateChips();
      };
      const chip = chips.get(choice) ?? root.appendChild(createButton(choice, toggle, { "aria-label": choice }));
      chip.dataset.note = flagged?.[0].includes(choice) ? flagged[1] : "";
      chips.set(choice, chip);
    }
    updateChips();
  };
  const read = () => {
    const isVisible = (choice: string) => chips.get(choice)?.hidden === false;
    const picked = [...selected].filter(isVisible);
    return Array.isArray(defaultValue) && String(picked) === String(defaultValue.filter(isVisible))
      ? undefined
      : picked;
  };
  return { root, read, refresh };
}

let datalistCount = 0;

function createTextControl({ name, kind, item_kind, choices, default: defaultValue }: FormField): Control {
  const list = createElement("datalist", { id: `suggestions-${datalistCount++}` });
  const placeholder = defaultValue === null ? null : formatSetting(defaultValue);
  const input = createTextInput(name, { placeholder, list: list.id });
  const read = () => {
    const text = input.value.trim();
    if (text === "") return undefined;
    if (choices.includes(text)) return text;
    if (item_kind === null) return parseValue(name, kind, text);
    const listText = text.replace(/^\[(.*)\]$/, "$1");
    const items = item_kind === "text" ? listText.split(",") : splitNumberList(name, listText, item_kind === "number");
    return items.map((item) => parseValue(name, item_kind, item.trim()));
  };
  const refresh = ({ suggestions = choices }: Hints) => list.replaceChildren(...suggestions.map((s) => new Option(s)));
  return { root: createElement("span", {}, input, list), read, refresh };
}

function parseValue(field: string, kind: FormField["kind"], text: string): string | number | boolean {
  if (kind === "text") return text;
  if (kind === "count") return parseCount(field, text);
  if (kind === "integer") return parseInteger(field, text);
  if (kind !== "flag") return parseNumber(field, text);
  if (text === "true" || text === "false") return text === "true";
  throw new InputError(`${field}: expected true or false, not "${text}"`);
}
