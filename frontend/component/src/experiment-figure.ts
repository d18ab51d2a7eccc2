// A Plotly figure that is updated in place. `st.plotly_chart` remounts the chart whenever the data change, which
// flickers and resets the zoom and the hidden lines.

import { type Cell, downloadCsv, sanitizeFileName } from "./charts/download";
import { createElement } from "./dom";
import { readTheme } from "./theme";

interface Host {
  data: { library: string; name: string; figure: { data: object[]; layout: { height: number } }; rows: Cell[][] };
  parentElement: HTMLElement;
}

interface Plotly {
  react(node: HTMLElement, figure: object): Promise<unknown>;
  relayout(node: HTMLElement, changes: object): Promise<unknown>;
  Icons: { disk: object };
  purge(node: HTMLElement): void;
}

interface Chart {
  node: HTMLElement;
  resizeObserver: ResizeObserver;
}

// Streamlit reloads this module for each figure, so shared state is kept on `window`.
const shared = window as { Plotly?: Plotly; streamxPlotly?: Promise<Plotly> };
const charts = new WeakMap<HTMLElement, Chart>();
const csvDownloads = new WeakMap<HTMLElement, () => void>();

// One function for all updates, because Plotly resets the zoom and the hidden lines if a button changes.
const downloadChartCsv = (node: HTMLElement): void => csvDownloads.get(node)?.();

function loadPlotly(src: string): Promise<Plotly> {
  shared.streamxPlotly ??= new Promise((resolve, reject) => {
    const script = createElement("script", { src });
    script.addEventListener("load", () => resolve(shared.Plotly as Plotly));
    script.addEventListener("error", () => {
      delete shared.streamxPlotly;
      reject(new Error("Plotly could not be loaded. Reload the page"));
    });
    document.head.append(script);
  });
  return shared.streamxPlotly;
}

function addChart(parent: HTMLElement): Chart {
  const node = createElement("div", { role: "figure" });
  const resizeObserver = new ResizeObserver(() => {
    if (node.childElementCount && node.clientWidth) shared.Plotly?.relayout(node, { width: node.clientWidth });
  });
  parent.append(node);
  resizeObserver.observe(node);
  charts.set(parent, { node, resizeObserver });
  return { node, resizeObserver };
}

function draw(plotly: Plotly, node: HTMLElement, { name, figure, rows }: Host["data"]): void {
  const theme = readTheme(node);
  const axis = { gridcolor: theme.grid, automargin: true };
  const colors = { paper_bgcolor: theme.background, plot_bgcolor: theme.background };
  const template = {
    layout: { ...colors, font: { family: theme.font, color: theme.text }, xaxis: axis, yaxis: axis },
  };
  csvDownloads.set(node, () => downloadCsv(name, rows));
  const csvButton = { name: "Download as CSV", icon: plotly.Icons.disk, click: downloadChartCsv };
  const config = {
    displaylogo: false,
    showTips: false,
    modeBarButtons: [["toImage", csvButton, "resetScale2d"]],
    toImageButtonOptions: { format: "svg", filename: sanitizeFileName(name) },
  };
  // Plotly mutates its arguments to store the zoom, and Streamlit may pass the same data again.
  const { data, layout } = structuredClone(figure);
  plotly.react(node, { data, layout: { ...layout, template, width: node.clientWidth, uirevision: name }, config });
}

/** Streamlit calls this again, with no clean-up between, whenever the data or the theme changes. */
export default function mount({ data, parentElement }: Host): () => void {
  const { node, resizeObserver } = charts.get(parentElement) ?? addChart(parentElement);
  node.style.height = `${data.figure.layout.height}px`;
  node.ariaLabel = data.name;
  loadPlotly(data.library).then(
    (plotly) => node.isConnected && draw(plotly, node, data),
    (error: Error) => node.before(createElement("p", { role: "alert" }, `Not drawn: ${error.message}.`)),
  );
  return () => {
    resizeObserver.disconnect();
    shared.Plotly?.purge(node);
    node.remove();
    charts.delete(parentElement);
  };
}
