// The interface between the dashboard and its page.

import type { PanelGrid } from "../charts/panel-grid";
import type { Viewport } from "../charts/viewport";
import type { HelloMessage, Mount } from "../protocol";
import type { LiveRun } from "../stream/run";
import type { Theme } from "../theme";

export interface PageContext {
  mount: Mount;
  runs: LiveRun[];
  /** From the first run that connected. */
  hello: HelloMessage;
  viewport: Viewport;
  redraw(): void;
}

export interface Page {
  children: HTMLElement[];
  grid: PanelGrid;
  /** Updates the text and the controls. `logChanged` is true if any run's log has changed. */
  update(logChanged: boolean): void;
  /** Returns true while a dialog hides the charts. They are then not drawn, which leaves the CPU to the dialog. */
  isCovered?(): boolean;
  /** Draws anything outside the panel grid. */
  draw?(theme: Theme): void;
  handleEscape?(): void;
  destroy?(): void;
}
