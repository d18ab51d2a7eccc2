// The inputs of one draw that all panels share.

import type { Theme } from "../theme";
import type { Marker, Timeline } from "./timeline";
import type { Range } from "./viewport";

const SNAP_PIXELS = 5;

export interface Scene {
  range: Range;
  /** The end of the longest run, in aligned steps. */
  stepCount: number;
  /** One timeline per run. `timeline` is their merge. */
  lanes: Timeline[];
  timeline: Timeline;
  theme: Theme;
}

/** Returns the markers within `SNAP_PIXELS` of `step`, on a plot that is `width` pixels wide. */
export function findMarkersNear({ range, timeline }: Scene, step: number, width: number): Marker[] {
  const maxDistance = (SNAP_PIXELS * (range.stop - range.start)) / width;
  return timeline.markers.filter((marker) => marker.kind !== "pin" && Math.abs(marker.step - step) <= maxDistance);
}
