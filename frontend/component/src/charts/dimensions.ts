// The observation dimensions that are highlighted in colour. All per-dimension panels share the selection.
// One that the user has changed is stored in the URL, as `dimensions=0,5`.

import { createElement } from "../dom";
import { formatCount } from "../numbers";
import type { History } from "../stream/history";
import { SERIES_COLOR_COUNT } from "../theme";
import { getUrlList, getUrlParameter, setUrlParameter } from "../urls";

const PARAMETER = "dimensions";
const DEFAULT_SELECTION_SIZE = 3;
const FIRST_INFORMATIVE_STEP = 100;
const STD_SIGNAL = "obs_std";
// A constant input has a standard deviation of 1e-4, from the normalizer's ε.
const MAX_CONSTANT_STD = 1.01e-4;

export class DimensionSelection {
  /** Maps each selected dimension to its palette index, in order of selection. */
  readonly selected = new Map<number, number>();
  /** Whether there are more dimensions than palette colours. */
  readonly exceedsPalette: boolean;
  /** Labels of the sampled dimensions. Empty until the first sample arrives. */
  labels: string[] = [];
  private hasFinalSelection = false;
  private readonly pickers = new Set<HTMLSelectElement>();

  constructor(
    readonly allLabels: string[],
    private readonly onChange: () => void,
  ) {
    this.exceedsPalette = allLabels.length > SERIES_COLOR_COUNT;
    this.setSelection([...allLabels.slice(0, this.exceedsPalette ? DEFAULT_SELECTION_SIZE : undefined).keys()]);
    if (!this.exceedsPalette || getUrlParameter(PARAMETER) === null) return;
    const restored = getUrlList(PARAMETER).filter((text) => /^\d+$/.test(text) && Number(text) < allLabels.length);
    this.setSelection([...new Set(restored.map(Number))].slice(0, SERIES_COLOR_COUNT));
    this.hasFinalSelection = true;
  }

  /** Whether only every n-th dimension is sampled, as for large observations. */
  get sampled(): boolean {
    return this.labels.length < this.allLabels.length;
  }

  /** The number of dimensions that the panels cover, as text. */
  get countText(): string {
    const all = formatCount(this.allLabels.length);
    return this.sampled ? `${formatCount(this.labels.length)} sampled of ${all}` : all;
  }

  /** Sets the labels from the first samples in `history`, and selects the first dimensions that vary. */
  update(history: History): void {
    const size = history.sizes[STD_SIGNAL];
    const sample = history.getEnvelope(STD_SIGNAL).steps.findIndex((step) => step >= FIRST_INFORMATIVE_STEP);
    const informative = sample >= 0;
    if (!size || (this.labels.length > 0 && (this.hasFinalSelection || !informative))) return;
    const stride = Math.ceil(this.allLabels.length / size);
    this.labels = this.allLabels.filter((_, i) => i % stride === 0);
    if (!this.hasFinalSelection && informative) {
      this.hasFinalSelection = true;
      // The first dimensions of an image are a corner, which is usually constant.
      const varying = [...this.labels.keys()].filter(
        (i) => (history.getValues(STD_SIGNAL, i)[sample] ?? 0) > MAX_CONSTANT_STD,
      );
      if (this.exceedsPalette && varying.length > 0) this.setSelection(varying.slice(0, DEFAULT_SELECTION_SIZE));
    }
    this.fillPickers();
    this.onChange();
  }

  createPicker(): HTMLSelectElement {
    const select = createElement("select", { class: "picker", "aria-label": "Highlight a dimension" });
    select.addEventListener("change", () => {
      this.toggleDimension(Number(select.value));
      this.fillPickers();
    });
    this.pickers.add(select);
    this.fillPickers();
    return select;
  }

  private setSelection(dimensions: number[]): void {
    this.selected.clear();
    for (const [color, dimension] of dimensions.entries()) this.selected.set(dimension, color);
  }

  private fillPickers(): void {
    for (const select of this.pickers) {
      const options = this.labels.map((label, i) => new Option(`${this.selected.has(i) ? "✓ " : ""}${label}`, `${i}`));
      select.replaceChildren(new Option("Dimensions", ""), ...options);
    }
  }

  private toggleDimension(dimension: number): void {
    this.hasFinalSelection = true;
    if (!this.selected.delete(dimension)) {
      const [oldest = 0] = this.selected.keys();
      if (this.selected.size === SERIES_COLOR_COUNT) this.selected.delete(oldest);
      const usedColors = new Set(this.selected.values());
      let color = 0;
      while (usedColors.has(color)) color++;
      this.selected.set(dimension, color);
    }
    setUrlParameter(PARAMETER, [...this.selected.keys()].join());
    this.onChange();
  }
}
