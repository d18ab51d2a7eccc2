// The positions of the runs' regimes, commands and forks within the visible steps.

import { describeEvent } from "../commands/formatting";
import { clamp } from "../numbers";
import type { Event } from "../protocol";
import { findIndexAtOrBefore } from "../stream/history";
import type { LiveRun } from "../stream/run";
import { getRegimeColor } from "../theme";
import type { Range } from "./viewport";

const MAX_MIXED_REGIMES = 16;
const MIXED_REGIMES = { regime: "regimes differ", color: getRegimeColor(0), drift: null };

// These commands do not affect learning, so they get a small marker.
const MINOR_COMMANDS = new Set<Event["command"]["command"]>([
  "pause",
  "resume",
  "advance",
  "set_pace",
  "extend",
  "stop",
  "define_regime",
  "cycle_regimes",
  "save",
  "evaluate",
  "cancel",
]);

export interface Span extends Range {
  regime: string;
  /** Null for the base regime. */
  color: string | null;
  drift: Drift | null;
}

/** A drift's planned step range, even if it is partly out of view or was interrupted. */
export interface Drift extends Range {
  /** The regimes in effect at its start, newest first. There are several if it interrupted another drift. */
  from: { color: string | null; fraction: number }[];
  /** The fraction that was complete when another switch interrupted it. */
  interruptedAt?: number;
}

export interface Marker {
  step: number;
  summary: string;
  /** For a temporary setting: the step at which it ends. It may have started before the view. */
  endStep?: number;
  /** "pin" marks the step selected for a new fork. */
  kind: "switch" | "detection" | "intervention" | "minor" | "fork" | "pin";
  /** The index of its run, or null if all runs have it. */
  run: number | null;
}

export interface Timeline {
  spans: Span[];
  markers: Marker[];
  /** The detector's regimes, each coloured like the true regime in which it was created. */
  beliefs?: Span[];
}

export function buildTimeline(run: LiveRun, range: Range): Timeline {
  const timeline: Timeline = { spans: [], markers: [] };
  const { alignmentStep, log, state } = run;
  if (alignmentStep === null) return timeline;
  const addMarker = (step: number, kind: Marker["kind"], summary: string, endStep?: number) => {
    if (range.start <= (endStep ?? step) && step <= range.stop)
      timeline.markers.push({ step, summary, kind, endStep, run: null });
  };
  const colors = new Map(log.regimes.map(({ name }, index) => [name, index === 0 ? null : getRegimeColor(index)]));
  let current: Omit<Span, "stop"> = {
    start: -alignmentStep,
    regime: log.regimes[0]?.name ?? "",
    color: null,
    drift: null,
  };
  if (log.skipped) {
    current = { ...current, start: (run.switches[0] ?? run.step) - alignmentStep, regime: "" };
    timeline.spans = readRegimeSpans(run, { start: range.start, stop: Math.min(range.stop, current.start) });
  }
  const endSpan = (step: number) => {
    const [start, stop] = [Math.max(current.start, range.start), Math.min(step, range.stop)];
    if (start < stop)
      timeline.spans.push({ start, stop, regime: current.regime, color: current.color, drift: current.drift });
  };
  const beliefs: Span[] = [];
  let belief = {
    start: log.skipped ? Number.POSITIVE_INFINITY : -alignmentStep,
    regime: `#0 ${current.regime}`,
    color: current.color,
  };
  const endBelief = (step: number) => {
    const [start, stop] = [Math.max(belief.start, range.start), Math.min(step, range.stop)];
    if (start < stop) beliefs.push({ ...belief, start, stop, drift: null });
  };
  for (const event of log.events) {
    const [step, { command }] = [event.step - alignmentStep, event];
    if (step > range.stop) break;
    if (command.command === "detection") {
      addMarker(step, "detection", event.summary);
      endBelief(step);
      const color = colors.get(command.opened_in) ?? null;
      belief = { start: step, regime: `#${command.regime} ${command.opened_in}`, color };
      continue;
    }
    if (command.command !== "switch_regime") {
      const label = command.command === "inexact_continuation" ? "exactness ends" : describeEvent(event);
      const endStep = event.endStep === undefined ? undefined : Math.min(event.endStep, run.step) - alignmentStep;
      addMarker(step, event.isExpiry || MINOR_COMMANDS.has(command.command) ? "minor" : "intervention", label, endStep);
      continue;
    }
    addMarker(step, "switch", event.summary);
    if (event.step === 0)
      belief = { ...belief, regime: `#0 ${command.regime}`, color: colors.get(command.regime) ?? null };
    if (command.regime === current.regime && (current.drift === null || current.drift.stop <= step)) continue;
    endSpan(step);
    if (current.drift && step < current.drift.stop) current.drift.interruptedAt = getProgress(current.drift, step);
    const drift = command.over ? { start: step, stop: step + command.over, from: getMixture(current, step) } : null;
    current = { start: step, regime: command.regime, color: colors.get(command.regime) ?? null, drift };
  }
  endSpan(run.step - alignmentStep);
  if (state?.origin) addMarker(state.origin.step - alignmentStep, "fork", "fork");
  endBelief(run.step - alignmentStep);
  return { ...timeline, beliefs };
}

/** Returns the fraction of `drift` that is complete at `step`. */
export const getProgress = ({ start, stop }: Drift, step: number): number =>
  clamp((step - start) / (stop - start), 0, 1);

/** Returns the regimes that are mixed at `step` of a span, newest first. */
function getMixture({ color, drift }: Pick<Span, "color" | "drift">, step: number): Drift["from"] {
  const progress = drift ? getProgress(drift, step) : 1;
  const earlier = (drift?.from ?? []).map((part) => ({ ...part, fraction: part.fraction * (1 - progress) }));
  return [{ color, fraction: progress }, ...earlier].filter(({ fraction }) => fraction > 0).slice(0, MAX_MIXED_REGIMES);
}

/** The regimes in `range` according to the `regime` signal, for steps whose switches are not in the log. */
function readRegimeSpans({ history, log }: LiveRun, range: Range): Span[] {
  const { steps, width, low, high } = history.getSeries("regime");
  const spans: Span[] = [];
  for (const [bucket, step] of steps.entries()) {
    const [start, stop] = [Math.max(step, range.start), Math.min(step + width, range.stop)];
    if (start >= stop) continue;
    const [index, last] = [low[bucket] ?? 0, spans.at(-1)];
    const single = { regime: log.regimes[index]?.name ?? "", color: index ? getRegimeColor(index) : null, drift: null };
    const shading = index === high[bucket] ? single : { ...MIXED_REGIMES, regime: "several regimes" };
    if (last?.regime === shading.regime) last.stop = stop;
    else spans.push({ ...shading, start, stop });
  }
  return spans;
}

/** Merges `lanes` into one timeline, in which a marker common to all runs appears once. */
export function mergeTimelines(lanes: Timeline[]): Timeline {
  if (lanes.length === 1) return lanes[0] as Timeline;
  const shown = lanes.filter(({ spans }) => spans.length > 0);
  const markers = new Map<string, { marker: Marker; runs: Set<number> }>();
  lanes.forEach((lane, run) => {
    for (const marker of lane.markers) {
      const key = `${marker.step} ${marker.summary}`;
      if (!markers.has(key)) markers.set(key, { marker, runs: new Set() });
      markers.get(key)?.runs.add(run);
    }
  });
  const merged = [...markers.values()].flatMap(({ marker, runs }) =>
    runs.size >= shown.length || marker.kind === "fork" ? [marker] : [...runs].map((run) => ({ ...marker, run })),
  );
  return { spans: mergeSpans(shown), markers: merged.sort((a, b) => a.step - b.step) };
}

/** Returns spans with the regime where all runs that have those steps agree, and grey elsewhere. */
function mergeSpans(lanes: Timeline[]): Span[] {
  const edges = [...new Set(lanes.flatMap(({ spans }) => spans.flatMap(({ start, stop }) => [start, stop])))];
  const starts = lanes.map(({ spans }) => spans.map(({ start }) => start));
  const isSameRegime = (a: Span, b: Span) => a.regime === b.regime && a.drift?.stop === b.drift?.stop;
  const common: Span[] = [];
  for (const [i, start] of edges.sort((a, b) => a - b).entries()) {
    const candidates = lanes.flatMap(({ spans }, run) => spans[findIndexAtOrBefore(starts[run] ?? [], start)] ?? []);
    const [first, ...others] = candidates.filter(({ stop }) => stop > start);
    const [stop, last] = [edges[i + 1], common.at(-1)];
    if (first === undefined || stop === undefined) continue;
    const span = others.every((other) => isSameRegime(first, other))
      ? { ...first, start, stop }
      : { ...MIXED_REGIMES, start, stop };
    if (last?.stop === start && isSameRegime(last, span)) last.stop = stop;
    else common.push(span);
  }
  return common;
}
