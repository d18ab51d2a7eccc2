// What the diagnosis charts share: an SVG that fills its card and is redrawn on resize, and linear scales.

import { type Cell, createDownloadButtons } from "../charts/download";
import { createSvgElement } from "../charts/svg-context";
import { getMultiples } from "../charts/value-axis";
import { createElement, setText } from "../dom";
import { clamp } from "../numbers";

export interface Scale {
  /** Returns the pixel position of `value`, clamped to the axis. */
  toPixel(value: number): number;
  ticks: number[];
}

/** Returns a scale that covers `values` between two pixel positions, with ticks at least `tickSpacing` apart. */
export function createScale(values: number[], from: number, to: number, tickSpacing: number, margin = 0.04): Scale {
  const [min, max] = [Math.min(...values), Math.max(...values)];
  const padding = margin * (max - min) || (max > min ? 0 : 0.1 * Math.abs(max) || 1);
  const [low, high] = [min - padding, max + padding];
  const minUnit = ((high - low) * tickSpacing) / Math.max(Math.abs(to - from), tickSpacing);
  const decade = 10 ** Math.floor(Math.log10(minUnit));
  return {
    toPixel: (value) => from + (to - from) * clamp((value - low) / (high - low), 0, 1),
    ticks: getMultiples(decade * ([1, 2, 5].find((factor) => factor * decade >= minUnit) ?? 10), low, high),
  };
}

export function createText(text: string, x: number, y: number, className = ""): SVGTextElement {
  const node = createSvgElement("text", { x, y, dy: "0.35em", class: className });
  // XML cannot contain control characters.
  node.textContent = text.replace(/\p{Cc}/gu, " ");
  return node;
}

export const truncateText = (text: string, maxLength: number): string =>
  text.length > maxLength ? `${text.slice(0, Math.max(maxLength - 1, 1))}…` : text;

export abstract class SvgChart {
  readonly root: HTMLElement;
  protected readonly svg = createSvgElement("svg", {});
  private readonly heading = createElement("h3", { class: "grow" });
  private readonly frame = createElement("div", { class: "frame" }, this.svg);

  constructor(name: string) {
    const downloads = createDownloadButtons(name, { getSvg: () => this.svg, getRows: () => this.getRows() });
    const header = createElement("header", { class: "row" }, this.heading, downloads);
    this.root = createElement("section", { class: "chart", "aria-label": name }, header, this.frame);
    // A frame later, since drawing can add a scroll bar, which resizes the frame again.
    new ResizeObserver(() => requestAnimationFrame(() => this.redraw())).observe(this.frame);
  }

  /** Returns the heading, the SVG's height and its children, or null if there is nothing to draw. */
  protected abstract draw(width: number, height: number): { title: string; height: number; nodes: Node[] } | null;

  protected abstract getRows(): Cell[][];

  protected redraw(): void {
    const { clientWidth: width, clientHeight } = this.frame;
    const drawing = width > 0 ? this.draw(width, clientHeight) : null;
    setText(this.heading, drawing?.title ?? "");
    const height = drawing?.height ?? 0;
    for (const [name, value] of Object.entries({ width, height, viewBox: `0 0 ${width} ${height}` }))
      this.svg.setAttribute(name, String(value));
    this.svg.replaceChildren(...(drawing?.nodes ?? []));
  }
}
