// Shows the commands that a button or form would send, as the JSON that the API takes.

import { createElement } from "../dom";
import { InputError } from "../numbers";
import type { Command } from "../stream/command-queue";
import { stripIdSuffixes } from "./ids";

/** Returns one line for each command from `getCommands`, or the message of the `InputError` that it throws. */
export function formatPreview(getCommands: () => Command[]): string {
  try {
    // Only the indentation contains raw line breaks, since JSON escapes those in strings.
    const lines = getCommands().map((command) =>
      JSON.stringify(command, null, 1)
        .replace(/,\n\s*/g, ", ")
        .replace(/\n\s*/g, ""),
    );
    return stripIdSuffixes(lines.join("\n"));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return error.message;
  }
}

const hoverPreview = createElement("code", { class: "preview", role: "tooltip", "aria-label": "Command to send" });

/** Shows a preview beside the sidebar while `button` is under the pointer or has the keyboard focus. */
export function attachPreview(button: HTMLButtonElement, getCommands: () => Command[]): HTMLButtonElement {
  const showPreview = () => {
    hoverPreview.textContent = formatPreview(getCommands);
    button.closest(".sidebar")?.append(hoverPreview);
  };
  button.addEventListener("pointerenter", () => button.matches(":enabled") && showPreview());
  button.addEventListener("focus", () => button.matches(":focus-visible") && showPreview());
  for (const type of ["pointerleave", "click"]) button.addEventListener(type, () => hoverPreview.remove());
  // Pressing another button moves the focus while the preview of that button is shown.
  button.addEventListener("blur", ({ relatedTarget }) => {
    if (!(relatedTarget instanceof Element && relatedTarget.matches(":hover"))) hoverPreview.remove();
  });
  return button;
}
