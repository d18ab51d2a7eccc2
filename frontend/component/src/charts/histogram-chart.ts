// Draws a histogram's distributions over each other, and lists their bins.

import { formatPercent } from "../numbers";
import type { Distribution, Histogram } from "../protocol";
import { getSeriesColor, type Theme } from "../theme";
import { type ChartFrame, renderChart } from "./chart-frame";
import type { Cell } from "./download";
import { ValueAxis } from "./value-axis";

// A value axis spaces its ticks for stacked labels, and labels side by side need this many times as much.
const HORIZONTAL_SPACING_FACTOR = 3.5;

export function renderHistogram(
  { axis, edges, distributions }: Histogram,
  theme: Theme,
  size: ChartFrame["size"],
  heading?: ChartFrame["heading"],
): SVGSVGElement {
  const fractions = distributions.map(computeFractions);
  const [xAxis, yAxis] = [new ValueAxis({ signals: [] }, axis === "log"), new ValueAxis({ signals: [] }, false)];
  xAxis.setExtent(edges[0] as number, edges.at(-1) as number);
  yAxis.setExtent(0, Math.max(...fractions.flat()));
  return renderChart({
    theme,
    size,
    heading,
    xTicks: xAxis.getTicks(size.width / HORIZONTAL_SPACING_FACTOR),
    yTicks: yAxis.getTicks(0.7 * size.height, formatPercent),
    paint: (context, { left, top, width, height }) => {
      const toX = (bin: number) => left + width * xAxis.getPosition(edges[bin] as number);
      const toY = (fraction: number) => top + height * (1 - yAxis.getPosition(fraction));
      for (const [side, heights] of fractions.entries()) {
        context.beginPath();
        context.moveTo(toX(0), toY(0));
        for (const [bin, fraction] of heights.entries())
          for (const edge of [bin, bin + 1]) context.lineTo(toX(edge), toY(fraction));
        context.lineTo(toX(heights.length), toY(0));
        context.fillStyle = context.strokeStyle = getSeriesColor(side, theme.dark);
        context.globalAlpha = 0.3;
        context.fill();
        context.globalAlpha = 1;
        context.stroke();
      }
    },
  });
}

/** Returns one row per bin of each distribution, with an open-ended bin on each side for the values beyond the edges. */
export function getHistogramRows({ edges, distributions, grain }: Histogram): Cell[][] {
  const rows = distributions.flatMap(({ start, stop, counts, below, above }) =>
    [below, ...counts, above].map((count, i) => [
      start,
      stop - 1,
      edges[i - 1] ?? null,
      edges[i] ?? null,
      count,
      grain,
    ]),
  );
  return [["first_step", "last_step", "bin_low", "bin_high", "count", "grain"], ...rows];
}

function computeFractions({ counts, below, above }: Distribution): number[] {
  const total = counts.reduce((sum, count) => sum + count, below + above);
  return counts.map((count) => count / Math.max(total, 1));
}
