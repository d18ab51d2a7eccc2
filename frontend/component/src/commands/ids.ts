// The ids of commands sent from the page. An id includes a description, since the log names a cancelled command by it.

const MAX_DESCRIPTION_LENGTH = 60;
const RANDOM_SUFFIX = / #[0-9a-f]{16}/g;

export function createCommandId(description: string): string {
  // `randomUUID` is unavailable on pages served over plain HTTP.
  const random = Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0"));
  // The server rejects an id with unprintable characters.
  const characters = [...description.replace(/[\p{C}\p{Z}]+/gu, " ").trim()];
  const text = characters.slice(0, MAX_DESCRIPTION_LENGTH).join("");
  const ellipsis = characters.length > MAX_DESCRIPTION_LENGTH ? "…" : "";
  return `${text.replace(/^[A-Z]/, (letter) => letter.toLowerCase())}${ellipsis} #${random.join("")}`;
}

/** Returns `text` with each id from `createCommandId` reduced to its description. */
export const stripIdSuffixes = (text: string): string => text.replace(RANDOM_SUFFIX, "");
