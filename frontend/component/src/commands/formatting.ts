// Short descriptions of commands and their results.

import { formatCount, formatTick, formatValue } from "../numbers";
import type { Evaluation, Event, Forms } from "../protocol";
import type { Command } from "../stream/command-queue";
import { stripIdSuffixes } from "./ids";

/** The labels of the values of `after` that are not command ids. */
export const TRIGGERS = new Map([
  ["switch_regime", "switch"],
  ["detection", "detection"],
]);

const MAX_SUMMARY_LENGTH = 300;
const COMMON_FIELDS = ["command", "id", "at", "after", "when", "delay", "repeat"];
// These are clear without their names.
const SUBJECT_FIELDS = ["parts", "regime", "regimes", "name", "target"];

/** Truncates `summary`, which for a regime can list one number per pixel of an image. */
export const truncateSummary = (summary: string): string =>
  summary.length > MAX_SUMMARY_LENGTH ? `${summary.slice(0, MAX_SUMMARY_LENGTH)}…` : summary;

export const formatCommandName = (name: string): string => name.replaceAll("_", " ");

export function formatSetting(value: unknown): string {
  if (Array.isArray(value)) return value.map(formatSetting).join(", ");
  return typeof value === "number" ? formatTick(value) : String(value);
}

export function describeEvaluation({ mean, returns, note }: Evaluation): string {
  const episodes = `${formatCount(returns.length)} episode${returns.length === 1 ? "" : "s"}`;
  const result = mean === null ? "no episode ended" : `mean return ${formatValue(mean)} over ${episodes}`;
  return note ? `${result} (${note})` : result;
}

export const describeEvent = ({ summary, evaluation }: Event): string =>
  evaluation ? `${summary}: ${describeEvaluation(evaluation)}` : stripIdSuffixes(summary);

/** Describes a pending command, which has no server summary yet, by its non-default fields. */
export function describeCommand(command: Command, { interventions, controls }: Forms): string {
  if (command.command === "define_regime") return `define regime ${command.regime}`;
  const form = [...interventions, ...controls].find(({ name }) => name === command.command);
  const words = Object.entries(command).flatMap(([name, value]) => {
    const field = form?.fields.find((other) => other.name === name);
    if (COMMON_FIELDS.includes(name) || value == null || String(value) === String(field?.default)) return [];
    const text = Number.isSafeInteger(value) ? formatCount(value) : formatSetting(value);
    return field && SUBJECT_FIELDS.includes(name) ? text : `${name} = ${text}`;
  });
  return stripIdSuffixes(`${formatCommandName(command.command)} ${words.join(", ")}`.trim());
}

/** Describes the trigger of a command, or returns "" if it has none. */
export function describeTrigger({ after, when, delay, repeat }: Command): string {
  const delayText = delay ? `${formatCount(delay)} step${delay === 1 ? "" : "s"}` : "";
  if (when) return `${repeat ? "whenever" : "when"} ${when}${delayText && `, ${delayText} later`}`;
  const trigger = TRIGGERS.get(after ?? "");
  return trigger ? `${delayText ? `${delayText} after` : "at"} ${repeat ? "every" : "the next"} ${trigger}` : "";
}

/** Returns the id and description of each of `commands` that has an id. */
export function describeById(commands: Command[], forms: Forms): [string, string][] {
  return commands.flatMap((command) => {
    const timing = describeTrigger(command) || `at step ${formatCount(command.at ?? 0)}`;
    return command.id ? [[command.id, `${describeCommand(command, forms)} ${timing}`]] : [];
  });
}
