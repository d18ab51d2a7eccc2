// The range of steps that all panels show. It is stored in the URL, as `view=100:200`, `100:`, `last:100` or `all`.

import { clamp } from "../numbers";
import type { Selection } from "../stream/run";
import { getUrlParameter, setUrlParameter } from "../urls";

const PARAMETER = "view";
const MIN_STEPS = 10;
// Safari throws if the URL changes on every wheel event.
const URL_INTERVAL_MS = 150;
// Traces decay within tens of steps.
const [STEPS_BEFORE, STEPS_AFTER] = [10, 50];

/** From `start` up to, but not including, `stop`. */
export interface Range {
  start: number;
  stop: number;
}

type Mode =
  { kind: "whole" } | { kind: "since"; start: number } | { kind: "latest"; last: number } | ({ kind: "fixed" } & Range);

export class Viewport {
  mode: Mode;
  /** Whether the URL had no view, so that the page may choose one. */
  readonly startsWithDefault: boolean;
  private urlTimer: number | undefined;

  constructor(
    /** Returns the range of steps that exist. */
    private readonly getExtent: () => Range,
    private readonly onChange: (selection: Selection) => void,
  ) {
    const restored = parseMode(getUrlParameter(PARAMETER) ?? "");
    this.mode = restored ?? { kind: "whole" };
    this.startsWithDefault = restored === null;
    if (this.mode.kind !== "whole") this.refresh();
  }

  get range(): Range {
    if (this.mode.kind === "fixed") return this.mode;
    const all = this.getExtent();
    if (this.mode.kind === "latest") {
      const stop = Math.max(all.stop, all.start + this.mode.last);
      return { start: stop - this.mode.last, stop };
    }
    const start = this.mode.kind === "since" ? this.mode.start : all.start;
    return { start, stop: Math.max(all.stop, start + MIN_STEPS) };
  }

  showAll(): void {
    this.setMode({ kind: "whole" });
  }

  /** Shows the steps from `step` to the latest. */
  showSince(step: number): void {
    this.setMode({ kind: "since", start: Math.max(step, this.getExtent().start) });
  }

  follow(last: number): void {
    this.setMode({ kind: "latest", last });
  }

  show(from: number, to: number): void {
    const length = Math.max(Math.round(to - from), MIN_STEPS);
    const start = Math.max(Math.round((from + to - length) / 2), this.getExtent().start);
    this.setMode({ kind: "fixed", start, stop: start + length });
  }

  /** Zooms to single-step resolution around `step`. */
  zoomToStep(step: number): void {
    this.show(step - STEPS_BEFORE, step + STEPS_AFTER);
  }

  /** Shows up to `before` and `after` steps around `step`, and follows the run if it has not got that far. */
  showAround(step: number, before: number, after: number): void {
    const all = this.getExtent();
    if (step + after > all.stop) this.showSince(step - before);
    else this.show(Math.max(step - before, all.start), step + after);
  }

  /** Requests the current view again, which is needed after the alignment changes. */
  refresh(): void {
    const { kind, ...selection } = this.mode;
    this.onChange(selection);
  }

  /** Returns the step at `fraction` of a plot's width. */
  getStepAt(fraction: number): number {
    const { start, stop } = this.range;
    return start + fraction * (stop - start);
  }

  /** Multiplies the number of visible steps by `factor`, keeping the step at the fraction `anchor` fixed. */
  zoom(factor: number, anchor = 0.5): void {
    const { start, stop } = this.range;
    const scaled = (stop - start) * factor;
    const length = Math.max(factor > 1 ? Math.ceil(scaled) : Math.floor(scaled), MIN_STEPS);
    const all = this.getExtent();
    if (length >= all.stop - all.start) this.showAll();
    else this.showClamped(this.getStepAt(anchor) - anchor * length, length);
  }

  /** Moves the view by `fraction` of its length. */
  pan(fraction: number): void {
    const { start, stop } = this.range;
    if (this.mode.kind !== "whole") this.showClamped(this.getStepAt(fraction), stop - start);
  }

  private setMode(mode: Mode): void {
    this.mode = mode;
    this.refresh();
    if (this.urlTimer === undefined) this.writeUrl();
  }

  /** Writes the view now, and again after an interval if it has changed by then. */
  private writeUrl(): void {
    const { mode } = this;
    setUrlParameter(PARAMETER, formatMode(mode));
    const { pathname } = location;
    this.urlTimer = setTimeout(() => {
      this.urlTimer = undefined;
      if (this.mode !== mode && location.pathname === pathname) this.writeUrl();
    }, URL_INTERVAL_MS);
  }

  private showClamped(from: number, length: number): void {
    const all = this.getExtent();
    const start = clamp(from, all.start, all.stop - length);
    this.show(start, start + length);
  }
}

function formatMode(mode: Mode): string {
  if (mode.kind === "whole") return "all";
  if (mode.kind === "latest") return `last:${mode.last}`;
  return `${mode.start}:${mode.kind === "fixed" ? mode.stop : ""}`;
}

/** The inverse of `formatMode`. Returns null for any other text. */
function parseMode(text: string): Mode | null {
  if (text === "all") return { kind: "whole" };
  const [, first, second] = /^(last|-?\d{1,12}):(-?\d{1,12})?$/.exec(text) ?? [];
  const [start, stop] = [Number(first), Number(second)];
  if (first === undefined) return null;
  if (first === "last") return stop >= MIN_STEPS ? { kind: "latest", last: stop } : null;
  if (second === undefined) return { kind: "since", start };
  return stop > start ? { kind: "fixed", start, stop: Math.max(stop, start + MIN_STEPS) } : null;
}
