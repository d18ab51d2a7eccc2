// The tables of an inspection: each layer's norms, and the transitions around a step.

import { type Cell, downloadCsv } from "../charts/download";
import { createButton, createElement } from "../dom";
import { formatCount, formatValue } from "../numbers";
import type { InspectedStep, Inspection, LayerNorms } from "../protocol";

const NORMS = [
  ["weight_l2", "Weights"],
  ["trace_l2", "Trace"],
  ["update_l2", "Update"],
] as const;

export function createLayerTable({ current, baseline }: Inspection): HTMLElement {
  const steps = baseline ? [baseline, current] : [current];
  const createNormCell = (index: number, name: (typeof NORMS)[number][0]) => {
    const texts = steps.map(({ layers }) => formatCell((layers[index] as LayerNorms)[name]));
    return createElement(
      "td",
      {},
      baseline && createElement("span", { class: "hint" }, `${texts[0]} → `),
      texts.at(-1) ?? "",
    );
  };
  const rows = current.layers.map(({ network, layer, parameter_count }, index) =>
    createElement(
      "tr",
      {},
      createElement("th", { scope: "row", title: `${formatCount(parameter_count)} parameters` }, `${network} ${layer}`),
      ...NORMS.map(([name]) => createNormCell(index, name)),
    ),
  );
  const csvRows = [
    ["step", ...Object.keys(current.layers[0] ?? {})],
    ...steps.flatMap(({ step, layers }) => layers.map((layer) => [step, ...Object.values(layer)])),
  ];
  return createTableSection("L2 norms per layer", ["Layer", ...NORMS.map(([, label]) => label)], rows, csvRows);
}

/** `labels` name the entries of each transition's observation. The row of the inspected step has `aria-current`. */
export function createTransitionTable({ step, transitions }: InspectedStep, labels: string[]): HTMLElement {
  const actionCount = transitions[0]?.action.length ?? 0;
  const actionLabels = Array.from({ length: actionCount }, (_, i) => (actionCount > 1 ? `action ${i}` : "action"));
  // The observation is last, since it may be wider than the table.
  const header = ["step", ...actionLabels, "reward", "end", ...labels];
  const values = transitions.map((row): [number, ...Cell[]] => [
    row.step,
    ...row.action,
    row.reward,
    row.terminated ? "terminated" : row.truncated ? "truncated" : "",
    ...row.observation,
  ]);
  const rows = values.map(([rowStep, ...cells]) =>
    createElement(
      "tr",
      { "aria-current": rowStep === Math.min(step, transitions.at(-1)?.step ?? 0) ? "step" : null },
      createElement("th", { scope: "row" }, formatCount(rowStep)),
      ...cells.map((cell) => createElement("td", {}, formatCell(cell))),
    ),
  );
  const section = createTableSection(`Transitions around step ${formatCount(step)}`, header, rows, [header, ...values]);
  section.classList.add("transitions");
  return section;
}

const formatCell = (cell: Cell): string => (typeof cell === "number" ? formatValue(cell) : (cell ?? "–"));

function createTableSection(title: string, header: string[], rows: HTMLElement[], csvRows: Cell[][]): HTMLElement {
  const label = `Download ${title} as CSV`;
  const download = createButton("CSV", () => downloadCsv(title, csvRows), { title: label, "aria-label": label });
  const headerCells = header.map((text) => createElement("th", { scope: "col" }, text));
  const table = createElement(
    "table",
    {},
    createElement("thead", {}, createElement("tr", {}, ...headerCells)),
    createElement("tbody", {}, ...rows),
  );
  return createElement(
    "section",
    { "aria-label": title },
    createElement("header", { class: "row" }, createElement("h3", { class: "grow" }, title), download),
    createElement("div", { class: "scroller", tabindex: "0" }, table),
  );
}
