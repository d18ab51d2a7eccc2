// Keeps the keyboard focus in place when the focused control is replaced, hidden or disabled.

const isUsable = (element: HTMLElement): boolean =>
  !element.matches(":disabled") && element.checkVisibility({ visibilityProperty: true });

const getLabel = (element: Element): string | null => element.getAttribute("aria-label") ?? element.textContent;

export class FocusKeeper {
  /** The element that last had the focus, and then its ancestors. */
  private path: HTMLElement[] = [];

  constructor(private readonly host: ShadowRoot) {}

  /** Must be called for each "focusin" event. */
  recordFocus(event: FocusEvent): void {
    this.path = event.composedPath().filter((target) => target instanceof HTMLElement);
  }

  /** Must be called after the controls have been updated. */
  restoreFocus(): void {
    const [previous] = this.path;
    if (previous === undefined) return;
    const hasFocus = this.host.activeElement === previous;
    if (isUsable(previous)) {
      if (!hasFocus) this.path = [];
      return;
    }
    const container = this.path.find(isUsable);
    this.path = [];
    if (container === undefined || !(hasFocus || document.activeElement === document.body)) return;
    const matches = [...container.querySelectorAll<HTMLElement>(previous.tagName)].filter(
      (element) => getLabel(element) === getLabel(previous) && isUsable(element),
    );
    // Any other control could send an unintended command at the next Enter. From the container, Tab continues nearby.
    const target = (matches.length === 1 && matches[0]) || container;
    if (target.tabIndex < 0) target.tabIndex = -1;
    target.focus({ preventScroll: true });
  }
}
