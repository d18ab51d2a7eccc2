// Builds the curves to draw from a panel's declaration and a run's history.

import type { SignalInfo } from "../protocol";
import type { History, Track } from "../stream/history";
import type { LiveRun } from "../stream/run";
import { getRunLetter, getSeriesColor, type Theme } from "../theme";
import type { DimensionSelection } from "./dimensions";
import type { Panel } from "./panels";

// With more dimensions than this, the unselected ones are drawn only as a range.
const MAX_GREY_LINES = 32;
const MAX_TITLED_RUNS = 4;
// Forks are compared by their mean of these signals, since the latest value is mostly noise.
const OUTCOME_SIGNALS = ["episode_return", "reward", "prediction_error"];

export interface Curve {
  /** Identifies the curve within its panel, in the URL. */
  id: string;
  /** Empty for a curve that has no legend entry. */
  label: string;
  /** An index into the palette, or null for grey background curves. */
  color: number | null;
  track: Track;
  marks: "line" | "band" | "both";
  /** Whether missing values are expected, in which case the line is drawn across them. */
  sparse: boolean;
  /** If set, the legend shows the mean from this step on, in place of the latest value. */
  meanStart?: number;
}

export const getCurveColor = ({ color }: Curve, theme: Theme): string =>
  color === null ? theme.muted : getSeriesColor(color, theme.dark);

export function getSeriesCurves(panel: Panel, signals: SignalInfo[], history: History): Curve[] {
  return signals.map((signal, color) => ({
    id: signal.name,
    label: signal.label,
    color,
    track: history.getSeries(signal.name),
    marks: panel.isRate || panel.meanInView ? "line" : "both",
    sparse: signal.sparse,
  }));
}

/** Returns a function that gives one curve per run. A sampled signal is drawn as its mean and range over dimensions. */
export function createRunCurveSource(
  panel: Panel,
  { name, sparse }: SignalInfo,
  sampled: boolean,
  runs: LiveRun[],
): () => Curve[] {
  const findRunsWith = (signalName: string) =>
    [...runs.entries()].filter(([, { profile }]) =>
      profile?.signals.some((signal) => signal.name === signalName && !signal.unavailable_reason),
    );
  const [drawn, realised] = [findRunsWith(name), name === "prediction" ? findRunsWith("realised") : []];
  const agentsDiffer = new Set(runs.flatMap(({ profile }) => profile?.agent_title ?? [])).size > 1;
  // An unnamed run's title starts with its environment, but here the agent is what distinguishes it.
  const getTitle = ({ title, state, profile }: LiveRun) =>
    agentsDiffer && profile && !state?.name && !state?.origin ? profile.agent_title : title;
  const isAligned = ([, { alignmentStep }]: [number, LiveRun]) => alignmentStep !== null;
  return () => [
    ...drawn.filter(isAligned).map(([color, run]): Curve => {
      const { history } = run;
      const track = sampled ? history.getEnvelope(name) : history.getSeries(name);
      const label =
        `${getRunLetter(color)} ${panel.wide && runs.length <= MAX_TITLED_RUNS ? getTitle(run) : ""}`.trim();
      const origin = OUTCOME_SIGNALS.includes(name) ? run.state?.origin : null;
      const mean = origin ? { meanStart: origin.step - (run.alignmentStep ?? 0) } : {};
      return { id: getRunLetter(color), label, color, track, marks: panel.isRate ? "line" : "both", sparse, ...mean };
    }),
    ...realised.filter(isAligned).map(([index, { history }]): Curve => {
      const track = history.getSeries("realised");
      const label = `${getRunLetter(index)} realised`;
      return { id: label, label, color: null, track, marks: "line", sparse: false };
    }),
  ];
}

export function getLayerCurves({ name }: SignalInfo, history: History): Curve[] {
  return Array.from({ length: history.sizes[name] ?? 0 }, (_, layer) => ({
    id: `layer ${layer + 1}`,
    label: `layer ${layer + 1}`,
    color: layer,
    track: history.getDimension(name, layer),
    marks: "line",
    sparse: false,
  }));
}

export function getDimensionCurves({ name }: SignalInfo, dimensions: DimensionSelection, history: History): Curve[] {
  const { labels, selected } = dimensions;
  const createCurve = (dimension: number, color: number | null): Curve => ({
    id: labels[dimension] ?? "",
    label: color === null ? "" : (labels[dimension] ?? ""),
    color,
    track: history.getDimension(name, dimension),
    marks: "line",
    sparse: false,
  });
  const curves = [...selected].map(([dimension, color]) => createCurve(dimension, color));
  if (!dimensions.exceedsPalette) return curves;
  const track = history.getEnvelope(name);
  curves.push({
    id: "all",
    label: dimensions.sampled ? dimensions.countText : `all ${dimensions.countText}`,
    color: null,
    track,
    marks: "band",
    sparse: false,
  });
  const others = labels.length <= MAX_GREY_LINES ? [...labels.keys()].filter((index) => !selected.has(index)) : [];
  return curves.concat(others.map((dimension) => createCurve(dimension, null)));
}
