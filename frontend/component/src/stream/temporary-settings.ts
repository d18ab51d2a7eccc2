// Pairs each temporary `set` with its expiry, which the log records as an ordinary `set` of the previous values.

import type { Event } from "../protocol";

const NON_SETTING_FIELDS = new Set(["command", "at", "id", "after", "delay", "repeat", "when", "steps"]);

export interface LoggedEvent extends Event {
  /** For a temporary `set`: the step at which it expires, or at which permanent ones had replaced all its values. */
  endStep?: number;
  isExpiry?: boolean;
}

/** Returns `events` with the ends of temporary settings marked. Marked events can be passed again. */
export function markTemporarySettings(events: LoggedEvent[]): LoggedEvent[] {
  let active: { event: LoggedEvent; names: Set<string> }[] = [];
  return events.map((event) => {
    const { command, step, summary } = event;
    if (command.command !== "set") return event;
    const names = new Set(
      Object.entries(command).flatMap(([name, value]) => (value === null || NON_SETTING_FIELDS.has(name) ? [] : name)),
    );
    // An expiry is logged before the commands of its step.
    const isExpiry = !command.id && !command.steps && active.some((setting) => setting.event.endStep === step);
    active = active.filter((setting) => (setting.event.endStep ?? step) > step);
    if (isExpiry) return { ...event, isExpiry, summary: summary.replace(/^set /, "expired, back to ") };
    if (command.steps) {
      const marked = { ...event, endStep: step + command.steps };
      active.push({ event: marked, names });
      return marked;
    }
    for (const setting of active) {
      for (const name of names) setting.names.delete(name);
      if (setting.names.size === 0) setting.event.endStep = step;
    }
    active = active.filter((setting) => setting.names.size > 0);
    return event;
  });
}
