import { createElement } from "../dom";

/** A titled group of controls. */
export function createGroup(title: string, ...children: HTMLElement[]): HTMLElement {
  return createElement("section", { class: "group", "aria-label": title }, createElement("h3", {}, title), ...children);
}
