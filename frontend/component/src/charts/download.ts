// Saves a chart as SVG, and its data as CSV.

import { createButton, createElement } from "../dom";

/** A CSV cell. Null and NaN are written as empty cells. */
export type Cell = string | number | null;

export interface ChartExport {
  /** The file name without its extension. Defaults to the chart's title. */
  getName?(): string;
  /** Returns an element that is on the page, or the `svg` of an `SvgContext` that the chart was painted into. */
  getSvg(): SVGSVGElement;
  /** Returns the header, then the data rows. */
  getRows(): Cell[][];
}

const MAX_NAME_LENGTH = 120;
const INLINED_STYLES = `fill fill-opacity stroke stroke-opacity stroke-width stroke-dasharray stroke-linecap opacity
  font-family font-size font-weight text-anchor dominant-baseline visibility`.split(/\s+/);

/** Returns the buttons "SVG" and "CSV", with accessible names such as "Download `title` as SVG". */
export function createDownloadButtons(title: string, chart: ChartExport): HTMLElement {
  const getName = () => chart.getName?.() ?? title;
  const createFormatButton = (format: string, download: () => void) => {
    const label = `Download ${title} as ${format}`;
    return createButton(format, download, { title: label, "aria-label": label });
  };
  return createElement(
    "span",
    { class: "button-group downloads" },
    createFormatButton("SVG", () => saveFile(getName(), "svg", "image/svg+xml", serializeSvg(chart.getSvg()))),
    createFormatButton("CSV", () => downloadCsv(getName(), chart.getRows())),
  );
}

export function downloadCsv(name: string, rows: Cell[][]): void {
  // Without a byte order mark, Excel misreads labels such as ξ.
  saveFile(name, "csv", "text/csv", `\ufeff${rows.map((row) => `${row.map(formatCell).join()}\r\n`).join("")}`);
}

export const sanitizeFileName = (name: string): string =>
  [...(name.match(/[\p{L}\p{N}]+/gu) ?? ["chart"]).join("-")].slice(0, MAX_NAME_LENGTH).join("");

function formatCell(cell: Cell): string {
  if (typeof cell !== "string") return cell === null || Number.isNaN(cell) ? "" : String(cell);
  // A spreadsheet would evaluate text that starts like a formula.
  const text = /^\s*[=+\-@]/.test(cell) ? `'${cell}` : cell;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Serializes `svg`. If it is on the page, its computed styles are inlined, since the file has no style sheet. */
function serializeSvg(svg: SVGSVGElement): string {
  const copy = svg.cloneNode(true) as SVGSVGElement;
  if (svg.isConnected) {
    const copies = copy.querySelectorAll<SVGElement>("*");
    for (const [index, node] of svg.querySelectorAll("*").entries()) {
      const style = getComputedStyle(node);
      for (const name of INLINED_STYLES) copies[index]?.style.setProperty(name, style.getPropertyValue(name));
    }
    copy.style.background = getComputedStyle(svg).getPropertyValue("--st-background-color");
  }
  return new XMLSerializer().serializeToString(copy);
}

function saveFile(name: string, extension: string, type: string, content: string): void {
  const href = URL.createObjectURL(new Blob([content], { type }));
  createElement("a", { href, download: `${sanitizeFileName(name)}.${extension}` }).click();
  // The browser reads the URL after the click has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
