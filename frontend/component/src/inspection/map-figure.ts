// One quantity over two observation dimensions: a map for each inspected step, and one of their difference.

import { type Cell, createDownloadButtons } from "../charts/download";
import { createElement, setText } from "../dom";
import { clamp, formatCount, formatTick, formatValue } from "../numbers";
import type { InspectedStep, Inspection, MapAxis, StateMap } from "../protocol";
import { ColorScale } from "./color-scale";

type Cells = StateMap["cells"];

interface MapPanel {
  title: string;
  cells: Cells;
  scale: ColorScale;
  visited: InspectedStep["visited"];
}

// In SVG units.
const [WIDTH, HEIGHT] = [780, 244];
const [LEFT, TOP, BOTTOM, GAP] = [56, 34, 34, 16];
const PLOT_HEIGHT = HEIGHT - TOP - BOTTOM;
const [KEY_WIDTH, KEY_STEPS] = [90, 64];
const MAX_TICK_COUNT = 5;

/** Returns the figure of the map at `index` in each step of `inspection`. `labels` name all observation dimensions. */
export function createMapFigure(inspection: Inspection, index: number, labels: string[]): HTMLElement {
  const { x, y } = inspection;
  const { title } = inspection.current.maps[index] as StateMap;
  const panels = getPanels(inspection, index);
  const getLabel = (axis: MapAxis) => labels[axis.dimension] ?? "";
  const svg = createSvgElement("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title });
  const readout = createElement("output", { class: "grow hint" });
  const width = (WIDTH - LEFT) / panels.length - GAP;
  const toX = (value: number) => getFraction(x, value) * width;
  const toY = (value: number) => (y ? 1 - getFraction(y, value) : 0.5) * PLOT_HEIGHT;

  const showCell = (image: SVGElement, { clientX, clientY }: PointerEvent) => {
    const box = image.getBoundingClientRect();
    const getIndex = ({ values }: MapAxis, fraction: number) =>
      clamp(Math.floor(fraction * values.length), 0, values.length - 1);
    const column = getIndex(x, (clientX - box.left) / box.width);
    const row = y ? getIndex(y, (box.bottom - clientY) / box.height) : 0;
    const describeAxis = (axis: MapAxis, i: number) => `${getLabel(axis)} ${formatValue(axis.values[i] as number)}`;
    const values = panels.map(({ cells }) => formatCell(cells[row]?.[column]));
    const valueText = values.length > 1 ? `${values[0]} → ${values[1]}` : values[0];
    setText(readout, `${describeAxis(x, column)}${y ? `, ${describeAxis(y, row)}` : ""}: ${valueText}`);
  };

  for (const [position, panel] of panels.entries()) {
    const image = createImage(panel.cells, panel.scale, { class: "cells", width, height: PLOT_HEIGHT });
    image.addEventListener("pointermove", (event) => showCell(image, event));
    image.addEventListener("pointerleave", () => setText(readout, ""));
    const d = panel.visited.map(([a, b]) => `M${toX(a).toFixed(1)} ${toY(b).toFixed(1)}h0`).join("");
    const group = createSvgElement("g", { transform: `translate(${LEFT + position * (width + GAP)} ${TOP})` });
    group.append(
      image,
      createSvgElement("path", { class: "visited-outline", d }),
      createSvgElement("path", { class: "visited", d }),
      createText(panel.title, 0, -7, "start", "title"),
      ...createKey(panel.scale, width),
      ...computeTicks(x).map((tick) => createText(formatTick(tick), toX(tick), PLOT_HEIGHT + 13, "middle")),
      createText(getLabel(x), width / 2, PLOT_HEIGHT + 28, "middle"),
    );
    if (y && position === 0) {
      const label = createText(getLabel(y), -PLOT_HEIGHT / 2, 12 - LEFT, "middle");
      label.setAttribute("transform", "rotate(-90)");
      group.append(label, ...computeTicks(y).map((tick) => createText(formatTick(tick), -5, toY(tick) + 4, "end")));
    }
    svg.append(group);
  }

  const getRows = (): Cell[][] => [
    [getLabel(x), ...(y ? [getLabel(y)] : []), ...panels.map((panel) => panel.title)],
    ...(y?.values ?? [null]).flatMap((b, row) =>
      x.values.map((a, column) => [a, ...(y ? [b] : []), ...panels.map(({ cells }) => cells[row]?.[column] ?? null)]),
    ),
  ];
  const getName = () => `${title} at step ${inspection.current.step}`;
  const downloads = createDownloadButtons(title, { getName, getSvg: () => svg, getRows });
  const header = createElement("header", { class: "row" }, createElement("h3", {}, title), readout, downloads);
  return createElement("section", { "aria-label": title }, header, svg);
}

function getPanels({ current, baseline }: Inspection, index: number): MapPanel[] {
  const getMap = (step: InspectedStep) => step.maps[index] as StateMap;
  const getFiniteValues = (cells: Cells) => cells.flat().filter((value) => value !== null);
  const steps = baseline ? [baseline, current] : [current];
  const scale =
    getMap(current).quantity === "probability"
      ? new ColorScale(0, 1)
      : ColorScale.fromValues(steps.flatMap((step) => getFiniteValues(getMap(step).cells)));
  const panels = steps.map((step) => ({
    title: `Step ${formatCount(step.step)}`,
    cells: getMap(step).cells,
    scale,
    visited: step.visited,
  }));
  if (!baseline) return panels;
  const cells = getMap(current).cells.map((values, row) =>
    values.map((value, column) => {
      const before = getMap(baseline).cells[row]?.[column] ?? null;
      return value === null || before === null ? null : value - before;
    }),
  );
  const differenceScale = ColorScale.fromDifferences(getFiniteValues(cells));
  return [...panels, { title: "Difference", cells, scale: differenceScale, visited: current.visited }];
}

const formatCell = (value: number | null | undefined): string => (value == null ? "–" : formatValue(value));

/** Returns the position of `value` between the outer edges of the cells of `axis`, from 0 to 1. */
function getFraction({ values }: MapAxis, value: number): number {
  const [first, last] = [values[0] as number, values.at(-1) as number];
  return (((value - first) / (last - first)) * (values.length - 1) + 0.5) / values.length;
}

function computeTicks({ values }: MapAxis): number[] {
  // The outer cells are left out, so that a label does not run into the next panel's.
  const [first, last] = [values[2] as number, values.at(-3) as number];
  const minSpacing = (last - first) / MAX_TICK_COUNT;
  const decade = 10 ** Math.floor(Math.log10(minSpacing));
  const spacing = decade * ([1, 2, 5].find((multiple) => multiple * decade >= minSpacing) ?? 10);
  const ticks = Array.from({ length: MAX_TICK_COUNT + 1 }, (_, i) => (Math.ceil(first / spacing) + i) * spacing + 0);
  return ticks.filter((tick) => tick <= last);
}

/** Returns the colour bar of `scale` and its limits, above the right end of a panel of `width`. */
function createKey(scale: ColorScale, width: number): SVGElement[] {
  const { low, high } = scale;
  const values = Array.from({ length: KEY_STEPS }, (_, i) => low + ((high - low) * i) / (KEY_STEPS - 1));
  return [
    createImage([values], scale, { x: width - KEY_WIDTH, y: -14, width: KEY_WIDTH, height: 7 }),
    createText(formatValue(low), width - KEY_WIDTH, -18, "start"),
    createText(formatValue(high), width, -18, "end"),
  ];
}

/** Returns an image with one pixel per cell, and the first row at the bottom. A missing value is transparent. */
function createImage(cells: Cells, scale: ColorScale, attributes: Record<string, string | number>): SVGElement {
  const canvas = createElement("canvas", { width: String(cells[0]?.length), height: String(cells.length) });
  const pixels = cells
    .toReversed()
    .flat()
    .flatMap((value) => (value === null ? [0, 0, 0, 0] : [...scale.getColor(value), 255]));
  canvas.getContext("2d")?.putImageData(new ImageData(new Uint8ClampedArray(pixels), canvas.width), 0, 0);
  return createSvgElement("image", { href: canvas.toDataURL(), preserveAspectRatio: "none", ...attributes });
}

function createText(text: string, x: number, y: number, anchor: string, className = ""): SVGElement {
  const node = createSvgElement("text", { x, y, "text-anchor": anchor, class: className });
  node.textContent = text;
  return node;
}

function createSvgElement<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string | number>,
): SVGElementTagNameMap[Tag] {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}
