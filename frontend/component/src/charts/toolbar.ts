// The zoom controls.

import { createButton, createElement, createSymbolButton, createTextInput, setPressed } from "../dom";
import { formatCompact, formatCount, InputError, parseStep } from "../numbers";
import type { Viewport } from "./viewport";

const FOLLOW_LENGTHS = [100, 1_000, 5_000, 20_000, 100_000, 1_000_000, 10_000_000];
const DEFAULT_FOLLOW_LENGTH = 20_000;

export class Toolbar {
  readonly root: HTMLElement;
  private readonly allButton: HTMLElement;
  private readonly followButton: HTMLElement;
  private readonly from = createTextInput("First step", { class: "count" });
  private readonly to = createTextInput("Last step", { class: "count" });
  private readonly form: HTMLFormElement;
  private isEditing = false;

  constructor(
    private readonly viewport: Viewport,
    /** Buttons that zoom to a particular step. */
    shortcuts: HTMLElement[],
    hint: string,
    extra: HTMLElement,
  ) {
    const selected = viewport.mode.kind === "latest" ? viewport.mode.last : DEFAULT_FOLLOW_LENGTH;
    const options = [...new Set([...FOLLOW_LENGTHS, selected])]
      .sort((a, b) => a - b)
      .map((steps) => new Option(formatCompact(steps), String(steps), false, steps === selected));
    const length = createElement("select", { "aria-label": "Steps to follow" }, ...options);
    const follow = () => viewport.follow(Number(length.value));
    length.addEventListener("change", follow);
    this.allButton = createButton("Whole run", () => viewport.showAll());
    this.followButton = createButton("Follow latest", follow);
    const submit = createElement("button", { hidden: "" });
    this.form = createElement("form", { class: "row" }, this.from, "to", this.to, submit);
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.applyTypedRange();
    });
    for (const type of ["focusin", "input"])
      this.form.addEventListener(type, ({ type }) => {
        this.isEditing = true;
        if (type === "input") this.to.setCustomValidity("");
      });
    this.root = createElement(
      "div",
      { class: "toolbar" },
      createElement("div", { class: "button-group" }, this.allButton, this.followButton, length),
      createElement(
        "div",
        { class: "button-group" },
        createSymbolButton("←", "Earlier", () => viewport.pan(-0.5)),
        createSymbolButton("−", "Zoom out", () => viewport.zoom(4)),
        createSymbolButton("+", "Zoom in", () => viewport.zoom(1 / 4)),
        createSymbolButton("→", "Later", () => viewport.pan(0.5)),
      ),
      this.form,
      createElement("div", { class: "button-group" }, ...shortcuts),
      createElement("span", { class: "hint", title: hint }, hint),
      extra,
    );
  }

  update(): void {
    const { mode, range } = this.viewport;
    setPressed(this.allButton, mode.kind === "whole");
    setPressed(this.followButton, mode.kind === "latest");
    if (this.isEditing && this.form.matches(":focus-within")) return;
    this.from.value = formatCount(range.start);
    this.to.value = formatCount(range.stop - 1);
    this.to.setCustomValidity("");
  }

  private applyTypedRange(): void {
    try {
      const [first, last] = [parseStep("First step", this.from.value), parseStep("Last step", this.to.value)];
      if (last < first) throw new InputError("The last step cannot come before the first");
      this.isEditing = false;
      this.viewport.show(first, last + 1);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.to.setCustomValidity(error.message);
      this.to.reportValidity();
    }
  }
}
