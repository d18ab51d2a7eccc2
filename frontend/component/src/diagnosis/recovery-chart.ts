// The measure over the horizon, with no intervention and with the selected candidate.

import type { Cell } from "../charts/download";
import { createSvgElement } from "../charts/svg-context";
import { formatCompact, formatTick, formatValue } from "../numbers";
import type { BranchResult, Diagnosis, DiagnosisRow } from "../protocol";
import { createScale, createText, SvgChart, truncateText } from "./svg-chart";

// In pixels.
const [LEFT, RIGHT, TOP, BOTTOM, LEGEND_LINE_HEIGHT, CHARACTER_WIDTH] = [50, 14, 42, 20, 16, 6];

export class RecoveryChart extends SvgChart {
  private diagnosis: Diagnosis | null = null;
  private selected: DiagnosisRow | undefined;

  constructor() {
    super("Recovery");
  }

  show(diagnosis: Diagnosis | null, selected?: DiagnosisRow): void {
    [this.diagnosis, this.selected] = [diagnosis, selected];
    this.redraw();
  }

  protected draw(width: number, height: number) {
    const { diagnosis, selected } = this;
    if (!diagnosis?.control || !selected) return null;
    const { control, rows, horizon, measure } = diagnosis;
    const x = createScale([0, horizon], LEFT, width - RIGHT, 56, 0);
    const extent = [control, selected].flatMap(({ curve, replicas }) =>
      replicas > 3 ? [...curve.low, ...curve.high] : curve.mean,
    );
    const finalists = rows.filter((row) => row !== selected && row.confirmed);
    const y = createScale([...extent, ...finalists.flatMap(({ curve }) => curve.mean)], height - BOTTOM, TOP, 32);
    const getPoints = (values: number[]) =>
      values.map((value, i) => `${x.toPixel(((i + 0.5) * horizon) / values.length)},${y.toPixel(value)}`);
    const drawLine = ({ curve }: BranchResult, className: string) =>
      createSvgElement("polyline", { points: getPoints(curve.mean).join(" "), class: className });
    const drawBranch = (branch: BranchResult, label: string, className: string, legendY: number) => {
      const { low, high } = branch.curve;
      const node = createSvgElement("g", { class: className });
      const mean = `: mean ${formatValue(branch.mean)}`;
      const text = truncateText(label, Math.floor((width - LEFT - 20) / CHARACTER_WIDTH) - mean.length) + mean;
      node.append(
        createSvgElement("polygon", { points: [...getPoints(high), ...getPoints(low).reverse()].join(" ") }),
        drawLine(branch, "mean"),
        createSvgElement("line", { x1: LEFT, x2: LEFT + 14, y1: legendY, y2: legendY, class: "mean" }),
        createText(text, LEFT + 20, legendY),
      );
      return node;
    };
    const nodes = [
      ...y.ticks.flatMap((tick) => [
        createSvgElement("path", { d: `M${LEFT} ${y.toPixel(tick)}H${width - RIGHT}`, class: "grid" }),
        createText(formatTick(tick), LEFT - 6, y.toPixel(tick), "tick end"),
      ]),
      ...x.ticks.map((tick) => createText(`+${formatCompact(tick)}`, x.toPixel(tick), height - 9, "tick middle")),
      ...finalists.map((row) => drawLine(row, "other")),
      drawBranch(control, "no intervention", "control", 1.6 * LEGEND_LINE_HEIGHT),
      drawBranch(selected, selected.intervention, "selected", 0.6 * LEGEND_LINE_HEIGHT),
    ];
    return { title: `Mean ${measure} by step, with 95% bands`, height, nodes };
  }

  protected getRows(): Cell[][] {
    if (!this.diagnosis?.control) return [];
    const { control, rows, step, horizon } = this.diagnosis;
    const cells = [{ ...control, intervention: "no intervention" }, ...rows].flatMap(({ intervention, curve }) =>
      curve.mean.map((mean, i) => {
        const start = step + Math.floor((i * horizon) / curve.mean.length);
        return [intervention, start, mean, curve.low[i] ?? null, curve.high[i] ?? null];
      }),
    );
    return [["intervention", "step", "mean", "low", "high"], ...cells];
  }
}
