// A panel's canvas. uPlot keeps the axes, the shared cursor and the drag; a `Figure` draws the data, since each
// curve has steps of its own.

import uPlot from "uplot";
import { formatCompact, formatCount } from "../numbers";
import { type ChartFrame, FILE_FONT, renderChart } from "./chart-frame";
import type { Figure, Pointer, Tick } from "./figure";
import { PlotCanvas } from "./plot-canvas";
import type { Scene } from "./scene";
import { getMultiples } from "./value-axis";
import type { Viewport } from "./viewport";

const CURSOR_GROUP = "streamx";
const STEP_AXIS_HEIGHT = 18;
const STEP_TICK_SPACING = 68;
const DRAG_PIXELS = 4;
const STEP_INCREMENTS = Array.from({ length: 13 }, (_, power) => [1, 2, 5].map((m) => m * 10 ** power)).flat();

export interface PlotHandlers {
  viewport: Viewport;
  onPointerMove(pointer: Pointer | null): void;
  onClick(pointer: Pointer): void;
  /** Reverts the last click, which was the first half of a double click. */
  onUndoClick(): void;
}

export class Plot {
  private readonly plot: uPlot;
  private ticks: Tick[] = [];

  constructor(
    container: HTMLElement,
    private readonly figure: Figure,
    private scene: Scene,
    handlers: PlotHandlers,
  ) {
    const style: uPlot.Axis = {
      font: `11px ${scene.theme.font}`,
      stroke: () => this.scene.theme.muted,
      grid: { stroke: () => this.scene.theme.grid, width: 1 },
      ticks: { show: false },
      gap: 4,
    };
    const options: uPlot.Options = {
      width: container.clientWidth,
      height: container.clientHeight,
      padding: [4, 14, 0, 0],
      legend: { show: false },
      series: [{}, { show: false }],
      // uPlot is given fractions of the height, because its own ticks fail on the extreme values of a diverging run.
      scales: { x: { time: false, auto: false }, y: { range: [0, 1] } },
      axes: [
        {
          ...style,
          size: STEP_AXIS_HEIGHT,
          space: STEP_TICK_SPACING,
          incrs: STEP_INCREMENTS,
          values: (_, steps) => formatStepLabels(steps),
        },
        {
          ...style,
          size: 50,
          space: 1,
          splits: () => this.ticks.map(({ position }) => position),
          values: () => this.ticks.map(({ label }) => label),
          grid: { ...style.grid, show: !figure.hasRows },
        },
      ],
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false, dist: DRAG_PIXELS },
        // Synchronized by pixel position, because the scales of off-screen panels are stale.
        sync: { key: CURSOR_GROUP, scales: [null, null], filters: { pub: (type) => type === "mousemove" } },
        bind: { dblclick: () => null },
      },
      hooks: {
        draw: [({ ctx, bbox }) => new PlotCanvas(ctx, bbox, this.scene).paintClipped((canvas) => figure.paint(canvas))],
        setSelect: [(plot) => zoomToSelection(plot, handlers.viewport)],
      },
    };
    this.plot = new uPlot(options, [[0, 1], []], container);
    addPointerListeners(this.plot.over, figure, handlers);
  }

  draw(scene: Scene, size: { width: number; height: number }): void {
    const { plot } = this;
    this.scene = scene;
    plot.batch(() => {
      if (size.width !== plot.width || size.height !== plot.height) plot.setSize(size);
      // A step's tick is at the centre of its interval.
      plot.setScale("x", { min: scene.range.start - 0.5, max: scene.range.stop - 0.5 });
      this.ticks = this.figure.computeTicks(scene, size.height - STEP_AXIS_HEIGHT);
      plot.redraw(false, true);
    });
  }

  destroy(): void {
    this.plot.destroy();
  }
}

/** Draws `figure` as a standalone SVG chart. */
export function renderFigure(figure: Figure, scene: Scene, title: string, size: ChartFrame["size"]): SVGSVGElement {
  const { start, stop } = scene.range;
  const minIncrement = ((stop - start) * 1.5 * STEP_TICK_SPACING) / size.width;
  const increment = STEP_INCREMENTS.find((candidate) => candidate >= minIncrement) ?? stop - start;
  const steps = getMultiples(increment, start, stop - 1);
  const labels = formatStepLabels(steps);
  const fileScene = { ...scene, theme: { ...scene.theme, font: FILE_FONT } };
  return renderChart({
    theme: scene.theme,
    size,
    heading: { title, legend: figure.getLegendEntries?.(scene) ?? [], xLabel: "step" },
    xTicks: steps.map((step, i) => ({ position: (step + 0.5 - start) / (stop - start), label: labels[i] as string })),
    yTicks: figure.computeTicks(scene, size.height - STEP_AXIS_HEIGHT),
    hasRows: figure.hasRows,
    paint: (context, box) => new PlotCanvas(context, box, fileScene, 1).paintClipped((canvas) => figure.paint(canvas)),
  });
}

function formatStepLabels(steps: number[]): string[] {
  const compact = steps.map(formatCompact);
  const short = compact.every((label) => label.length <= 5) && new Set(compact).size === compact.length;
  if (short) return compact;
  const crowded = (steps.at(-1) ?? 0) >= 1e9;
  return steps.map((step, i) => (crowded && i % 2 ? "" : formatCount(step)));
}

function zoomToSelection(plot: uPlot, viewport: Viewport): void {
  const { left, width } = plot.select;
  const plotWidth = plot.over.clientWidth;
  if (width > 0) viewport.show(viewport.getStepAt(left / plotWidth), viewport.getStepAt((left + width) / plotWidth));
  plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
}

function addPointerListeners(
  surface: HTMLElement,
  figure: Figure,
  { viewport, onPointerMove, onClick, onUndoClick }: PlotHandlers,
): void {
  const getPointer = ({ clientX: x, clientY: y }: MouseEvent): Pointer => {
    const { left, top, width, height } = surface.getBoundingClientRect();
    return { xFraction: (x - left) / width, yFraction: (y - top) / height, figure, width, x, y };
  };
  surface.addEventListener("mousemove", (event) => onPointerMove(getPointer(event)));
  surface.addEventListener("mouseleave", () => onPointerMove(null));
  let pressX = Number.NaN;
  surface.addEventListener("mousedown", ({ clientX, button, detail }) => {
    pressX = button === 0 && detail === 1 ? clientX : Number.NaN;
  });
  // Not "click", which uPlot suppresses after any mouse movement.
  surface.addEventListener("mouseup", (event) => {
    if (Math.abs(event.clientX - pressX) < DRAG_PIXELS) onClick(getPointer(event));
    pressX = Number.NaN;
  });
  surface.addEventListener("dblclick", () => {
    onUndoClick();
    viewport.showAll();
  });
  const onWheel = (event: WheelEvent) => {
    // An unmodified wheel event scrolls the page. A pinch gesture arrives with `ctrlKey` set.
    if (event.ctrlKey || event.metaKey) viewport.zoom(2 ** Math.tanh(event.deltaY / 100), getPointer(event).xFraction);
    else if (event.shiftKey) viewport.pan((event.deltaX + event.deltaY) / 600);
    else return;
    event.preventDefault();
  };
  surface.addEventListener("wheel", onWheel, { passive: false });
}
