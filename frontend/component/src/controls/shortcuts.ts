// The keyboard shortcuts that zoom and pan the charts.

import type { Viewport } from "../charts/viewport";

const ACTIONS: Record<string, (viewport: Viewport) => void> = {
  ArrowLeft: (viewport) => viewport.pan(-0.5),
  ArrowRight: (viewport) => viewport.pan(0.5),
  "+": (viewport) => viewport.zoom(1 / 4),
  "=": (viewport) => viewport.zoom(1 / 4),
  "-": (viewport) => viewport.zoom(4),
  "0": (viewport) => viewport.showAll(),
};

const KEY_CONSUMERS = "input, select, textarea, [role=dialog], [role=menu]";

/** Applies the shortcut for `event`, unless a field, a dialog or the browser uses that key. */
export function handleShortcut(event: KeyboardEvent, viewport: Viewport): void {
  const action = ACTIONS[event.key];
  if (!action || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.composedPath().some((target) => target instanceof Element && target.matches(KEY_CONSUMERS))) return;
  event.preventDefault();
  action(viewport);
}
