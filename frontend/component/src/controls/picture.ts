// Draws the environment from the strokes that the run sends.

import { createElement } from "../dom";
import type { Picture } from "../protocol";
import { getSeriesColor, type Theme } from "../theme";

export class PictureView {
  readonly root = createElement("canvas", { class: "picture", role: "img", "aria-label": "The agent", hidden: "" });
  private size = { width: 0, height: 0 };
  private readonly observer: ResizeObserver;

  constructor(redraw: () => void) {
    this.observer = new ResizeObserver(() => {
      this.size = { width: this.root.clientWidth, height: this.root.clientHeight };
      redraw();
    });
    this.observer.observe(this.root);
  }

  draw(picture: Picture | null, theme: Theme): void {
    const canvas = this.root;
    const context = canvas.getContext("2d");
    if (picture === null || context === null) return;
    if (canvas.hidden) canvas.hidden = false;
    const width = Math.round(this.size.width * devicePixelRatio);
    const height = Math.round(this.size.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
    const [left, bottom, right, top] = picture.view;
    const scale = Math.min(width / (right - left), height / (top - bottom));
    const colors = {
      ground: theme.muted,
      body: getSeriesColor(0, theme.dark),
      limb: getSeriesColor(1, theme.dark),
      goal: getSeriesColor(2, theme.dark),
    };
    context.resetTransform();
    context.clearRect(0, 0, width, height);
    context.setTransform(
      scale,
      0,
      0,
      -scale,
      (width - scale * (left + right)) / 2,
      (height + scale * (bottom + top)) / 2,
    );
    context.lineCap = context.lineJoin = "round";
    for (const { points, width: thickness, role } of picture.strokes) {
      context.strokeStyle = context.fillStyle = colors[role];
      context.lineWidth = Math.max(thickness, devicePixelRatio / scale);
      context.beginPath();
      for (const [x, y] of points) context.lineTo(x, y);
      context.stroke();
      // The canvas does not draw a zero-length line, such as a limb seen end-on.
      const [start] = points;
      if (start === undefined) continue;
      context.beginPath();
      context.arc(start[0], start[1], context.lineWidth / 2, 0, 2 * Math.PI);
      context.fill();
    }
  }

  destroy(): void {
    this.observer.disconnect();
  }
}
