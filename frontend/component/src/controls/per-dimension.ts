// Per-dimension values as text: one number, a comma-separated list, or named dimensions, as in "0; ball = 2".

import { InputError, parseNumber, splitNumberList } from "../numbers";

const MAX_LIST_LENGTH = 8;

/** Returns `label` without its index: "ball" for "ball[3,4]". */
const getStem = (label: string): string => label.replace(/\[.*\]$/, "");

/** Unnamed dimensions get the unnamed number in `text` if there is one, or else `defaultValue`. */
export function parsePerDimension(
  field: string,
  text: string,
  labels: string[],
  defaultValue: number,
): number | number[] {
  const parse = (number: string) => parseNumber(field, number);
  if (!text.includes("=")) {
    const items = splitNumberList(field, text, true, labels.length);
    return items.length > 1 ? items.map(parse) : parse(text);
  }
  const entries = text.split(";").filter((entry) => entry.trim() !== "");
  const [rest, second] = entries.filter((entry) => !entry.includes("="));
  if (second !== undefined) throw new InputError(`${field}: "${second.trim()}" needs the name of its dimension`);
  const values = labels.map(() => defaultValue).fill(rest === undefined ? defaultValue : parse(rest));
  const [byLabel, byStem] = [(label: string) => label, getStem].map((key) =>
    Map.groupBy(labels.keys(), (i) => key(labels[i] as string)),
  );
  for (const entry of entries.filter((item) => item !== rest)) {
    const separator = entry.lastIndexOf("=");
    const name = entry.slice(0, separator).trim();
    const dimensions = byLabel?.get(name) ?? byStem?.get(name);
    if (!dimensions)
      throw new InputError(
        `${field}: no dimension is named "${name}". The names range from ${labels[0]} to ${labels.at(-1)}`,
      );
    const value = parse(entry.slice(separator + 1));
    for (const i of dimensions) values[i] = value;
  }
  return values;
}

/** Formats a long list as its most common value plus exceptions, if at most half of the values are exceptions. */
export function formatPerDimension(value: number | number[], labels: string[]): string {
  if (!Array.isArray(value)) return String(value);
  const nameable =
    new Set(labels).size === value.length && labels.every((label) => /^[^;\s]([^;]*[^;\s])?$/.test(label));
  const [mostCommon = []] = [...Map.groupBy(value, (item) => item).values()].sort((a, b) => b.length - a.length);
  if (value.length <= MAX_LIST_LENGTH || !nameable || 2 * mostCommon.length < value.length) return value.join(", ");
  const exceptions = [...Map.groupBy(labels.keys(), (i) => getStem(labels[i] as string))].flatMap(([stem, group]) => {
    const differing = group.filter((i) => value[i] !== mostCommon[0]);
    const isUniform =
      differing.length === group.length && differing.every((i) => value[i] === value[differing[0] as number]);
    // A stem that is also a label names only that dimension.
    if (isUniform && group.every((i) => labels[i] !== stem)) return `${stem} = ${value[differing[0] as number]}`;
    return differing.map((i) => `${labels[i]} = ${value[i]}`);
  });
  return [mostCommon[0], ...exceptions].join("; ");
}
