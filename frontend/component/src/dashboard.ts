// Connects the runs' streams to a page's controls and charts, and schedules drawing.

import { type Range, Viewport } from "./charts/viewport";
import { FocusKeeper } from "./controls/focus";
import { ignoreRepeatedActivation } from "./controls/input-guard";
import { handleShortcut } from "./controls/shortcuts";
import { getNotice } from "./controls/status";
import { createElement, setText } from "./dom";
import { ComparePage } from "./pages/compare";
import { LivePage } from "./pages/live";
import type { Page } from "./pages/page";
import type { HelloMessage, Mount } from "./protocol";
import { type Change, LiveRun } from "./stream/run";
import { readTheme, type Theme } from "./theme";

// Text that changed on every frame would be unreadable.
const TEXT_INTERVAL_MS = 200;

export class Dashboard {
  /** Shown instead of the page until the first `hello` message arrives. */
  private readonly notice = createElement("p", { class: "notice", role: "alert" });
  private readonly root = createElement("div", { class: "dashboard" }, this.notice);
  private readonly runs: LiveRun[];
  private readonly viewport: Viewport;
  private readonly textTimer = setInterval(() => this.handleTimer(), TEXT_INTERVAL_MS);
  private readonly focusKeeper: FocusKeeper;
  private readonly listeners = new AbortController();
  private theme: Theme;
  private page: Page | null = null;
  private pageEnv = "";
  private animationFrame: number | null = null;
  private textIsDue = true;
  private textIsStale = false;
  private logChanged = true;

  constructor(
    host: ShadowRoot,
    readonly mount: Mount,
  ) {
    this.runs = mount.runs.map((id) => new LiveRun(id, (change) => this.handleChange(change)));
    this.viewport = new Viewport(
      () => this.getExtent(),
      (selection) => {
        for (const run of this.runs) run.select(selection);
        this.redraw();
      },
    );
    host.append(this.root);
    ignoreRepeatedActivation(this.root);
    this.focusKeeper = new FocusKeeper(host);
    this.root.addEventListener("focusin", (event) => this.focusKeeper.recordFocus(event));
    document.addEventListener("keydown", (event) => this.handleKey(event), { signal: this.listeners.signal });
    this.theme = readTheme(this.root);
    // A canvas keeps the fallback font until it is redrawn.
    document.fonts.ready.then(() => this.redraw());
  }

  applyTheme(): void {
    this.theme = readTheme(this.root);
    this.root.style.colorScheme = this.theme.dark ? "dark" : "light";
    this.redraw();
  }

  close(): void {
    clearInterval(this.textTimer);
    this.listeners.abort();
    for (const run of this.runs) run.close();
    this.destroyPage();
    this.root.remove();
  }

  private destroyPage(): void {
    this.page?.grid.destroy();
    this.page?.destroy?.();
    this.page = null;
  }

  /** Returns the union of the runs' step ranges, in aligned steps. */
  private getExtent(): Range {
    const ranges = this.runs.flatMap(({ alignmentStep, step }) =>
      alignmentStep === null ? [] : { start: -alignmentStep, stop: step - alignmentStep },
    );
    if (ranges.length === 0) return { start: 0, stop: 0 };
    return { start: Math.min(...ranges.map(({ start }) => start)), stop: Math.max(...ranges.map(({ stop }) => stop)) };
  }

  private handleKey(event: KeyboardEvent): void {
    // Escape closes an open dialog first.
    if (this.root.querySelector("dialog:modal")) return;
    if (event.key === "Escape") this.page?.handleEscape?.();
    else handleShortcut(event, this.viewport);
  }

  private handleChange(change: Change): void {
    const hello = this.runs.find((run) => run.hello !== null)?.hello;
    // An attached script can wrap its environment after the page has opened.
    const hasNewEnv = change === "hello" && this.mount.page === "live" && hello?.run.env !== this.pageEnv;
    if (hello && (this.page === null || hasNewEnv)) this.createPage(hello);
    this.logChanged ||= change === "events";
    if (change === "frame") this.requestDrawing();
    else if (change === "state") this.updateControls();
    else this.redraw();
  }

  private createPage(hello: HelloMessage): void {
    const { mount, runs, viewport } = this;
    this.destroyPage();
    this.pageEnv = hello.run.env;
    const context = { mount, runs, hello, viewport, redraw: () => this.redraw() };
    this.page = mount.page === "live" ? new LivePage(context, runs[0] as LiveRun) : new ComparePage(context);
    this.root.replaceChildren(...this.page.children);
  }

  private updateControls(): void {
    const [first] = this.runs;
    if (this.page !== null) {
      this.page.update(this.logChanged);
      this.logChanged = false;
      this.focusKeeper.restoreFocus();
    } else if (first) {
      this.notice.dataset.status = first.displayStatus;
      setText(this.notice, getNotice(first));
    }
  }

  /** Runs on a timer, so that a stall is shown even though no message arrives. */
  private handleTimer(): void {
    const isStreaming = this.runs.some(({ displayStatus }) => displayStatus === "running");
    // While frames are arriving, the next one updates the text without an extra draw.
    if (this.textIsStale && (this.textIsDue || !isStreaming)) this.redraw();
    else if (!this.textIsStale) this.updateControls();
    this.textIsDue = true;
  }

  private redraw(): void {
    this.textIsDue = true;
    this.requestDrawing();
  }

  private requestDrawing(): void {
    this.animationFrame ??= requestAnimationFrame(() => {
      this.animationFrame = null;
      // A draw can block for tens of milliseconds, which would delay the reply to a command.
      if (this.runs.filter(({ commandQueue }) => commandQueue.isReplyImminent()).length > 0) this.requestDrawing();
      else this.draw();
    });
  }

  private draw(): void {
    const { page, runs, theme } = this;
    if (page === null || (page.isCovered?.() && this.root.dataset.drawn)) return;
    const withText = this.textIsDue || page.grid.hasPointer;
    if (withText) this.updateControls();
    const loaded = runs.every(({ isViewLoaded, displayStatus }) => isViewLoaded || displayStatus === "gone");
    const step = this.getExtent().stop;
    page.grid.draw(theme, step, withText, loaded);
    page.draw?.(theme);
    this.textIsDue = false;
    this.textIsStale = !withText;
    // The browser tests and the benchmark read the drawn range from this attribute.
    const { start, stop } = this.viewport.range;
    const width = Math.max(...runs.map(({ history }) => history.width));
    const time = Math.max(...runs.map((run) => run.time));
    if (loaded) this.root.dataset.drawn = JSON.stringify({ start, stop, step, width, time });
  }
}
