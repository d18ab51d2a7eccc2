// DOM construction. Strings always become text nodes, so user input is never parsed as markup.

type Child = Node | string | null;
type Attributes = Record<string, string | null | undefined>;

export function createElement<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value != null) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null));
  return node;
}

export function createButton(
  label: Child | Child[],
  onClick: () => void,
  attributes: Attributes = {},
): HTMLButtonElement {
  const node = createElement("button", { type: "button", ...attributes }, ...[label].flat());
  node.addEventListener("click", onClick);
  return node;
}

/** Creates a button that shows `symbol`, with `label` as its tooltip and accessible name. */
export function createSymbolButton(symbol: string, label: string, onClick: () => void): HTMLButtonElement {
  return createButton(symbol, onClick, { class: "symbol", title: label, "aria-label": label });
}

export function createTextInput(label: string, attributes: Attributes = {}): HTMLInputElement {
  return createElement("input", { type: "text", "aria-label": label, autocomplete: "off", ...attributes });
}

/** Creates a fieldset that disables `controls` together and does not affect the layout. */
export function createFieldset(...controls: HTMLElement[]): HTMLFieldSetElement {
  return createElement("fieldset", { class: "control-group", role: "none" }, ...controls);
}

export function createSwatch(color: string): HTMLElement {
  const node = createElement("i", { class: "swatch" });
  node.style.color = color;
  return node;
}

/** Writes `text` only if it differs, which avoids a layout and preserves the user's selection. */
export function setText(node: Node, text: string): void {
  if (node.textContent !== text) node.textContent = text;
}

export function setPressed(node: Element, pressed: boolean): void {
  if (node.getAttribute("aria-pressed") !== String(pressed)) node.setAttribute("aria-pressed", String(pressed));
}
