// The candidates of a diagnosis, best first, each with its effect and interval. A row can be selected.

import type { Cell } from "../charts/download";
import { createSvgElement } from "../charts/svg-context";
import { clamp, formatTick, formatValue } from "../numbers";
import type { Diagnosis, DiagnosisRow } from "../protocol";
import { formatEffect, formatRowCommands } from "./formatting";
import { createScale, createText, type Scale, SvgChart, truncateText } from "./svg-chart";

// In pixels.
const [MIN_ROW_HEIGHT, MAX_ROW_HEIGHT, AXIS_HEIGHT] = [17, 28, 20];
const [EFFECT_WIDTH, VERDICT_WIDTH, REPLICAS_WIDTH, CHARACTER_WIDTH] = [58, 58, 56, 5.9];
const KEY_OFFSETS: Record<string, number> = { ArrowUp: -1, ArrowDown: 1 };

export class RankingChart extends SvgChart {
  private diagnosis: Diagnosis | null = null;
  private selected: DiagnosisRow | undefined;

  constructor(onSelect: (row: DiagnosisRow) => void) {
    super("Ranking");
    for (const [name, value] of Object.entries({ role: "listbox", tabindex: "0", "aria-label": "Candidates" }))
      this.svg.setAttribute(name, value);
    const selectIndex = (index: number) => {
      const row = this.diagnosis?.rows[index];
      if (row) onSelect(row);
    };
    // Not on "click", since an update can replace the row between the press and the release.
    this.svg.addEventListener("pointerdown", ({ target }) =>
      selectIndex(Number((target as Element).closest("[data-index]")?.getAttribute("data-index") ?? -1)),
    );
    this.svg.addEventListener("keydown", (event) => {
      const offset = KEY_OFFSETS[event.key];
      if (offset === undefined || !this.selected) return;
      event.preventDefault();
      selectIndex((this.diagnosis?.rows.indexOf(this.selected) ?? 0) + offset);
      this.svg.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
    });
  }

  show(diagnosis: Diagnosis | null, selected?: DiagnosisRow): void {
    [this.diagnosis, this.selected] = [diagnosis, selected];
    this.redraw();
  }

  protected draw(width: number, frameHeight: number) {
    if (!this.diagnosis?.rows.length) return null;
    const { rows, measure } = this.diagnosis;
    const rowHeight = clamp(Math.floor((frameHeight - AXIS_HEIGHT) / rows.length), MIN_ROW_HEIGHT, MAX_ROW_HEIGHT);
    const height = AXIS_HEIGHT + rows.length * rowHeight;
    const longestLabel = Math.max(...rows.map(({ intervention }) => intervention.length));
    const labelWidth = Math.min(0.42 * width, CHARACTER_WIDTH * longestLabel + 16);
    const plotEnd = width - EFFECT_WIDTH - VERDICT_WIDTH - REPLICAS_WIDTH;
    // The wide intervals of rows with few replicas are cut off, so that they do not shrink the others.
    const extent = rows.flatMap((row) => [row.effect, ...(row.confirmed ? [row.ci_low ?? 0, row.ci_high ?? 0] : [])]);
    const scale = createScale([0, ...extent], labelWidth, plotEnd, 48, 0.08);
    const axis = scale.ticks.flatMap((tick) => {
      const x = scale.toPixel(tick);
      const line = { x1: x, x2: x, y1: AXIS_HEIGHT, y2: height, class: tick === 0 ? "zero" : "grid" };
      return [createSvgElement("line", line), createText(formatTick(tick), x, AXIS_HEIGHT / 2, "tick middle")];
    });
    const options = rows.map((row, index) => {
      const node = this.drawRow(row, scale, labelWidth, width, rowHeight);
      node.setAttribute("transform", `translate(0 ${AXIS_HEIGHT + (index + 0.5) * rowHeight})`);
      node.dataset.index = String(index);
      node.id = `candidate-${index}`;
      if (row === this.selected) this.svg.setAttribute("aria-activedescendant", node.id);
      return node;
    });
    const nodes = [...axis, createText("replicas", width - 4, AXIS_HEIGHT / 2, "tick end"), ...options];
    return { title: `Improvement in ${measure} over no intervention, with 95% intervals`, height, nodes };
  }

  protected getRows(): Cell[][] {
    const fields = ["effect", "ci_low", "ci_high", "verdict", "mean", "replicas", "failed_replicas"] as const;
    const rows = (this.diagnosis?.rows ?? []).map((row) => [
      row.intervention,
      `[${formatRowCommands(row).replaceAll("\n", ", ")}]`,
      ...fields.map((field) => row[field]),
      String(row.confirmed),
    ]);
    return [["intervention", "commands", ...fields, "confirmed"], ...rows];
  }

  private drawRow(row: DiagnosisRow, { toPixel }: Scale, labelWidth: number, width: number, height: number) {
    const { intervention, effect, ci_low, ci_high, verdict, confirmed, replicas, failed_replicas } = row;
    const node = createSvgElement("g", {
      role: "option",
      class: verdict,
      "aria-label": `${intervention}: ${formatEffect(row)}, ${verdict}`,
      "aria-selected": String(row === this.selected),
    });
    const tooltip = createSvgElement("title", {});
    tooltip.textContent = `${intervention}: ${formatEffect(row)}`;
    const verdictStart = width - VERDICT_WIDTH - REPLICAS_WIDTH + 10;
    const note = verdict !== "inconclusive" ? verdict : failed_replicas > 0 ? `${failed_replicas} failed` : "";
    node.append(
      tooltip,
      createSvgElement("rect", { x: 0, y: -height / 2, width, height, rx: 3 }),
      createText(truncateText(intervention, Math.floor((labelWidth - 10) / CHARACTER_WIDTH)), 6, 0),
      createSvgElement("line", { x1: toPixel(ci_low ?? effect), x2: toPixel(ci_high ?? effect), class: "interval" }),
      createSvgElement("circle", { cx: toPixel(effect), r: confirmed ? 4.5 : 3, class: "mark" }),
      createText(`${effect > 0 ? "+" : ""}${formatValue(effect)}`, verdictStart - 10, 0, "end"),
      createText(note, verdictStart, 0, "mark"),
      createText(`${replicas}${confirmed ? " fresh" : ""}`, width - 4, 0, "tick end"),
    );
    return node;
  }
}
