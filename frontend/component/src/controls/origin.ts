// The description of a fork's origin, with a link to its parent.

import { stripIdSuffixes } from "../commands/ids";
import { createElement } from "../dom";
import { formatCount } from "../numbers";
import type { Origin } from "../protocol";
import { getLivePageUrl } from "../urls";

export function describeOrigin({ parent, step, intervention }: Origin, parentName = parent): HTMLElement {
  const link = createElement("a", { href: getLivePageUrl(parent), title: "Open the parent" }, parentName);
  const summary = stripIdSuffixes(intervention.join("; ")) || "no intervention";
  return createElement("span", { class: "origin" }, "Fork of ", link, ` at step ${formatCount(step)}: ${summary}`);
}
