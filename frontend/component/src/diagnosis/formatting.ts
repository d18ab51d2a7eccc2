// A row of a diagnosis as text.

import { formatPreview } from "../commands/preview";
import { formatValue } from "../numbers";
import type { DiagnosisRow } from "../protocol";
import type { Command } from "../stream/command-queue";

/** Returns the commands of `row`, without the fields that are unset. */
export const getRowCommands = (row: DiagnosisRow): Command[] =>
  row.commands.map((command) => {
    const { delay, repeat, ...fields } = command;
    const entries = Object.entries(command.after === null ? fields : command);
    return Object.fromEntries(entries.filter(([, value]) => value !== null)) as unknown as Command;
  });

/** Returns the commands of `row` as JSON, one per line. */
export const formatRowCommands = (row: DiagnosisRow): string => formatPreview(() => getRowCommands(row));

export function formatEffect({ effect, ci_low, ci_high }: DiagnosisRow): string {
  const interval = ci_low === null || ci_high === null ? "" : ` (${formatValue(ci_low)} to ${formatValue(ci_high)})`;
  return `${effect > 0 ? "+" : ""}${formatValue(effect)}${interval}`;
}
