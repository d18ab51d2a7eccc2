// The signals and panels for one run, or for a comparison of runs.

import type { SignalInfo } from "../protocol";
import type { RunProfile } from "../stream/profile";
import { getRunLetter } from "../theme";
import { getPanels, type Panel } from "./panels";

export interface ChartSignal extends SignalInfo {
  /** In a comparison: each run's definition if they differ, and the reason for each run that lacks the signal. */
  variants?: string[];
}

export interface Catalog {
  signals: ChartSignal[];
  panels: Panel[];
  /** Returns a single-signal panel for `name`, with the axis settings of its default panel. */
  getPanel(name: string): Panel;
}

export function createRunCatalog(profile: RunProfile): Catalog {
  const panels = getPanels(profile);
  const getPanel = (name: string): Panel => {
    const defaultPanel = panels.find(({ signals }) => signals.includes(name));
    if (defaultPanel?.signals.length === 1 && !defaultPanel.heatLimit) return defaultPanel;
    const { guide, linearThreshold, isRate, meanInView, transient } = defaultPanel ?? {};
    return { signals: [name], guide, linearThreshold, isRate, meanInView, transient };
  };
  // A script logs a signal in order to see it, even one that has no panel by default.
  const isScript = profile.attachment?.agent_commands.length === 0;
  const otherPanels = profile.signals
    .filter(({ name, group }) => isScript && group !== "Position" && name !== "reward")
    .filter(({ name }) => !panels.some(({ signals }) => signals.includes(name)))
    .map(({ name }) => getPanel(name));
  return { signals: profile.signals, panels: [...panels, ...otherPanels], getPanel };
}

/** Colours identify runs here, so each panel has one signal. A profile is null until its run connects. */
export function createComparisonCatalog(profiles: (RunProfile | null)[]): Catalog {
  const runs = profiles.flatMap((profile, i) =>
    profile ? { profile, letter: getRunLetter(i), ...createRunCatalog(profile) } : [],
  );
  // Runs can have different columns. The first run to have a signal declares it.
  const declared = Map.groupBy(
    runs.flatMap(({ signals }) => signals),
    ({ name }) => name,
  );
  const getVersions = (name: string) =>
    runs.flatMap((run) => {
      const [first] = declared.get(name) ?? [];
      const own = run.signals.find((signal) => signal.name === name);
      return first ? { ...run, signal: own ?? { ...first, unavailable_reason: "This signal was not recorded" } } : [];
    });
  const getPanel = (name: string): Panel => {
    const versions = getVersions(name);
    const panels = versions.filter(({ signal }) => !signal.unavailable_reason).map((run) => run.getPanel(name));
    const getCommonValue = <Key extends keyof Panel>(key: Key) =>
      panels.every((panel) => panel[key] === panels[0]?.[key]) ? panels[0]?.[key] : undefined;
    const reasons = groupByText(versions.map(({ letter, signal }) => [letter, signal.unavailable_reason]));
    const remark = [getCommonValue("remark"), describeOmittedRuns(reasons)].join(" ").trim();
    return {
      ...panels[0],
      signals: [name],
      caption: getCommonValue("caption"),
      healthy: getCommonValue("healthy"),
      remark,
      wide: false,
      runs: versions.map(({ letter }) => letter),
    };
  };
  const outcomes = ["episode_return", "prediction"];
  if (runs.every(({ profile }) => profile.features.includes("prediction"))) outcomes.reverse();
  const names = [
    ...outcomes,
    ...new Set(runs.flatMap(({ profile }) => profile.extra_signals)),
    ...(runs.some(({ profile }) => profile.onSeries) ? ["prediction_error", "last_value_error"] : []),
    "td_error",
    "xi",
    ...(runs.every(({ profile }) => profile.optimizers.every(({ has_scale }) => has_scale))
      ? []
      : ["critic_update_l1"]),
    "epsilon",
    "td_error_scale",
    "critic_trace_l1",
    "critic_trace_old_share",
    "policy_kl",
    "entropy",
    "reward_staleness",
    "obs_rms",
  ];
  const lanes: Panel = { title: "Regimes and commands", signals: [], lanes: profiles.length };
  return {
    signals: [...declared].map(([name, [first]]) => mergeSignal(first as SignalInfo, getVersions(name))),
    panels: names.flatMap((name, i) => (i === 0 ? [{ ...getPanel(name), wide: true }, lanes] : getPanel(name))),
    getPanel,
  };
}

/** Merges the runs' `versions` of a signal, listing each definition if they differ. */
function mergeSignal(
  declared: SignalInfo,
  versions: { letter: string; signal: SignalInfo; profile: RunProfile }[],
): ChartSignal {
  const present = versions.filter(({ signal }) => !signal.unavailable_reason);
  const [first] = present;
  const reasons = groupByText(versions.map(({ letter, signal }) => [letter, signal.unavailable_reason]));
  if (!first)
    return {
      ...declared,
      unavailable_reason: (reasons.length === 1 && reasons[0]?.[1]) || "Unavailable in all compared runs",
    };
  const differs = (key: keyof SignalInfo) => present.some(({ signal }) => signal[key] !== first.signal[key]);
  const definitions = groupByText(
    present.map(({ letter, signal }) => [letter, `${signal.formula}. ${signal.description}`]),
  );
  const genericDescription = first.profile.generic_descriptions[declared.name] ?? first.signal.description;
  return {
    ...first.signal,
    // Only runs without traces relabel a signal.
    label: (present.find(({ profile }) => profile.uses_traces) ?? first).signal.label,
    formula: differs("formula") ? "differs by run: see ?" : first.signal.formula,
    description: differs("description") ? genericDescription : first.signal.description,
    variants: [...(definitions.length > 1 ? definitions : []), ...reasons].map(
      ([letters, text]) => `${letters}: ${text}`,
    ),
  };
}

function describeOmittedRuns(reasons: [string, string][]): string {
  const [first, second] = reasons;
  if (!first) return "";
  return `Not drawn for ${reasons.map(([letters]) => letters).join(", ")}${second ? ": see ?" : `. ${first[1]}.`}`;
}

/** Groups [letter, text] pairs by non-empty text, and returns [joined letters, text] pairs. */
function groupByText(texts: [string, string][]): [string, string][] {
  const groups = Map.groupBy(texts, ([, text]) => text);
  groups.delete("");
  return [...groups].map(([text, group]) => [group.map(([letter]) => letter).join(", "), text]);
}
