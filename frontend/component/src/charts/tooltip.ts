// The tooltip next to the pointer: the steps under the cursor, their regime, and nearby commands.

import { createElement, setText } from "../dom";
import { formatCount } from "../numbers";
import { getRunLetter } from "../theme";
import { describeSpan } from "./annotations";
import type { Pointer } from "./figure";
import { findMarkersNear, type Scene } from "./scene";

const MAX_COMMANDS = 5;

export class Tooltip {
  readonly root = createElement("div", { class: "tooltip", role: "tooltip", hidden: "" });

  hide(): void {
    this.root.hidden = true;
  }

  show(pointer: Pointer, step: number, bucketWidth: number, scene: Scene): void {
    const { stepCount, timeline } = scene;
    const first = Math.floor(step / bucketWidth) * bucketWidth;
    const last = Math.min(first + bucketWidth, stepCount) - 1;
    const stepText = last > first ? `steps ${formatCount(first)}–${formatCount(last)}` : `step ${formatCount(step)}`;
    const span = timeline.spans.find(({ start, stop }) => start <= step && step < stop);
    const near = findMarkersNear(scene, step, pointer.width);
    const lines = [
      span === undefined ? stepText : `${stepText} · ${describeSpan(span, step)}`,
      ...near
        .slice(0, MAX_COMMANDS)
        .map(
          (marker) =>
            `${formatCount(marker.step)}: ${marker.run === null ? "" : `${getRunLetter(marker.run)} `}${marker.summary}`,
        ),
      ...(near.length > MAX_COMMANDS ? [`and ${formatCount(near.length - MAX_COMMANDS)} more`] : []),
    ];
    setText(this.root, lines.join("\n"));
    const side = pointer.xFraction > 0.5 ? "calc(-100% - 12px)" : "12px";
    this.root.style.transform = `translate(${pointer.x}px, ${pointer.y + 14}px) translateX(${side})`;
    this.root.hidden = false;
  }
}
