// Plot annotations: regime shading, and markers for commands and forks.

import { clamp, formatPercent } from "../numbers";
import { getSeriesColor } from "../theme";
import type { PlotCanvas } from "./plot-canvas";
import { getProgress, type Marker, type Span, type Timeline } from "./timeline";

// In pixels.
const MIN_LINE_SPACING = 8;
const MARGIN = 6;

export function shadeRegimes(canvas: PlotCanvas, { spans }: Timeline, opacity = 0.11): void {
  const { context, box } = canvas;
  let shadedTo = 0;
  for (const span of spans) {
    // Each pixel column is shaded once, however many regimes fall in it.
    let left = Math.max(Math.floor(canvas.toX(span.start)), shadedTo);
    const right = Math.ceil(canvas.toX(span.stop));
    if (right <= left || (span.color === null && span.drift === null)) continue;
    shadedTo = right;
    const driftEnd = span.drift === null ? left : clamp(Math.round(canvas.toX(span.drift.stop)), left, right);
    if (driftEnd > left) shadeDrift(canvas, span, left, driftEnd, 1.4 * opacity);
    if (span.color === null) continue;
    canvas.setColor(span.color);
    left = driftEnd;
    context.fillRect(left, box.top, right - left, 2 * canvas.pixelRatio);
    canvas.setColor(span.color, opacity);
    context.fillRect(left, box.top, right - left, box.height);
  }
}

/** Shades a drift: each regime's height is its weight, and the new regime rises from below. */
function shadeDrift(canvas: PlotCanvas, { drift, color }: Span, left: number, right: number, opacity: number): void {
  if (drift === null) return;
  const { top, height } = canvas.box;
  const [from, to] = [canvas.toX(drift.start), canvas.toX(drift.stop)];
  /** Returns the point at `x` that has the new regime and `fraction` of the earlier ones below it. */
  const getCorner = (x: number, fraction: number): [number, number] => [
    x,
    top + height * (1 - fraction) * (1 - clamp((x - from) / (to - from), 0, 1)),
  ];
  let lowerEdge: [number, number][] = [right, left].map((x) => [x, top + height]);
  let total = 0;
  for (const part of [{ color, fraction: 0 }, ...drift.from]) {
    total += part.fraction;
    const upperEdge = [getCorner(left, total), getCorner(right, total)];
    if (part.color !== null) {
      canvas.setColor(part.color, opacity);
      canvas.fillPolygon(...upperEdge, ...lowerEdge);
    }
    lowerEdge = upperEdge.toReversed();
  }
}

/** Describes the regime of `span` at `step`, or over the whole span if `step` is omitted. */
export function describeSpan({ start, regime, drift }: Span, step?: number): string {
  if (drift === null || drift.stop <= (step ?? start)) return regime;
  if (step !== undefined) return `drift to ${regime}, ${formatPercent(getProgress(drift, step))}`;
  const { interruptedAt } = drift;
  return `drift to ${regime}${interruptedAt === undefined ? "" : `, ended at ${formatPercent(interruptedAt)}`}`;
}

function getMarkerColor({ scene: { theme } }: PlotCanvas, { kind, run }: Marker): string {
  if (kind === "pin") return theme.error;
  return run === null ? theme.text : getSeriesColor(run, theme.dark);
}

export function markCommands(canvas: PlotCanvas, { markers }: Timeline): void {
  const { context, box, pixelRatio } = canvas;
  const previous = new Map<Marker["kind"], number>();
  for (const marker of markers) {
    const { kind } = marker;
    const x = Math.min(Math.round(canvas.toX(marker.step)), box.left + box.width - pixelRatio);
    if (marker.endStep !== undefined) {
      canvas.setColor(getMarkerColor(canvas, marker), 0.6);
      const [from, to] = [Math.max(x, box.left), Math.min(canvas.toX(marker.endStep), box.left + box.width)];
      context.fillRect(from, box.top + box.height - 3 * pixelRatio, Math.max(to - from, 0), 3 * pixelRatio);
    }
    const gap = x - (previous.get(kind) ?? Number.NEGATIVE_INFINITY);
    if (gap === 0) continue;
    // Densely spaced lines would hide the data, so only their tops are drawn.
    const height = gap < MIN_LINE_SPACING * pixelRatio ? 6 * pixelRatio : box.height;
    previous.set(kind, x);
    canvas.setColor(getMarkerColor(canvas, marker), kind === "switch" || kind === "minor" ? 0.4 : 0.8);
    if (kind === "minor") context.fillRect(x, box.top + box.height - 7 * pixelRatio, pixelRatio, 7 * pixelRatio);
    else if (kind === "switch") context.fillRect(x, box.top, pixelRatio, height);
    else if (kind === "detection") {
      for (let y = 0; y < height; y += 4 * pixelRatio) context.fillRect(x, box.top + y, pixelRatio, pixelRatio);
      const [centerX, radius] = [x + 0.5 * pixelRatio, 4 * pixelRatio];
      const centerY = box.top + radius;
      canvas.fillPolygon(
        [centerX, box.top],
        [centerX + radius, centerY],
        [centerX, centerY + radius],
        [centerX - radius, centerY],
      );
    } else if (kind === "intervention") {
      for (let y = 0; y < height; y += 7 * pixelRatio) context.fillRect(x, box.top + y, pixelRatio, 4 * pixelRatio);
      if (height === box.height)
        canvas.fillPolygon(
          [x - 3.5 * pixelRatio, box.top],
          [x + 4.5 * pixelRatio, box.top],
          [x + 0.5 * pixelRatio, box.top + 6 * pixelRatio],
        );
    } else {
      const bottom = box.top + box.height;
      context.fillRect(x, box.top, pixelRatio, box.height);
      canvas.fillPolygon(
        [x - 4.5 * pixelRatio, bottom],
        [x + 5.5 * pixelRatio, bottom],
        [x + 0.5 * pixelRatio, bottom - 8 * pixelRatio],
      );
    }
  }
}

/** Labels regimes along the top, and interventions and forks along the bottom, where the text fits. */
export function labelTimeline(canvas: PlotCanvas, { spans, markers }: Timeline, inset = MARGIN): void {
  const { context, box, pixelRatio } = canvas;
  const margin = MARGIN * pixelRatio;
  for (const span of spans) {
    const availableWidth = canvas.toX(span.stop) - canvas.toX(span.start) - 1.5 * margin;
    const name = describeSpan(span);
    if (availableWidth > margin && context.measureText(name).width < availableWidth)
      canvas.drawLabel(name, canvas.toX(span.start) + margin, box.top + inset * pixelRatio);
  }
  const occupied: [number, number][] = [];
  const labelled = (["pin", "intervention", "fork"] as const).flatMap((kind) => markers.filter((m) => m.kind === kind));
  for (const marker of labelled) {
    const x = Math.max(canvas.toX(marker.step), box.left);
    if (occupied.some(([from, to]) => from < x && x < to)) continue;
    const width = context.measureText(marker.summary).width + margin;
    const fits = (left: number) =>
      left >= box.left &&
      left + width <= box.left + box.width &&
      occupied.every(([from, to]) => left + width <= from || left >= to);
    // The space to the right of a fork is for its intervention's label.
    const left = (marker.kind === "fork" ? [x - width, x + margin] : [x + margin, x - width]).find(fits);
    if (left === undefined) continue;
    canvas.drawLabel(
      marker.summary,
      left,
      box.top + box.height - (10 + inset) * pixelRatio,
      getMarkerColor(canvas, marker),
    );
    occupied.push([left, left + width]);
  }
}
