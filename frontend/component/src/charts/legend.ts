// A panel's legend: each curve's value under the cursor, or its latest value. A click toggles the curve.
// The hidden curves are stored in the URL, as `hidden=PANEL.CURVE,…`.

import { createButton, createElement, createSwatch, setPressed, setText } from "../dom";
import { formatCount, formatPercent, formatValue } from "../numbers";
import { findIndexAtOrBefore, type Track } from "../stream/history";
import { getSeriesCssColor } from "../theme";
import { getUrlList, setUrlList } from "../urls";
import type { Curve } from "./curves";
import type { Panel } from "./panels";
import type { Range } from "./viewport";

export const HIDDEN_PARAMETER = "hidden";

export class Legend {
  readonly root = createElement("div", { class: "legend" });
  private readonly hidden = new Set(getUrlList(HIDDEN_PARAMETER));
  private values: HTMLElement[] = [];
  private renderedKey = "";

  constructor(
    private readonly panel: Panel,
    private readonly onChange: () => void,
  ) {}

  isVisible = (curve: Curve): boolean => !this.hidden.has(this.getUrlKey(curve));

  update(curves: Curve[], range: Range, cursor: number | null): void {
    const labelled = curves.filter((curve) => curve.label !== "");
    const key = labelled.map(getKey).join();
    if (key !== this.renderedKey) {
      this.renderedKey = key;
      this.values = labelled.map(() => createElement("b"));
      this.root.replaceChildren(...labelled.map((curve, i) => this.createEntry(curve, this.values[i] as HTMLElement)));
    }
    labelled.forEach((curve, i) => {
      setText(this.values[i] as HTMLElement, this.formatReading(curve, range, cursor, labelled.length <= 2));
    });
  }

  private getUrlKey({ id }: Curve): string {
    const { title, signals } = this.panel;
    return `${title?.toLowerCase() ?? signals[0]}.${id}`.replace(/[\s,]+/g, "-");
  }

  private createEntry(curve: Curve, value: HTMLElement): HTMLElement {
    const mark = createSwatch(curve.color === null ? "var(--muted)" : getSeriesCssColor(curve.color));
    const toggle = () => {
      const key = this.getUrlKey(curve);
      const others = getUrlList(HIDDEN_PARAMETER).filter((other) => other !== key);
      if (!this.hidden.delete(key)) this.hidden.add(key);
      setUrlList(HIDDEN_PARAMETER, this.hidden.has(key) ? [...others, key] : others);
      setPressed(entry, this.isVisible(curve));
      this.onChange();
    };
    const entry = createButton([mark, createElement("span", {}, curve.label), value], toggle, {
      title: `${curve.label}: hide or show`,
    });
    setPressed(entry, this.isVisible(curve));
    return entry;
  }

  private formatReading(curve: Curve, range: Range, cursor: number | null, showsRange: boolean): string {
    const { track } = curve;
    const { isRate, meanInView } = this.panel;
    if (curve.meanStart !== undefined && cursor === null)
      return formatMeanSince(track, curve.meanStart, range, showsRange);
    if ((isRate || meanInView) && cursor === null) {
      const mean = computeMean(track, range);
      if (Number.isNaN(mean)) return "–";
      return isRate ? `${formatPercent(mean)} in view` : `mean ${formatValue(mean)} in view`;
    }
    if (cursor !== null && cursor >= track.end) return "–";
    const step = cursor ?? range.stop - 1;
    let i = findIndexAtOrBefore(track.steps, step);
    // At single-step resolution a missing value is shown as such. In wider views that would flicker.
    if (curve.sparse && (cursor === null || track.width > 1)) i = findLatestValue(track, i);
    const [low, mean, high, nonFiniteCounts] = [track.low[i], track.mean[i], track.high[i], track.nonFiniteCounts[i]];
    if (low === undefined || mean === undefined || high === undefined) return "–";
    if (Number.isNaN(mean)) return nonFiniteCounts ? "not finite" : "–";
    if (isRate) return formatPercent(mean);
    if (track.probed) return `${formatValue(mean)} at ${formatCount(track.steps[i] as number)}`;
    const spread = `${formatValue(low)} to ${formatValue(high)}`;
    if (curve.marks === "band") return spread;
    const note = nonFiniteCounts && !track.sampled ? `, ${formatCount(nonFiniteCounts)} not finite` : "";
    return formatValue(mean) + (showsRange && cursor !== null && low < high ? ` (${spread})` : "") + note;
  }
}

// Two runs can have the same label.
const getKey = ({ label, color }: Curve): string => `${label}:${color}`;

function findLatestValue(track: Track, from: number): number {
  let i = from;
  while (i >= 0 && Number.isNaN(track.mean[i]) && !track.nonFiniteCounts[i]) i--;
  return i;
}

/** Returns the mean over `range`, weighting each bucket by its steps in view, since the last may be partial. */
function computeMean({ steps, width, mean, end }: Track, range: Range): number {
  let [sum, count] = [0, 0];
  steps.forEach((step, i) => {
    const weight = Math.min(step + width, range.stop, end) - Math.max(step, range.start);
    if (weight > 0 && Number.isFinite(mean[i])) [sum, count] = [sum + weight * (mean[i] as number), count + weight];
  });
  return sum / count;
}

/** Weights each value by the steps since the previous one, so that a long episode counts for its length. */
function formatMeanSince(
  { steps, width, mean, end }: Track,
  forkStep: number,
  range: Range,
  isVerbose: boolean,
): string {
  const start = Math.max(forkStep, range.start);
  let [sum, covered] = [0, start];
  steps.forEach((step, i) => {
    const stop = Math.min(step + width, range.stop, end);
    if (stop > covered && Number.isFinite(mean[i]))
      [sum, covered] = [sum + (stop - covered) * (mean[i] as number), stop];
  });
  if (covered === start) return "–";
  const isWhole = start === forkStep && range.stop >= end;
  return `mean ${formatValue(sum / (covered - start))}${isWhole ? (isVerbose ? " since fork" : "") : " in view"}`;
}
