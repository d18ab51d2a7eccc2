// Formatting and parsing of numbers.

const INTEGER = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 7 });
// There is no "m", which could mean a thousandth.
const SUFFIX_EXPONENTS: Record<string, number> = { k: 3, K: 3, M: 6 };
const NUMBER =
  /^(?<mantissa>[+-]?(?:(?:[1-9]\d{0,2}(?<separator>[,_ ])\d{3}(?:\k<separator>\d{3})*|\d+)(?:\.\d*)?|\.\d+))(?:[eE](?<exponent>[+-]?\d+))?(?<suffix>[kKM])?$/;
const POINT_AS_GROUP_SEPARATOR = /^\s*[-+−]?[1-9]\d{0,2}\.\d{3}\s*$/;

/** Invalid user input. The message names the field. */
export class InputError extends Error {}

export const formatCount = (count: number): string => normalizeSigns(INTEGER.format(count + 0));

export const formatCompact = (count: number): string => normalizeSigns(COMPACT.format(count + 0).replace("K", "k"));

export const formatSpeed = (speed: number): string => THREE_DIGITS.format(speed);

export const formatPercent = (fraction: number): string => `${THREE_DIGITS.format(100 * fraction)}%`;

export function formatValue(value: number): string {
  const magnitude = Math.abs(value);
  if (magnitude >= 1e7 || (magnitude < 1e-3 && magnitude > 0)) return normalizeSigns(value.toExponential(2));
  return normalizeSigns(magnitude >= 100 || Number.isInteger(value) ? INTEGER.format(value) : value.toPrecision(3));
}

export function formatTick(value: number): string {
  const magnitude = Math.abs(value);
  const rounded = Number(value.toPrecision(6));
  if (magnitude >= 1e12 || (magnitude < 1e-3 && magnitude > 0)) return normalizeSigns(rounded.toExponential());
  return normalizeSigns(
    magnitude >= 1e4 ? formatCompact(rounded) : rounded.toLocaleString("en-US", { maximumFractionDigits: 9 }),
  );
}

const normalizeSigns = (text: string): string => text.replaceAll("-", "−").replace("e+", "e");

/** Parses a number such as -0.5, 1e6, 50k, 1.5M, 1,000, 1_000 or 1 000. Throws an `InputError` that names `field`. */
export function parseNumber(field: string, text: string): number {
  const value = matchNumber(text);
  if (value !== null) return value;
  throw createNumberError(field, text, "a number");
}

/** Parses a whole number, which may be negative: a step before an alignment point, or an index from the end. */
export function parseInteger(field: string, text: string): number {
  const value = matchNumber(text);
  if (POINT_AS_GROUP_SEPARATOR.test(text))
    throw new InputError(`${field}: "${text}" is ambiguous. Separate thousands with a comma, or not at all`);
  if (value !== null && Number.isSafeInteger(value)) return value;
  throw createNumberError(field, text, "a whole number, such as 5000 or 1.5M");
}

export function parseCount(field: string, text: string): number {
  const count = parseInteger(field, text);
  if (count >= 0) return count;
  throw new InputError(`${field}: expected 0 or more, not "${text}"`);
}

export const parseStep = parseInteger;

/**
 * Splits `text` at the commas between numbers. A comma can also separate thousands, or be meant as a decimal mark if
 * `allowsFractions`. Such a text is one item if the split would not give `itemCount` items, and is otherwise ambiguous.
 */
export function splitNumberList(field: string, text: string, allowsFractions: boolean, itemCount?: number): string[] {
  if (/,\s/.test(text)) return text.split(/,\s+/);
  const items = text.split(",");
  const isOneNumber = matchNumber(text) !== null;
  if (items.length === 1 || !(isOneNumber || (allowsFractions && /^\s*[-+−]?\d+,\d+\s*$/.test(text)))) return items;
  if (itemCount !== undefined && items.length !== itemCount) return [text];
  const advice = isOneNumber ? "omit the commas" : "use a point as the decimal mark";
  throw new InputError(
    `${field}: "${text}" is ambiguous. For one number, ${advice}; for a list, add a space after each comma`,
  );
}

/** Returns the finite number that `text` denotes, or null if there is none. */
function matchNumber(text: string): number | null {
  const groups = NUMBER.exec(text.trim().replaceAll("−", "-").replace(/\s/g, " "))?.groups;
  if (groups === undefined) return null;
  const { mantissa = "", exponent = "0", suffix = "" } = groups;
  // Shifting the exponent is exact, unlike multiplying: 1.1 * 1000 is not 1100.
  const value = Number(`${mantissa.replace(/[,_ ]/g, "")}e${Number(exponent) + (SUFFIX_EXPONENTS[suffix] ?? 0)}`);
  const hasUnderflowed = value === 0 && /[1-9]/.test(mantissa);
  return Number.isFinite(value) && !hasUnderflowed ? value + 0 : null;
}

function createNumberError(field: string, text: string, expected: string): InputError {
  const advice = matchNumber(text.replace(",", ".")) === null ? "" : ". Use a point as the decimal mark";
  return new InputError(`${field}: expected ${expected}, not "${text}"${advice}`);
}

export const clamp = (value: number, low: number, high: number): number => Math.max(low, Math.min(high, value));
