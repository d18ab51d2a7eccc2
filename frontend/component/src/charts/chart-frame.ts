// Builds a complete chart as SVG: its title, legend and axes around a plot.

import type { Theme } from "../theme";
import type { LegendEntry, Tick } from "./figure";
import type { Box } from "./plot-canvas";
import { type DrawingContext, SvgContext } from "./svg-context";

// In pixels.
const MARGIN = { left: 50, right: 14, top: 4, bottom: 18 };
const LINE_HEIGHT = 18;
const SWATCH_SIZE = 9;

/** The page's web font is not available to a downloaded file, whose text is laid out for this one. */
export const FILE_FONT = "Arial, Helvetica, sans-serif";

export interface ChartFrame {
  theme: Theme;
  /** The size of the plot with its axes. */
  size: { width: number; height: number };
  /** For a chart that stands alone, as in a file. It adds to the height. */
  heading?: { title: string; legend: LegendEntry[]; xLabel: string };
  xTicks: Tick[];
  yTicks: Tick[];
  hasRows?: boolean;
  paint(context: DrawingContext, box: Box): void;
}

export function renderChart({ theme, size, heading, xTicks, yTicks, hasRows, paint }: ChartFrame): SVGSVGElement {
  const family = heading ? FILE_FONT : theme.font;
  const font = `11px ${family}`;
  const legend = layOutLegend(heading?.legend ?? [], size.width, font);
  const top = heading ? (2.5 + (legend.at(-1)?.row ?? -1)) * LINE_HEIGHT : 0;
  const height = top + size.height + (heading ? LINE_HEIGHT : 0);
  const box = {
    left: MARGIN.left,
    top: top + MARGIN.top,
    width: size.width - MARGIN.left - MARGIN.right,
    height: size.height - MARGIN.top - MARGIN.bottom,
  };
  const context = new SvgContext(size.width, height);
  const drawRectangle = (color: string, ...bounds: [number, number, number, number]) => {
    context.fillStyle = color;
    context.fillRect(...bounds);
  };
  const drawText = (text: string, x: number, y: number, align: CanvasTextAlign, color = theme.muted) => {
    [context.fillStyle, context.textAlign, context.textBaseline] = [color, align, "middle"];
    context.fillText(text, x, y);
  };
  if (heading) {
    drawRectangle(theme.background, 0, 0, size.width, height);
    context.font = `600 14px ${family}`;
    drawText(heading.title, box.left, 0.8 * LINE_HEIGHT, "left", theme.text);
  }
  context.font = font;
  if (heading) drawText(heading.xLabel, box.left + box.width / 2, height - 0.6 * LINE_HEIGHT, "center");
  for (const { label, color, x, row } of legend) {
    const y = (1.9 + row) * LINE_HEIGHT;
    drawRectangle(color, x, y - SWATCH_SIZE / 2, SWATCH_SIZE, SWATCH_SIZE);
    drawText(label, x + 1.5 * SWATCH_SIZE, y, "left", theme.text);
  }
  for (const { position, label } of xTicks) {
    const x = box.left + position * box.width;
    drawRectangle(theme.grid, x, box.top, 1, box.height);
    if (x + context.measureText(label).width / 2 <= size.width) drawText(label, x, box.top + box.height + 10, "center");
  }
  for (const { position, label } of yTicks) {
    const y = box.top + (1 - position) * box.height;
    if (!hasRows) drawRectangle(theme.grid, box.left, y, box.width, 1);
    drawText(label, box.left - 4, y, "right");
  }
  paint(context, box);
  return context.svg;
}

/** Returns each entry with its position, wrapping at `width`. */
function layOutLegend(entries: LegendEntry[], width: number, font: string) {
  const measurer = Object.assign(new SvgContext(0, 0), { font });
  let [x, row] = [MARGIN.left, 0];
  return entries.map((entry) => {
    const entryWidth = measurer.measureText(entry.label).width + 3.5 * SWATCH_SIZE;
    if (x > MARGIN.left && x + entryWidth > width) [x, row] = [MARGIN.left, row + 1];
    x += entryWidth;
    return { ...entry, x: x - entryWidth, row };
  });
}
