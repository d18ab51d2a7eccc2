// Panel declarations. Labels, formulas, descriptions and axis types come from the signals.

import { formatCompact, formatCount, formatTick } from "../numbers";
import type { RunProfile } from "../stream/profile";

export interface Panel {
  title?: string;
  /** Series, or one signal that is sampled per dimension. */
  signals: string[];
  /** The caption. Defaults to the first signal's description. */
  caption?: string;
  healthy?: string;
  /** A note appended to the caption, such as why an expected curve is absent. */
  remark?: string;
  /** Whether the panel spans a whole row and labels the regimes and commands. */
  wide?: boolean;
  /** A labelled horizontal line that is always in view. */
  guide?: { value: number; label: string };
  /** For heavy-tailed signals: the axis is linear up to about this magnitude, and logarithmic beyond. */
  linearThreshold?: number;
  /** Whether the signals are 0 or 1, so that only their mean is drawn, as a percentage. */
  isRate?: boolean;
  /** Whether only the means are drawn, with the legend showing the mean over the view. */
  meanInView?: boolean;
  /** Draws a sampled signal as a heat map whose colours saturate at ± this value. */
  heatLimit?: number;
  /** Whether the signal decays within tens of steps of a switch, so that the panel offers to zoom there. */
  transient?: boolean;
  /** For a panel without signals: the number of regime lanes. */
  lanes?: number;
  /** The letters of the compared runs that it was made for. */
  runs?: string[];
}

/** Greek letters and identifiers such as td_ratio keep their case, which is part of their meaning. */
export const capitalize = (text: string): string => text.replace(/^[a-z](?!\S*_)/, (letter) => letter.toUpperCase());

/** Such an agent may update its traces and its exploration by rules of its own. */
const hasPluginAgent = ({ catalog }: RunProfile): boolean =>
  Object.values(catalog.agents).some(({ module }) => module !== null);

/** Returns the panels in page order. The grid omits those whose signals are unavailable. */
export const getPanels = (profile: RunProfile): Panel[] =>
  [
    getOutcomePanels,
    getExtraPanels,
    getMemoryPanels,
    getLearningPanels,
    getTracePanels,
    getNormalizerPanels,
    getPlasticityPanels,
  ].flatMap((getGroup) => getGroup(profile));

function getOutcomePanels({ agent_title, features, onSeries }: RunProfile): Panel[] {
  const predicts = features.includes("prediction");
  return [
    {
      title: "Prediction",
      signals: ["prediction", "realised"],
      caption: onSeries
        ? "The discounted average of the target's future values: predicted at each row, and realised."
        : "The discounted average of future rewards, under random actions.",
      healthy: onSeries
        ? "the two stay close. The realised line uses future values, so it changes first."
        : "its mean converges within each regime.",
      remark: onSeries ? undefined : "Only a time series has a realised line.",
      wide: true,
    },
    {
      title: "Prediction error",
      signals: ["prediction_error", "last_value_error"],
      caption: `The absolute error against the realised value: of ${agent_title}, and of predicting the last value.`,
      healthy: `${agent_title}'s mean falls below the baseline's. Otherwise it has learned nothing useful.`,
      meanInView: true,
      wide: true,
    },
    {
      title: "Episode return",
      signals: ["episode_return"],
      healthy: predicts
        ? `constant within a regime, since ${agent_title} acts at random and learns only to predict.`
        : "rises and plateaus; after a regime switch it may collapse, and should then recover.",
      wide: !predicts,
    },
  ];
}

/** The signals of one declaration, such as an optimizer's for the actor and for the critic, share a panel. */
function getExtraPanels({ signals, extra_signals }: RunProfile): Panel[] {
  const extras = signals.filter(({ name }) => extra_signals.includes(name));
  const groups = Map.groupBy(extras, ({ group, description, axis }) => JSON.stringify([group, description, axis]));
  return [...groups.values()].map((members) => ({
    title: members.length > 1 ? capitalize(members[0]?.group ?? "") : undefined,
    signals: members.map(({ name }) => name),
  }));
}

function getMemoryPanels({ memory, detectsChanges, catalog }: RunProfile): Panel[] {
  if (memory === "none" && !detectsChanges) return [];
  const remarks = {
    none: "The agent does not act on it.",
    oracle: "The oracle is given the true regime.",
    detected: "",
  };
  const plugin = Object.values(catalog.detectors).find(({ module }) => module !== null);
  // The scale of a plugin's signal is not known, so its panel has only its own help text.
  const adaptPanel = (panel: Panel): Panel => {
    const own = plugin?.signals.find(({ name }) => panel.signals.includes(name));
    return own ? { title: panel.title, signals: panel.signals, caption: own.description } : panel;
  };
  return [
    {
      title: "Believed regime",
      signals: [],
      lanes: 2,
      caption: `The true regime and the agent's believed regime. ${detectsChanges ? "A ◆ marks a detection." : ""}`,
      remark: remarks[memory],
      healthy: memory === "oracle" ? undefined : "the colours agree, and a recurring regime gets its previous number.",
    },
    {
      title: "Surprise",
      signals: ["surprise"],
      caption: "The prediction error of the believed regime's transition model.",
      healthy: "a mean of 0.5 or less, with a jump at each change.",
    },
    {
      title: "Evidence of a change",
      signals: ["change_evidence"],
      healthy: "near 0, except for a fast rise after each change.",
      guide: { value: 1, label: "detection" },
    },
  ].map(adaptPanel);
}

function getLearningPanels(profile: RunProfile): Panel[] {
  const { optimizer, optimizers, hyperparameters, onSeries } = profile;
  const scaling = optimizers.findLast(({ has_scale }) => has_scale) ?? optimizer;
  const updatePanel: Panel = {
    title: "Update size",
    signals: ["actor_update_l1", "critic_update_l1"],
    caption: "The L1 norm of each weight update.",
    healthy: "stable or falling, with bursts where errors are large.",
  };
  return [
    {
      title: "TD error",
      signals: ["td_error"],
      healthy: `a mean near zero, with spikes where ${onSeries ? "the series jumps" : "episodes end or the regime changes"}.`,
    },
    {
      title: "Effective step size",
      signals: ["xi", "xi_estimate", "xi_bound"],
      caption: "The fraction of the error that one update of the critic removes.",
      healthy: optimizer.expected_xi,
      guide: { value: 1, label: "overshoot" },
      linearThreshold: 0.1,
    },
    {
      title: `${capitalize(scaling.title)} scale`,
      signals: ["actor_scale", "critic_scale"],
      caption: scaling.backtracks
        ? "The factor by which each step is scaled down: the critic's by backtracking, an actor's by a bound on ξ."
        : `The factor by which ${scaling.title} scales each step.`,
      healthy:
        optimizer.has_scale && optimizer.module === null
          ? "far below 1, dipping when errors or traces are large. At 1, steps are unscaled."
          : undefined,
      remark: optimizer.has_scale
        ? undefined
        : `There is none under ${optimizer.title}, the current optimizer: see Update size.`,
    },
    ...(optimizers.every(({ has_scale }) => has_scale) ? [] : [updatePanel]),
    {
      title: "Exploration",
      signals: ["epsilon"],
      healthy: hasPluginAgent(profile)
        ? undefined
        : `falls linearly from 1, and stays at ${formatTick(hyperparameters.epsilon)} from step ${formatCount(hyperparameters.exploration_steps ?? 0)}. A switch does not raise it.`,
    },
    {
      title: "Error scale",
      signals: ["td_error_scale"],
      healthy: "changes slowly after the first episodes, and lags when the rewards change.",
    },
  ];
}

function getTracePanels(profile: RunProfile): Panel[] {
  const { features, uses_traces, optimizers, onSeries } = profile;
  const cutsTrace = features.includes("trace_cut");
  const clearedBy = cutsTrace ? "the end of an episode or a non-greedy action" : "the end of an episode";
  const expectedMemory = features.includes("actor_trace")
    ? "the critic's follows (γλ)ᵏ and the actor's may lag it; the end of an episode clears both."
    : `follows (γλ)ᵏ${onSeries ? "" : `, until ${clearedBy} clears it`}.`;
  const hasBound = optimizers.some(({ has_xi_bound }) => has_xi_bound);
  return [
    {
      title: uses_traces ? "Trace norms" : "Gradient norms",
      signals: ["actor_trace_l1", "critic_trace_l1"],
      caption: uses_traces
        ? `The L1 norm of each eligibility trace${cutsTrace ? ", which is cut at any non-greedy action" : ""}.`
        : "With λ = 0 there are no traces, so this is the norm of the latest gradient.",
      healthy: uses_traces
        ? "stable. It recovers from a reset within about 2/(1 − γλ) steps, so zoom in to see one."
        : "stable. Unbounded growth precedes divergence.",
    },
    {
      title: "Trace memory",
      signals: ["actor_trace_old_share", "critic_trace_old_share", "trace_decay"],
      caption: "The fraction of each trace that dates from before the last switch.",
      healthy: hasPluginAgent(profile) ? undefined : expectedMemory,
      transient: true,
    },
    {
      title: "Overshoot rate",
      signals: ["overshoot", "over_bound"],
      caption: `How often the measured ξ exceeds 1${hasBound ? ", and the optimizer's bound" : ""}.`,
      healthy: hasBound
        ? "overshoots are rare, apart from short bursts. The bound is a heuristic, and is exceeded more often."
        : "a small fraction of the steps. If it keeps growing, the steps are too large.",
      isRate: true,
    },
  ];
}

function getNormalizerPanels({ config }: RunProfile): Panel[] {
  const observations: Panel[] = [
    {
      title: "Mean staleness",
      signals: ["obs_mean_staleness"],
      healthy: "faint and changing. A row that keeps a strong colour is an input that the agent sees off centre.",
      heatLimit: 2,
    },
    {
      title: "Deviation staleness",
      signals: ["obs_std_staleness"],
      healthy: "faint, or blue if recent states vary less. Orange inputs are scaled too large.",
      heatLimit: 2,
    },
    {
      title: "Observation mean",
      signals: ["obs_mean"],
      healthy: "flattens as the counts grow. A slow drift after a switch means that it is stale.",
      linearThreshold: 1,
    },
    {
      title: "Observation deviation",
      signals: ["obs_std"],
      healthy: "flat in each dimension. One near zero hardly varies, so any change in it is magnified.",
    },
  ];
  const rewards: Panel[] = [
    {
      title: "Reward staleness",
      signals: ["reward_staleness"],
      healthy: "within about ±0.5. Far above that, the scaled rewards are too large.",
      guide: { value: 0, label: "up to date" },
    },
    { title: "Reward scale", signals: ["reward_std"], healthy: "converges early, and lags when the rewards change." },
  ];
  // Statistics that are not applied cannot affect learning.
  const annotatePanels = (panels: Panel[], applied: boolean, remark: string) =>
    applied ? panels : panels.map((panel) => ({ ...panel, healthy: undefined, remark }));
  return annotatePanels(observations, config.normalize_observations, "The agent sees raw observations.").toSpliced(
    2,
    0,
    ...annotatePanels(rewards, config.scale_rewards, "The agent learns from raw rewards."),
  );
}

function getPlasticityPanels({ probeInterval }: RunProfile): Panel[] {
  const remark = `Dots are probes, ${formatCompact(probeInterval)} steps apart.`;
  return [
    {
      title: "Policy change",
      signals: ["policy_kl"],
      caption: "How far one update moved the policy at the current state, in nats.",
      healthy: "a mean far below 1, falling as the policy converges. Near 1, single updates replace the policy.",
    },
    {
      title: "Weight norms",
      signals: ["actor_weight_l2", "critic_weight_l2"],
      caption: "The L2 norm of each network's weights.",
      healthy: "stable or slowly rising. A jump follows a burst of large errors, such as a rise in the rewards.",
    },
    ...["Actor", "Critic"].map((network) => ({
      title: `${network} rank`,
      signals: [`${network.toLowerCase()}_rank`],
      caption: "The effective rank of each layer's features over recent states.",
      remark,
      healthy: "steady, and well above 1. Near 1, the layer cannot distinguish states.",
    })),
    ...["Actor", "Critic"].map((network) => ({
      title: `${network} stuck units`,
      signals: [`${network.toLowerCase()}_stuck_share`],
      caption: "The fraction of units that kept one sign over recent states.",
      remark,
      healthy: "it varies. A layer that stays near 1 has become linear.",
    })),
  ];
}
