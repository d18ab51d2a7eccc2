// Records canvas drawing as SVG, so that one `paint` function serves both the screen and a downloaded file.

const NAMESPACE = "http://www.w3.org/2000/svg";
const ANCHORS = { left: "start", start: "start", center: "middle", right: "end", end: "end" };
// In ems. Baseline attributes are ignored by many SVG editors, so text is shifted instead.
const BASELINE_OFFSETS = { top: 0.8, hanging: 0.8, middle: 0.35, alphabetic: 0, ideographic: -0.2, bottom: -0.2 };

type StyleName = "fillStyle" | "strokeStyle" | "globalAlpha" | "lineWidth" | "font" | "textAlign" | "textBaseline";
type PathMethod = "beginPath" | "closePath" | "moveTo" | "lineTo" | "rect" | "arc";

/** The part of the canvas API that `SvgContext` can record. `arc` always draws a full circle. */
export interface DrawingContext
  extends Pick<CanvasRenderingContext2D, StyleName | PathMethod | "lineJoin" | "imageSmoothingEnabled"> {
  save(): void;
  restore(): void;
  clip(): void;
  fill(): void;
  stroke(): void;
  fillRect(x: number, y: number, width: number, height: number): void;
  fillText(text: string, x: number, y: number): void;
  measureText(text: string): { width: number };
  drawImage(image: HTMLCanvasElement, x: number, y: number, width: number, height: number): void;
}

type Attributes = Record<string, string | number>;

const round = (value: number): number => Math.round(100 * value) / 100;

export function createSvgElement<Tag extends keyof SVGElementTagNameMap>(tag: Tag, attributes: Attributes) {
  const node = document.createElementNS(NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes))
    node.setAttribute(name, String(typeof value === "number" ? round(value) : value));
  return node;
}

export class SvgContext implements DrawingContext {
  readonly svg: SVGSVGElement;
  fillStyle: DrawingContext["fillStyle"] = "#000";
  strokeStyle: DrawingContext["strokeStyle"] = "#000";
  globalAlpha = 1;
  lineWidth = 1;
  lineJoin: CanvasLineJoin = "miter";
  font = "10px sans-serif";
  textAlign: CanvasTextAlign = "start";
  textBaseline: CanvasTextBaseline = "alphabetic";
  imageSmoothingEnabled = true;
  private parent: SVGElement;
  private path = "";
  private readonly savedStates: object[] = [];
  private readonly textMeasurer = document.createElement("canvas").getContext("2d") as CanvasRenderingContext2D;

  constructor(width: number, height: number) {
    this.parent = this.svg = createSvgElement("svg", { width, height, viewBox: `0 0 ${width} ${height}` });
  }

  save(): void {
    const { path: _, ...state } = this as object as { path: string };
    this.savedStates.push(state);
  }

  restore(): void {
    Object.assign(this, this.savedStates.pop());
  }

  beginPath(): void {
    this.path = "";
  }

  closePath(): void {
    this.path += "Z";
  }

  moveTo(x: number, y: number): void {
    this.path += `M${round(x)} ${round(y)}`;
  }

  lineTo(x: number, y: number): void {
    this.path += `${this.path ? "L" : "M"}${round(x)} ${round(y)}`;
  }

  rect(x: number, y: number, width: number, height: number): void {
    this.moveTo(x, y);
    this.path += `h${round(width)}v${round(height)}h${round(-width)}Z`;
  }

  arc(x: number, y: number, radius: number): void {
    const size = round(radius);
    this.moveTo(x - size, y);
    this.path += `a${size} ${size} 0 1 0 ${2 * size} 0a${size} ${size} 0 1 0 ${-2 * size} 0`;
  }

  clip(): void {
    const id = `clip-${this.svg.querySelectorAll("clipPath").length}`;
    this.append("clipPath", { id }).append(createSvgElement("path", { d: this.path }));
    this.parent = this.append("g", { "clip-path": `url(#${id})` });
  }

  fill(): void {
    if (this.path) this.append("path", { d: this.path, ...this.getPaint("fill") });
  }

  stroke(): void {
    const line = { fill: "none", "stroke-width": this.lineWidth, "stroke-linejoin": this.lineJoin };
    if (this.path) this.append("path", { d: this.path, ...line, ...this.getPaint("stroke") });
  }

  fillRect(x: number, y: number, width: number, height: number): void {
    const corner = { x: Math.min(x, x + width), y: Math.min(y, y + height) };
    const size = { width: Math.abs(width), height: Math.abs(height) };
    // Antialiasing would leave seams between adjacent rectangles.
    this.append("rect", { ...corner, ...size, ...this.getPaint("fill"), "shape-rendering": "crispEdges" });
  }

  fillText(text: string, x: number, y: number): void {
    const layout = { x, y, dy: `${BASELINE_OFFSETS[this.textBaseline]}em`, "text-anchor": ANCHORS[this.textAlign] };
    const node = this.append("text", { ...layout, ...this.getPaint("fill"), style: `font: ${this.font}` });
    // XML cannot contain control characters.
    node.textContent = text.replace(/\p{Cc}/gu, " ");
  }

  measureText(text: string): TextMetrics {
    this.textMeasurer.font = this.font;
    return this.textMeasurer.measureText(text);
  }

  drawImage(image: HTMLCanvasElement, x: number, y: number, width: number, height: number): void {
    const style = `image-rendering: ${this.imageSmoothingEnabled ? "auto" : "pixelated"}`;
    const appearance = { preserveAspectRatio: "none", opacity: this.globalAlpha, style };
    this.append("image", { x, y, width, height, ...appearance, href: image.toDataURL() });
  }

  private getPaint(kind: "fill" | "stroke"): Attributes {
    const color = String(kind === "fill" ? this.fillStyle : this.strokeStyle);
    // SVG 1.1 has no colours of the form #rrggbbaa.
    const [, opaque = color, alpha = "ff"] = /^(#[\da-f]{6})([\da-f]{2})$/i.exec(color) ?? [];
    return { [kind]: opaque, [`${kind}-opacity`]: (this.globalAlpha * Number.parseInt(alpha, 16)) / 255 };
  }

  private append(tag: keyof SVGElementTagNameMap, attributes: Attributes): SVGElement {
    return this.parent.appendChild(createSvgElement(tag, attributes));
  }
}
