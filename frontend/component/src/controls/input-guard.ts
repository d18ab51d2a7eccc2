// Makes a double click or a held key activate a control once.

const CONTROLS = "button, a, summary";
// Zooming and panning are meant to be repeated quickly.
const REPEATABLE = ".toolbar .symbol";

/** Listens in the capture phase, so that it covers every control under `root`. */
export function ignoreRepeatedActivation(root: HTMLElement): void {
  const discardEvent = (event: Event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  const isControl = ({ target }: Event) =>
    target instanceof Element && target.closest(CONTROLS) !== null && target.closest(REPEATABLE) === null;
  // The first click may close a dialog or remove its button, so the second can reach any element.
  let startedOnControl = false;
  const handleMouseEvent = (event: MouseEvent) => {
    if (event.detail <= 1) startedOnControl = isControl(event);
    else if (startedOnControl) discardEvent(event);
  };
  for (const type of ["mousedown", "click", "dblclick"] as const) root.addEventListener(type, handleMouseEvent, true);
  root.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && discardEvent(event), true);
}
