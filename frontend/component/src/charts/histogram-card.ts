// A histogram of one signal over the steps in view, before and after a switch.

import { createElement, createSwatch, createSymbolButton, setText } from "../dom";
import { formatCount, formatPercent, formatValue } from "../numbers";
import type { Distribution, Histogram, SignalInfo } from "../protocol";
import { CommandError } from "../stream/command-queue";
import { requestJson } from "../stream/request";
import type { LiveRun } from "../stream/run";
import { getSeriesColor, getSeriesCssColor, type Theme } from "../theme";
import { getRunPath, getUrlParameter, setUrlParameter } from "../urls";
import { createDownloadButtons } from "./download";
import { getHistogramRows, renderHistogram } from "./histogram-chart";
import type { Scene } from "./scene";

export const HISTOGRAM_PARAMETER = "histogram";
export const SPLIT_PARAMETER = "split";

// Half of the server's limit.
const MAX_STEPS_PER_SIDE = 5_000_000;
const MAX_LISTED_SWITCHES = 50;
const MIN_REQUEST_INTERVAL_MS = 500;
// After each request, wait this many times its duration, since the server also sends the live charts.
const BACKOFF_FACTOR = 4;
const EXPORT_SIZE = { width: 720, height: 300 };

export interface HistogramOptions {
  run: LiveRun;
  signal: SignalInfo;
  /** The signals that the user can choose from, which include `signal`. */
  choices: SignalInfo[];
  /** Called with another signal's name, or with null to close the card. */
  select(name: string | null): void;
  redraw(): void;
}

export class HistogramCard {
  readonly root: HTMLElement;
  private readonly title: string;
  private readonly switchPicker = createElement("select", { "aria-label": "Switch" });
  private readonly legend = createElement("div", { class: "legend" });
  private readonly container = createElement("div", { class: "canvas" });
  private readonly note = createElement("p", { class: "note" });
  private readonly caption = createElement("p", { class: "caption" });
  private readonly downloads: HTMLElement;
  private readonly resizeObserver: ResizeObserver;
  private size = { width: 0, height: 0 };
  private histogram: Histogram | null = null;
  private rendered: unknown[] = [];
  private theme: Theme | null = null;
  private listedSwitches: string | null = null;
  private requestedPath = "";
  private isWaiting = false;

  constructor(private readonly options: HistogramOptions) {
    const { signal, choices, select, redraw } = options;
    this.title = `Histogram of ${signal.label}`;
    const signalOptions = choices.map(({ label, name }) => new Option(label, name, false, name === signal.name));
    const signalPicker = createElement("select", { "aria-label": "Histogram's signal" }, ...signalOptions);
    signalPicker.hidden = choices.length < 2;
    signalPicker.addEventListener("change", () => select(signalPicker.value));
    this.switchPicker.addEventListener("change", () => {
      setUrlParameter(SPLIT_PARAMETER, this.switchPicker.value);
      redraw();
    });
    this.downloads = createDownloadButtons(this.title, {
      getSvg: () => this.renderFile(this.histogram as Histogram, this.theme as Theme),
      getRows: () => getHistogramRows(this.histogram as Histogram),
    });
    this.downloads.hidden = true;
    const heading = createElement(
      "header",
      {},
      createElement("h3", {}, this.title),
      signalPicker,
      this.switchPicker,
      createElement("span", { class: "scale" }),
      this.downloads,
      createSymbolButton("×", "Remove the histogram", () => select(null)),
    );
    const plot = createElement("div", { class: "plot" }, this.container, this.note);
    const attributes = { class: "card histogram", "aria-label": this.title };
    this.root = createElement("section", attributes, heading, this.legend, plot, this.caption);
    this.resizeObserver = new ResizeObserver(() => {
      this.size = { width: this.container.clientWidth, height: this.container.clientHeight };
      redraw();
    });
    this.resizeObserver.observe(this.container);
  }

  draw(scene: Scene): void {
    const path = this.buildRequestPath(scene);
    if (path !== this.requestedPath && !this.isWaiting) this.load(path);
    this.theme = scene.theme;
    const inputs = [this.histogram, scene.theme, this.size];
    if (this.size.width === 0 || inputs.every((input, i) => input === this.rendered[i])) return;
    this.rendered = inputs;
    const { histogram, size } = this;
    this.container.replaceChildren(...(histogram ? [renderHistogram(histogram, scene.theme, size)] : []));
  }

  destroy(): void {
    this.resizeObserver.disconnect();
    this.root.remove();
  }

  /** Each side ends at the view's edge or at the adjacent switch, so that it has one regime. */
  private buildRequestPath({ range }: Scene): string {
    const { run, signal } = this.options;
    const start = Math.max(range.start, 0);
    const stop = Math.max(Math.min(range.stop, run.step), start);
    const switches = [...new Set(run.switches.filter((step) => start < step && step < stop))];
    const split = switches.find((step) => String(step) === getUrlParameter(SPLIT_PARAMETER)) ?? switches.at(-1);
    this.listSwitches(switches.slice(-MAX_LISTED_SWITCHES), split);
    const steps =
      split === undefined
        ? { start: Math.max(start, stop - 2 * MAX_STEPS_PER_SIDE), stop }
        : {
            start: Math.max(switches.findLast((step) => step < split) ?? start, split - MAX_STEPS_PER_SIDE),
            split,
            stop: Math.min(switches.find((step) => step > split) ?? stop, split + MAX_STEPS_PER_SIDE),
          };
    const query = Object.entries({ signal: signal.name, ...steps }).map(([name, value]) => [name, String(value)]);
    return `${getRunPath(run.id)}/histogram?${new URLSearchParams(query)}`;
  }

  private listSwitches(steps: number[], selected: number | undefined): void {
    const listed = [...new Set(selected === undefined || steps.includes(selected) ? steps : [selected, ...steps])];
    if (this.listedSwitches === listed.join()) return;
    this.listedSwitches = listed.join();
    const createOption = (step: number) => new Option(`at ${formatCount(step)}`, `${step}`, false, step === selected);
    this.switchPicker.replaceChildren(...listed.map(createOption));
    this.switchPicker.hidden = listed.length < 2;
  }

  private async load(path: string): Promise<void> {
    const startTime = performance.now();
    [this.requestedPath, this.isWaiting] = [path, true];
    try {
      this.show(await requestJson<Histogram>(path));
    } catch (error) {
      if (!(error instanceof CommandError)) throw error;
      this.show(null, error.message);
      this.requestedPath = "";
    }
    this.options.redraw();
    const backoff = Math.max(BACKOFF_FACTOR * (performance.now() - startTime), MIN_REQUEST_INTERVAL_MS);
    setTimeout(() => {
      this.isWaiting = false;
      if (this.root.isConnected) this.options.redraw();
    }, backoff);
  }

  private show(histogram: Histogram | null, error = ""): void {
    const distributions = histogram?.distributions ?? [];
    this.histogram = distributions.some(({ mean }) => mean !== null) ? histogram : null;
    this.downloads.hidden = this.histogram === null;
    setText(this.note, error || (this.histogram ? "" : "No data in these steps."));
    setText(this.caption, this.histogram ? describeHistogram(this.histogram) : "");
    this.legend.replaceChildren(
      ...distributions.map((distribution, i) =>
        createElement(
          "output",
          {},
          createSwatch(getSeriesCssColor(i)),
          createElement("span", {}, describeSide(distributions, i)),
          createElement("b", {}, describeCenter(distribution)),
        ),
      ),
    );
  }

  private renderFile(histogram: Histogram, theme: Theme): SVGSVGElement {
    const { distributions, grain } = histogram;
    const legend = distributions.map((distribution, i) => ({
      label: `${describeSide(distributions, i)}: ${describeCenter(distribution)}`,
      color: getSeriesColor(i, theme.dark),
    }));
    const xLabel = this.options.signal.label + (grain > 1 ? `, mean of ${formatCount(grain)} steps` : "");
    return renderHistogram(histogram, theme, EXPORT_SIZE, { title: this.title, legend, xLabel });
  }
}

function describeSide(distributions: Distribution[], index: number): string {
  const { start, stop } = distributions[index] as Distribution;
  const side = distributions.length === 1 ? "steps" : index === 0 ? "before," : "after,";
  return `${side} ${stop > start ? `${formatCount(start)}–${formatCount(stop - 1)}` : "none"}`;
}

const describeCenter = ({ mean, median }: Distribution): string =>
  mean === null || median === null ? "no values" : `mean ${formatValue(mean)}, median ${formatValue(median)}`;

function describeHistogram({ distributions, grain }: Histogram): string {
  const sum = (numbers: number[]) => numbers.reduce((total, value) => total + value, 0);
  const outside = sum(distributions.map(({ below, above }) => below + above));
  const total = outside + sum(distributions.flatMap(({ counts }) => counts));
  return [
    grain > 1
      ? `${formatCount(total)} means of ${formatCount(grain)} steps each, since this run records no single steps. They vary less than steps do.`
      : `All ${formatCount(total)} recorded values${distributions.length > 1 ? ", as a fraction of each side's" : ""}.`,
    outside ? `${formatPercent(outside / total)} lie beyond the axis.` : "",
    distributions.length > 1 ? "" : "No switch is in view.",
  ].join(" ");
}
