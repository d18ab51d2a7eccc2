// Generated from streamx_core/protocol/ by `npm run protocol`. Do not edit.

export type Protocol = Incoming | Outgoing;
export type JsonValue = unknown;

export interface Incoming {
  message: HelloMessage | StateMessage | EventsMessage | ReplyMessage | ErrorMessage;
  header: FrameHeader;
  mount: Mount;
  what_if: WhatIf;
  comparison: RunComparison;
  inspection: Inspection;
  diagnosis: Diagnosis;
  diagnosis_summary: DiagnosisSummary;
  experiment: ExperimentState;
  histogram: Histogram;
}
/**
 * The first message. It is sent again when an attached run adds signals or controls.
 */
export interface HelloMessage {
  /**
   * @default "hello"
   */
  type: "hello";
  run: RunDetail;
  /**
   * The series in each frame, in order: the signals, then `overshoot` (ξ > 1) and `over_bound` (ξ > its bound).
   */
  series: SignalInfo[];
  samples: SignalInfo[];
}
/**
 * `GET /api/runs/{id}`, and the reply to `POST /api/runs`.
 */
export interface RunDetail {
  id: string;
  name: string | null;
  /**
   * The name, or else a description of the scenario or fork. No two runs on a server have the same title.
   */
  title: string;
  env: string;
  agent: string;
  seed: number;
  /**
   * Unix time.
   */
  created: number;
  status: "running" | "paused" | "finished" | "failed";
  /**
   * Whether a user's script writes it. Such a run has no budget, and cannot be replayed.
   *
   * @default false
   */
  attached: boolean;
  /**
   * Whether a "finished" run was ended by the command "stop", before it had used its budget.
   *
   * @default false
   */
  stopped: boolean;
  /**
   * The number of steps run so far.
   */
  step: number;
  /**
   * The step budget.
   */
  steps: number;
  regime: string;
  pace: number | null;
  /**
   * The recent speed in steps per second.
   */
  speed: number;
  /**
   * The run is waiting for the one-time compilation of its network's shape.
   */
  compiling: boolean;
  /**
   * Why the run failed, or why an attached run is taken to have ended.
   */
  error: string | null;
  /**
   * Why the run paused automatically.
   *
   * @default null
   */
  paused_for: string | null;
  /**
   * The step at which it was first continued inexactly. The steps before it are the original's.
   *
   * @default null
   */
  exact_until: number | null;
  /**
   * The size of the run directory. Set only in the list of runs.
   *
   * @default null
   */
  disk_bytes: number | null;
  /**
   * @default null
   */
  origin: Origin | null;
  /**
   * The title of a fork's parent, unless that has been deleted.
   *
   * @default null
   */
  parent_title: string | null;
  spec: RunSpec;
  environment: EnvInfo;
  /**
   * Indexed by the `regime` signal.
   */
  regimes: RegimeInfo[];
}
/**
 * A fork's parent, step and intervention.
 */
export interface Origin {
  /**
   * The parent's id. It may have been deleted since.
   */
  parent: string;
  /**
   * The fork shares the parent's steps before this one.
   */
  step: number;
  /**
   * The summaries of the commands that the fork was started with.
   */
  intervention: string[];
}
/**
 * A scenario: an environment, an agent, regimes and a schedule of commands.
 */
export interface RunSpec {
  /**
   * γ, the discount factor.
   *
   * @default 0.99
   */
  gamma: number;
  /**
   * λ. Traces decay by γλ per step.
   *
   * @default null
   */
  lam: number | null;
  /**
   * The rule that turns δ and the trace into an update. Under backtracking, the actor still uses ObGD.
   *
   * @default null
   */
  optimizer: string | null;
  /**
   * The weight of the entropy term: τ in Stream AC, and η in Stream RAC and AVG.
   *
   * @default null
   */
  entropy_weight: number | null;
  /**
   * ε, the probability of a random action in Stream Q and SARSA after `exploration_steps`.
   *
   * @default 0.01
   */
  epsilon: number;
  /**
   * The steps over which ε decays from 1. By default 5% of `steps`, or 20% on MinAtar and in recipe 2026.
   *
   * @default null
   */
  exploration_steps: number | null;
  /**
   * The half-life of the observation statistics in steps, or "cumulative" to weight all steps equally.
   *
   * @default "cumulative"
   */
  obs_half_life: number | "cumulative";
  /**
   * The half-life of the reward statistics in steps, or "cumulative" to weight all steps equally.
   *
   * @default "cumulative"
   */
  reward_half_life: number | "cumulative";
  /**
   * α, the step size. Each optimizer has its own.
   *
   * @default null
   */
  actor_alpha: number | null;
  /**
   * κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.
   *
   * @default null
   */
  actor_kappa: number | null;
  /**
   * α, the step size. Each optimizer has its own.
   *
   * @default null
   */
  critic_alpha: number | null;
  /**
   * κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.
   *
   * @default null
   */
  critic_kappa: number | null;
  /**
   * The largest |ξ| that backtracking accepts.
   *
   * @default null
   */
  xi_max: number | null;
  /**
   * Adam's β₁.
   *
   * @default null
   */
  momentum: number | null;
  /**
   * Adam's ε.
   *
   * @default null
   */
  adam_epsilon: number | null;
  /**
   * η, the intended change of the output per unit of error.
   *
   * @default null
   */
  actor_eta: number | null;
  /**
   * η, the intended change of the output per unit of error.
   *
   * @default null
   */
  critic_eta: number | null;
  /**
   * ε, which adaptive Q(λ) adds to each divisor.
   *
   * @default null
   */
  actor_epsilon: number | null;
  /**
   * ε, which adaptive Q(λ) adds to each divisor.
   *
   * @default null
   */
  critic_epsilon: number | null;
  /**
   * QRC's step size for H, as a multiple of that for Q.
   *
   * @default null
   */
  auxiliary_rate: number | null;
  /**
   * The weight of QRC's regularization of H.
   *
   * @default null
   */
  auxiliary_decay: number | null;
  /**
   * Widths of the hidden layers. In a convolutional network, these follow the convolutions.
   *
   * @default null
   */
  hidden: number[] | null;
  /**
   * The actor's network: the compiled "mlp", or the torch module "minatar", "atari" or one from a plugin.
   *
   * @default null
   */
  actor_network: string | null;
  /**
   * The critic's network, with the same choices. Stream Q, SARSA and TD have only a critic.
   *
   * @default null
   */
  critic_network: string | null;
  /**
   * LayerNorm in each hidden layer, L2 normalization of the last hidden layer, or none.
   *
   * @default null
   */
  normalization: "layer" | "penultimate" | "none" | null;
  /**
   * Weight initialization: 90% zeros per unit, 95% zeros overall, dense uniform, or orthogonal.
   *
   * @default null
   */
  init: "sparse" | "erdos-renyi" | "dense" | "orthogonal" | null;
  /**
   * Normalize each observation to (x − μ)/σ. The statistics are tracked and shown either way.
   *
   * @default null
   */
  normalize_observations: boolean | null;
  /**
   * Divide rewards by the standard deviation of their discounted sum.
   *
   * @default null
   */
  scale_rewards: boolean | null;
  /**
   * Whether the discounted reward sum restarts at an episode's last step or in the next episode.
   *
   * @default null
   */
  reward_sum_restart: "last-step" | "next-episode" | null;
  /**
   * Use eligibility traces. If false, λ defaults to 0.
   *
   * @default null
   */
  traces: boolean | null;
  /**
   * Whether Stream Q zeroes its trace after or before the update for a non-greedy action.
   *
   * @default null
   */
  trace_cut: "after" | "before" | null;
  /**
   * Add the time within the episode to the network input, if the environment has a time limit.
   *
   * @default null
   */
  time_feature: boolean | null;
  /**
   * Bootstrap from the next state's value when an episode is truncated by its time limit.
   *
   * @default null
   */
  bootstrap_truncation: boolean | null;
  /**
   * Map Stream AC's samples from [−1, 1] to the action range. By default, only for ranges in physical units.
   *
   * @default null
   */
  scale_actions: boolean | null;
  /**
   * Keep one weight per unit where a sparse `init` would leave several layers all zero. False in format 1.
   *
   * @default null
   */
  connect_layers: boolean | null;
  /**
   * The learning algorithm.
   *
   * @default "stream-ac"
   */
  agent: string;
  /**
   * The version of the paper whose defaults apply. By default 2024; Stream RAC exists only in 2026.
   *
   * @default null
   */
  recipe: "2024" | "2026" | null;
  /**
   * "classic" selects the textbook algorithm with Adam, and none of the stabilization techniques.
   *
   * @default null
   */
  preset: "classic" | null;
  /**
   * Seeds the weights, the agent's sampling and the environment.
   *
   * @default 0
   */
  seed: number;
  /**
   * Keep a separate state per regime, and restore it when the regime recurs. "oracle" uses the true regime.
   *
   * @default "none"
   */
  memory: "none" | "oracle" | "detected";
  /**
   * The parts that are stored per regime. The other parts are shared.
   *
   * @maxItems 7
   * @default ["actor","critic","obs_stats","reward_stats","optimizer"]
   */
  memory_parts: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
  /**
   * The maximum number of stored regimes. Beyond it, the least recently used is evicted.
   *
   * @default 8
   */
  memory_capacity: number;
  /**
   * Detect and log regime changes, even if `memory` does not act on them.
   *
   * @default false
   */
  detect_changes: boolean;
  /**
   * The change detector, by default "transition-model". Naming one turns detection on.
   *
   * @default null
   */
  detector: string | null;
  /**
   * The registered signals to compute. By default, all that suit the agent.
   *
   * @default null
   */
  plugin_signals: string[] | null;
  /**
   * The id of a registered Gymnasium environment.
   *
   * @default "CartPole-v1"
   */
  env: string;
  /**
   * A time series to predict, instead of an environment. The agent is Stream TD, and each step is one row.
   *
   * @default null
   */
  series: SeriesSpec | null;
  /**
   * A label for the list of runs.
   *
   * @default null
   */
  name: string | null;
  /**
   * The step budget.
   *
   * @default 1000000
   */
  steps: number;
  /**
   * The speed limit in steps per second. By default, the run goes at full speed.
   *
   * @default null
   */
  pace: number | null;
  /**
   * Steps between measurements of each layer's effective rank and stuck units. Only `recycle_units` depends on it.
   *
   * @default 10000
   */
  probe_interval: number;
  /**
   * Steps per recorded row. Above 1, a row stores each signal's minimum, mean and maximum, to save disk space.
   *
   * @default 1
   */
  grain: 1 | 64 | 512 | 4096;
  /**
   * Regimes by name. They extend the environment's ready-made regimes, and replace any with the same name.
   */
  regimes: {
    [k: string]: RegimeOutput;
  };
  /**
   * Replaces the environment's ready-made regimes. Set in the scenario of a run stored with a different list.
   *
   * @default null
   */
  ready_made_regimes: {
    [k: string]: RegimeOutput;
  } | null;
  /**
   * Cancelling a command also cancels those that follow it. False in the scenario of a run stored in format 1.
   *
   * @default true
   */
  cancel_followers: boolean;
  /**
   * Further signals by name, each a formula over the others.
   */
  signals: {
    [k: string]: string;
  };
  /**
   * Commands to apply during the run. Commands at the same step take effect in the order listed.
   *
   * @maxItems 100000
   * @default []
   */
  schedule: (
    | SwitchRegimeOutput
    | CycleRegimesOutput
    | DefineRegimeOutput
    | ResetOutput
    | FreezeOutput
    | UnfreezeOutput
    | SaveOutput
    | RestoreOutput
    | ReseedOutput
    | SetOutput
    | EvaluateOutput
    | CancelOutput
    | PauseOutput
    | ResumeOutput
    | AdvanceOutput
    | SetPaceOutput
    | ExtendOutput
    | StopOutput
    | EditStateOutput
  )[];
  [k: string]: unknown;
}
/**
 * A time series in a CSV file.
 */
export interface SeriesSpec {
  /**
   * The CSV file. In a scenario file, a relative path is relative to that file's directory.
   */
  file: string;
  /**
   * The column to predict. Its next value is each step's reward.
   */
  target: string;
  /**
   * The input columns in addition to the target. By default, all numeric columns.
   *
   * @default null
   */
  inputs: string[] | null;
  /**
   * Missing-value markers, such as -200. "none" declares that there are no others.
   *
   * @default null
   */
  missing: string[] | null;
  /**
   * The time columns. "none" declares that there is no time column.
   *
   * @default null
   */
  time: string[] | null;
  /**
   * The order of the file's rows. By default, it is inferred from the time columns.
   *
   * @default null
   */
  order: "oldest-first" | "newest-first" | null;
  /**
   * The decimal mark. The other mark separates thousands.
   *
   * @default null
   */
  decimal: "." | "," | null;
  /**
   * The line that holds the column names, counted from 1.
   *
   * @default null
   */
  header_row: number | null;
  /**
   * Input preprocessing: subtract a moving average (β = 0.99), none, or a moving average alone (β = 0.999).
   *
   * @default "deviation"
   */
  view: "deviation" | "raw" | "smoothed";
  /**
   * Whether the agent predicts the target's changes, which are added to its last value, or its values.
   *
   * @default "changes"
   */
  learn: "changes" | "levels";
  /**
   * The file's SHA-256 digest. If it is set, a file with other contents is rejected.
   *
   * @default null
   */
  sha256: string | null;
  /**
   * For a run stored in format 1: the target's means over ranges of steps, which select the reading options.
   *
   * @default null
   */
  recorded_means: [number, number, number][] | null;
}
/**
 * A change relative to the base environment. Regimes do not accumulate.
 */
export interface RegimeOutput {
  /**
   * Multipliers for the environment's base parameter values.
   */
  physics: {
    [k: string]: number;
  };
  /**
   * @default {"invert":false,"gain":1,"delay":0}
   */
  action: ActionShiftOutput;
  /**
   * @default {"offset":0,"gain":1,"noise":0}
   */
  observation: ObservationShiftOutput;
  /**
   * @default {"scale":1,"shift":0,"sign":1}
   */
  reward: RewardShiftOutput;
}
/**
 * A transformation of the agent's action before the environment receives it.
 */
export interface ActionShiftOutput {
  /**
   * Mirror a continuous action about the midpoint of its range, or reverse the order of discrete actions.
   *
   * @default false
   */
  invert: boolean;
  /**
   * Multiply a continuous action's offset from the midpoint of its range.
   *
   * @default 1
   */
  gain: number | number[];
  /**
   * Apply the action from this many steps earlier, or the episode's first action if the episode is shorter.
   *
   * @default 0
   */
  delay: number;
}
/**
 * The agent observes gain · x + offset + noise · N(0, 1).
 */
export interface ObservationShiftOutput {
  /**
   * @default 0
   */
  offset: number | number[];
  /**
   * @default 1
   */
  gain: number | number[];
  /**
   * @default 0
   */
  noise: number | number[];
}
/**
 * The agent receives sign · scale · r + shift.
 */
export interface RewardShiftOutput {
  /**
   * @default 1
   */
  scale: number;
  /**
   * @default 0
   */
  shift: number;
  /**
   * @default 1
   */
  sign: 1 | -1;
}
/**
 * Switch the environment to a regime, without waiting for the episode to end.
 */
export interface SwitchRegimeOutput {
  /**
   * @default "switch_regime"
   */
  command: "switch_regime";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  regime: string;
  /**
   * Drift to the regime linearly over this many steps.
   *
   * @default 0
   */
  over: number;
}
/**
 * Switch to each of the regimes in turn, starting immediately, until the next "switch_regime".
 */
export interface CycleRegimesOutput {
  /**
   * @default "cycle_regimes"
   */
  command: "cycle_regimes";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * @maxItems 1000
   */
  regimes: [string, string, ...string[]];
  /**
   * Steps between switches.
   */
  every: number;
  /**
   * Drift to each regime over this many steps.
   *
   * @default 0
   */
  over: number;
  /**
   * End the cycle after this many switches, and stay in the last regime.
   *
   * @default 100000
   */
  switches: number;
}
/**
 * Add a regime under a new name.
 */
export interface DefineRegimeOutput {
  /**
   * @default "define_regime"
   */
  command: "define_regime";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  regime: string;
  definition: RegimeOutput;
}
/**
 * Reset weights to their initial values, traces and the optimizer to zero, and statistics to empty.
 */
export interface ResetOutput {
  /**
   * @default "reset"
   */
  command: "reset";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * Take effect again every this many steps, until cancelled. By default, once.
   *
   * @default null
   */
  every: number | null;
  /**
   * @maxItems 7
   */
  parts: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
  /**
   * Only these layers of each network: 0 is the first, and -1 the output layer. By default, all.
   *
   * @default null
   */
  layers: [number, ...number[]] | null;
}
/**
 * Stop learning from updating these parts. Commands can still change them.
 */
export interface FreezeOutput {
  /**
   * @default "freeze"
   */
  command: "freeze";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * @maxItems 7
   */
  parts: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
}
/**
 * Let learning update these parts again.
 */
export interface UnfreezeOutput {
  /**
   * @default "unfreeze"
   */
  command: "unfreeze";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * @maxItems 7
   */
  parts: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
}
/**
 * Save a copy of every part under a name, replacing any earlier copy with that name.
 */
export interface SaveOutput {
  /**
   * @default "save"
   */
  command: "save";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  name: string;
}
/**
 * Restore parts from a saved copy, or as they were when the run last left a regime.
 */
export interface RestoreOutput {
  /**
   * @default "restore"
   */
  command: "restore";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * @default null
   */
  name: string | null;
  /**
   * In place of `name`: the state from just before the last switch away from this regime. It needs no save.
   *
   * @default null
   */
  regime: string | null;
  /**
   * @maxItems 7
   * @default ["actor","critic","actor_trace","critic_trace","obs_stats","reward_stats","optimizer"]
   */
  parts: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
  /**
   * Only these layers of each network: 0 is the first, and -1 the output layer. By default, all.
   *
   * @default null
   */
  layers: [number, ...number[]] | null;
}
/**
 * Reseed the agent's sampling, the regime's noise and the environment. No other state changes.
 */
export interface ReseedOutput {
  /**
   * @default "reseed"
   */
  command: "reseed";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * The new random streams follow from this, the run's seed and the step.
   */
  seed: number;
}
/**
 * Change hyperparameters. Changing the optimizer resets its state; each optimizer has its own step sizes.
 */
export interface SetOutput {
  /**
   * @default "set"
   */
  command: "set";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * γ, the discount factor.
   *
   * @default null
   */
  gamma: number | null;
  /**
   * λ. Traces decay by γλ per step.
   *
   * @default null
   */
  lam: number | null;
  /**
   * The rule that turns δ and the trace into an update. Under backtracking, the actor still uses ObGD.
   *
   * @default null
   */
  optimizer: string | null;
  /**
   * The weight of the entropy term: τ in Stream AC, and η in Stream RAC and AVG.
   *
   * @default null
   */
  entropy_weight: number | null;
  /**
   * ε, the probability of a random action in Stream Q and SARSA after `exploration_steps`.
   *
   * @default null
   */
  epsilon: number | null;
  /**
   * The steps over which ε decays from 1. By default 5% of `steps`, or 20% on MinAtar and in recipe 2026.
   *
   * @default null
   */
  exploration_steps: number | null;
  /**
   * The half-life of the observation statistics in steps, or "cumulative" to weight all steps equally.
   *
   * @default null
   */
  obs_half_life: number | "cumulative" | null;
  /**
   * The half-life of the reward statistics in steps, or "cumulative" to weight all steps equally.
   *
   * @default null
   */
  reward_half_life: number | "cumulative" | null;
  /**
   * α, the step size. Each optimizer has its own.
   *
   * @default null
   */
  actor_alpha: number | null;
  /**
   * κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.
   *
   * @default null
   */
  actor_kappa: number | null;
  /**
   * α, the step size. Each optimizer has its own.
   *
   * @default null
   */
  critic_alpha: number | null;
  /**
   * κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.
   *
   * @default null
   */
  critic_kappa: number | null;
  /**
   * The largest |ξ| that backtracking accepts.
   *
   * @default null
   */
  xi_max: number | null;
  /**
   * Adam's β₁.
   *
   * @default null
   */
  momentum: number | null;
  /**
   * Adam's ε.
   *
   * @default null
   */
  adam_epsilon: number | null;
  /**
   * η, the intended change of the output per unit of error.
   *
   * @default null
   */
  actor_eta: number | null;
  /**
   * η, the intended change of the output per unit of error.
   *
   * @default null
   */
  critic_eta: number | null;
  /**
   * ε, which adaptive Q(λ) adds to each divisor.
   *
   * @default null
   */
  actor_epsilon: number | null;
  /**
   * ε, which adaptive Q(λ) adds to each divisor.
   *
   * @default null
   */
  critic_epsilon: number | null;
  /**
   * QRC's step size for H, as a multiple of that for Q.
   *
   * @default null
   */
  auxiliary_rate: number | null;
  /**
   * The weight of QRC's regularization of H.
   *
   * @default null
   */
  auxiliary_decay: number | null;
  /**
   * Revert the change after this many steps. By default, it is permanent.
   *
   * @default null
   */
  steps: number | null;
  [k: string]: unknown;
}
/**
 * Run a frozen copy of the agent in a separate environment. The run is not affected.
 */
export interface EvaluateOutput {
  /**
   * @default "evaluate"
   */
  command: "evaluate";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * By default, the current regime.
   *
   * @default null
   */
  regime: string | null;
  /**
   * @default 10
   */
  episodes: number;
}
/**
 * Cancel a pending or repeating command and the commands that follow it, or end a cycle.
 */
export interface CancelOutput {
  /**
   * @default "cancel"
   */
  command: "cancel";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * The id of the command to cancel.
   */
  target: string;
}
/**
 * Pause the run.
 */
export interface PauseOutput {
  /**
   * @default "pause"
   */
  command: "pause";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
}
/**
 * Resume a paused run.
 */
export interface ResumeOutput {
  /**
   * @default "resume"
   */
  command: "resume";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
}
/**
 * Run this many steps, then pause.
 */
export interface AdvanceOutput {
  /**
   * @default "advance"
   */
  command: "advance";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * @default 1
   */
  steps: number;
}
/**
 * Limit the run to `pace` steps per second. Without `pace`, it runs at full speed.
 */
export interface SetPaceOutput {
  /**
   * @default "set_pace"
   */
  command: "set_pace";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * @default null
   */
  pace: number | null;
}
/**
 * Add steps to the run's budget. A finished run continues.
 */
export interface ExtendOutput {
  /**
   * @default "extend"
   */
  command: "extend";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  steps: number;
}
/**
 * Finish the run by setting its budget to the current step.
 */
export interface StopOutput {
  /**
   * @default "stop"
   */
  command: "stop";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
}
/**
 * A command from the catalog, which edits the learner's arrays. Its other fields are those that it declares.
 */
export interface EditStateOutput {
  command: "shrink_perturb" | "clip_weights" | "recycle_units";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when: string | null;
  /**
   * @default 0
   */
  delay: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat: boolean;
  /**
   * Take effect again every this many steps, until cancelled. By default, once.
   *
   * @default null
   */
  every: number | null;
  [k: string]: unknown;
}
export interface EnvInfo {
  id: string;
  compiled: boolean;
  observation_labels: string[];
  actions: "discrete" | "continuous";
  action_size: number;
  time_limit: number | null;
  real_time_pace: number | null;
  physics: string[];
}
export interface RegimeInfo {
  name: string;
  summary: string;
  definition: RegimeOutput;
}
/**
 * The declaration of one telemetry column or sampled quantity.
 */
export interface SignalInfo {
  name: string;
  group: string;
  label: string;
  description: string;
  /**
   * @default ""
   */
  formula: string;
  /**
   * @default "linear"
   */
  axis: "linear" | "log";
  /**
   * @default "float32"
   */
  dtype: "int64" | "float64" | "float32";
  /**
   * When NaN marks a missing value, worded to follow "missing". If empty, NaN is a numerical error.
   *
   * @default ""
   */
  nan_condition: string;
  /**
   * Whether it is measured only on some steps, so that charts connect its values across the gaps.
   *
   * @default false
   */
  sparse: boolean;
  /**
   * Why a run lacks it, such as "Stream Q has no actor", or empty. In `run.json`, such a column is all NaN.
   *
   * @default ""
   */
  unavailable_reason: string;
}
/**
 * Sent when anything but `step` and `speed` changes, and at least twice per second as a heartbeat.
 */
export interface StateMessage {
  /**
   * @default "state"
   */
  type: "state";
  run: RunState;
}
/**
 * A row of `GET /api/runs`.
 */
export interface RunState {
  id: string;
  name: string | null;
  /**
   * The name, or else a description of the scenario or fork. No two runs on a server have the same title.
   */
  title: string;
  env: string;
  agent: string;
  seed: number;
  /**
   * Unix time.
   */
  created: number;
  status: "running" | "paused" | "finished" | "failed";
  /**
   * Whether a user's script writes it. Such a run has no budget, and cannot be replayed.
   *
   * @default false
   */
  attached: boolean;
  /**
   * Whether a "finished" run was ended by the command "stop", before it had used its budget.
   *
   * @default false
   */
  stopped: boolean;
  /**
   * The number of steps run so far.
   */
  step: number;
  /**
   * The step budget.
   */
  steps: number;
  regime: string;
  pace: number | null;
  /**
   * The recent speed in steps per second.
   */
  speed: number;
  /**
   * The run is waiting for the one-time compilation of its network's shape.
   */
  compiling: boolean;
  /**
   * Why the run failed, or why an attached run is taken to have ended.
   */
  error: string | null;
  /**
   * Why the run paused automatically.
   *
   * @default null
   */
  paused_for: string | null;
  /**
   * The step at which it was first continued inexactly. The steps before it are the original's.
   *
   * @default null
   */
  exact_until: number | null;
  /**
   * The size of the run directory. Set only in the list of runs.
   *
   * @default null
   */
  disk_bytes: number | null;
  /**
   * @default null
   */
  origin: Origin | null;
  /**
   * The title of a fork's parent, unless that has been deleted.
   *
   * @default null
   */
  parent_title: string | null;
}
/**
 * Commands that took effect, oldest first: on connection all so far, in several messages if needed.
 */
export interface EventsMessage {
  /**
   * @default "events"
   */
  type: "events";
  events: Event[];
  /**
   * Whether unsent events before these were omitted, because the client's backlog exceeded 4 MiB.
   */
  skipped: boolean;
  /**
   * The next pending commands, at most 100. Those that wait for a trigger and an active cycle come first.
   */
  pending: (
    | SwitchRegimeOutput
    | CycleRegimesOutput
    | DefineRegimeOutput
    | ResetOutput
    | FreezeOutput
    | UnfreezeOutput
    | SaveOutput
    | RestoreOutput
    | ReseedOutput
    | SetOutput
    | EvaluateOutput
    | CancelOutput
    | PauseOutput
    | ResumeOutput
    | AdvanceOutput
    | SetPaceOutput
    | ExtendOutput
    | StopOutput
    | EditStateOutput
  )[];
  regimes: RegimeInfo[];
  learner: LearnerInfo;
  /**
   * Null if unchanged since the previous `events` message of this connection.
   */
  capabilities: RunCapabilities | null;
}
/**
 * A log entry: an applied command, a cycle's switch, the expiry of a temporary `set`, or a detection.
 */
export interface Event {
  /**
   * The event took effect before this step ran.
   */
  step: number;
  command:
    | SwitchRegimeOutput
    | CycleRegimesOutput
    | DefineRegimeOutput
    | ResetOutput
    | FreezeOutput
    | UnfreezeOutput
    | SaveOutput
    | RestoreOutput
    | ReseedOutput
    | SetOutput
    | EvaluateOutput
    | CancelOutput
    | PauseOutput
    | ResumeOutput
    | AdvanceOutput
    | SetPaceOutput
    | ExtendOutput
    | StopOutput
    | EditStateOutput
    | Detection
    | InexactContinuation;
  summary: string;
  /**
   * @default null
   */
  evaluation: Evaluation | null;
}
/**
 * A change of the detector's believed regime. It is logged like a command, but cannot be sent.
 */
export interface Detection {
  /**
   * @default "detection"
   */
  command: "detection";
  /**
   * With "merged", the most recently created regime proved to be a known one, and is dropped.
   */
  kind: "new" | "known" | "merged";
  /**
   * The detector's index for the believed regime.
   */
  regime: number;
  /**
   * The true regime at the time that the detector created this one.
   */
  opened_in: string;
  /**
   * Steps since the true change. Null for a false alarm or a merge.
   */
  delay: number | null;
}
/**
 * A stored run was continued from a state that could not be recomputed exactly. It is logged like a command.
 */
export interface InexactContinuation {
  /**
   * @default "inexact_continuation"
   */
  command: "inexact_continuation";
  /**
   * The steps before this one are identical to the original run's.
   */
  exact_until: number;
  /**
   * The step of the checkpoint from which the state was recomputed.
   */
  checkpoint_step: number;
  cause: string;
}
/**
 * The result of evaluating a frozen copy of the agent.
 */
export interface Evaluation {
  regime: string;
  /**
   * The return of each completed episode.
   */
  returns: number[];
  mean: number | null;
  steps: number;
  /**
   * Why fewer episodes were completed than requested.
   *
   * @default null
   */
  note: string | null;
}
/**
 * The learner's configuration, and its state after the commands so far.
 */
export interface LearnerInfo {
  design: AgentConfig;
  parts: ("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[];
  settable: string[];
  hyperparameters: Hyperparameters;
  initial: Hyperparameters;
  frozen: ("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[];
  saved: {
    [k: string]: number;
  };
  /**
   * @default null
   */
  memory: MemoryInfo | null;
}
export interface AgentConfig {
  /**
   * Widths of the hidden layers. In a convolutional network, these follow the convolutions.
   *
   * @maxItems 16
   */
  hidden: number[];
  /**
   * The actor's network: the compiled "mlp", or the torch module "minatar", "atari" or one from a plugin.
   */
  actor_network: string;
  /**
   * The critic's network, with the same choices. Stream Q, SARSA and TD have only a critic.
   */
  critic_network: string;
  /**
   * LayerNorm in each hidden layer, L2 normalization of the last hidden layer, or none.
   */
  normalization: "layer" | "penultimate" | "none";
  /**
   * Weight initialization: 90% zeros per unit, 95% zeros overall, dense uniform, or orthogonal.
   */
  init: "sparse" | "erdos-renyi" | "dense" | "orthogonal";
  /**
   * Normalize each observation to (x − μ)/σ. The statistics are tracked and shown either way.
   */
  normalize_observations: boolean;
  /**
   * Divide rewards by the standard deviation of their discounted sum.
   */
  scale_rewards: boolean;
  /**
   * Whether the discounted reward sum restarts at an episode's last step or in the next episode.
   */
  reward_sum_restart: "last-step" | "next-episode";
  /**
   * Use eligibility traces. If false, λ defaults to 0.
   */
  traces: boolean;
  /**
   * Whether Stream Q zeroes its trace after or before the update for a non-greedy action.
   */
  trace_cut: "after" | "before";
  /**
   * Add the time within the episode to the network input, if the environment has a time limit.
   */
  time_feature: boolean;
  /**
   * Bootstrap from the next state's value when an episode is truncated by its time limit.
   */
  bootstrap_truncation: boolean;
  /**
   * Map Stream AC's samples from [−1, 1] to the action range. By default, only for ranges in physical units.
   *
   * @default false
   */
  scale_actions: boolean;
  /**
   * Keep one weight per unit where a sparse `init` would leave several layers all zero. False in format 1.
   *
   * @default false
   */
  connect_layers: boolean;
}
/**
 * A field that is None takes its value from the recipe, or from the definition that declares it.
 */
export interface Hyperparameters {
  /**
   * γ, the discount factor.
   *
   * @default 0.99
   */
  gamma: number;
  /**
   * λ. Traces decay by γλ per step.
   *
   * @default null
   */
  lam: number | null;
  /**
   * The rule that turns δ and the trace into an update. Under backtracking, the actor still uses ObGD.
   *
   * @default null
   */
  optimizer: string | null;
  /**
   * The weight of the entropy term: τ in Stream AC, and η in Stream RAC and AVG.
   *
   * @default null
   */
  entropy_weight: number | null;
  /**
   * ε, the probability of a random action in Stream Q and SARSA after `exploration_steps`.
   *
   * @default 0.01
   */
  epsilon: number;
  /**
   * The steps over which ε decays from 1. By default 5% of `steps`, or 20% on MinAtar and in recipe 2026.
   *
   * @default null
   */
  exploration_steps: number | null;
  /**
   * The half-life of the observation statistics in steps, or "cumulative" to weight all steps equally.
   *
   * @default "cumulative"
   */
  obs_half_life: number | "cumulative";
  /**
   * The half-life of the reward statistics in steps, or "cumulative" to weight all steps equally.
   *
   * @default "cumulative"
   */
  reward_half_life: number | "cumulative";
  /**
   * α, the step size. Each optimizer has its own.
   *
   * @default null
   */
  actor_alpha: number | null;
  /**
   * κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.
   *
   * @default null
   */
  actor_kappa: number | null;
  /**
   * α, the step size. Each optimizer has its own.
   *
   * @default null
   */
  critic_alpha: number | null;
  /**
   * κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.
   *
   * @default null
   */
  critic_kappa: number | null;
  /**
   * The largest |ξ| that backtracking accepts.
   *
   * @default null
   */
  xi_max: number | null;
  /**
   * Adam's β₁.
   *
   * @default null
   */
  momentum: number | null;
  /**
   * Adam's ε.
   *
   * @default null
   */
  adam_epsilon: number | null;
  /**
   * η, the intended change of the output per unit of error.
   *
   * @default null
   */
  actor_eta: number | null;
  /**
   * η, the intended change of the output per unit of error.
   *
   * @default null
   */
  critic_eta: number | null;
  /**
   * ε, which adaptive Q(λ) adds to each divisor.
   *
   * @default null
   */
  actor_epsilon: number | null;
  /**
   * ε, which adaptive Q(λ) adds to each divisor.
   *
   * @default null
   */
  critic_epsilon: number | null;
  /**
   * QRC's step size for H, as a multiple of that for Q.
   *
   * @default null
   */
  auxiliary_rate: number | null;
  /**
   * The weight of QRC's regularization of H.
   *
   * @default null
   */
  auxiliary_decay: number | null;
  [k: string]: unknown;
}
export interface MemoryInfo {
  believed: number;
  regimes: number[];
  score: DetectionScore | null;
}
export interface DetectionScore {
  /**
   * @default 0
   */
  changes: number;
  /**
   * @default 0
   */
  found: number;
  /**
   * @default null
   */
  mean_delay: number | null;
  /**
   * @default 0
   */
  false_alarms: number;
}
/**
 * What a run's agent and optimizers provide, given the commands so far.
 */
export interface RunCapabilities {
  agent_title: string;
  recipe: "2024" | "2026";
  features: ("actor" | "actor_trace" | "exploration" | "trace_cut" | "prediction" | "error_scale")[];
  /**
   * Every optimizer that the run has used, in order of last use. The last is the current one.
   */
  optimizers: OptimizerInfo[];
  /**
   * Whether λ has ever been above 0.
   */
  uses_traces: boolean;
  /**
   * The series and then the samples of `hello`, described for `optimizers` and `uses_traces`.
   */
  signals: SignalInfo[];
  /**
   * The names of the run's own columns, such as those of plugins and formulas.
   */
  extra_signals: string[];
  /**
   * The run-independent description of each signal whose own differs, for charts that show several runs.
   */
  generic_descriptions: {
    [k: string]: string;
  };
  /**
   * The server's optimizers and commands, and the run's own agent, detector and signals.
   */
  catalog: Catalog;
  /**
   * What the server would have to load to continue or fork the run, as a sentence. Empty if nothing.
   */
  missing_plugins: string;
  /**
   * Null unless a user's script writes the run.
   *
   * @default null
   */
  attachment: Attachment | null;
}
export interface OptimizerInfo {
  name: string;
  title: string;
  /**
   * The first paragraph of its docstring.
   *
   * @default ""
   */
  description: string;
  /**
   * The plugin module that defines it, for display. Null if it is built in.
   *
   * @default null
   */
  module: string | null;
  /**
   * Identifies a plugin's code.
   *
   * @default null
   */
  digest: string | null;
  /**
   * Its hyperparameters, or a command's fields.
   *
   * @default []
   */
  parameters: ParameterInfo[];
  /**
   * @default []
   */
  signals: SignalInfo[];
  /**
   * For a signal: the parts or signals that an agent must have for it to apply, such as "actor".
   *
   * @default []
   */
  requires: string[];
  /**
   * How the measured ξ behaves in a healthy run.
   *
   * @default "mostly well below 1."
   */
  expected_xi: string;
  /**
   * Whether it reports a bound on ξ as `xi_bound`.
   *
   * @default false
   */
  has_xi_bound: boolean;
  /**
   * Whether it scales steps down, and reports the factors as `actor_scale` and `critic_scale`.
   *
   * @default false
   */
  has_scale: boolean;
  /**
   * Whether it declares state, which forms the part `optimizer`.
   *
   * @default false
   */
  has_statistics: boolean;
  /**
   * Whether it tries the critic's steps before it takes one.
   *
   * @default false
   */
  backtracks: boolean;
}
export interface ParameterInfo {
  /**
   * Its name in a scenario or a command, such as "critic_kappa".
   */
  name: string;
  /**
   * @default ""
   */
  description: string;
  /**
   * @default "float"
   */
  type: "float" | "int" | "bool" | "str";
  /**
   * @default false
   */
  is_list: boolean;
  /**
   * The allowed values of a string. If it is empty, any are.
   *
   * @default []
   */
  choices: string[];
  /**
   * @default null
   */
  default: boolean | number | string | (boolean | number | string)[] | null;
  /**
   * @default false
   */
  required: boolean;
  /**
   * @default null
   */
  minimum: number | null;
  /**
   * @default null
   */
  maximum: number | null;
  /**
   * An exclusive minimum.
   *
   * @default null
   */
  above: number | null;
  /**
   * An exclusive maximum.
   *
   * @default null
   */
  below: number | null;
}
/**
 * `GET /api/catalog`. Each table is by name.
 */
export interface Catalog {
  optimizers: {
    [k: string]: OptimizerInfo;
  };
  agents: {
    [k: string]: AgentInfo;
  };
  /**
   * The commands that edit the learner's state. The fixed commands, such as "set", are not listed.
   */
  commands: {
    [k: string]: DefinitionInfo;
  };
  detectors: {
    [k: string]: DefinitionInfo;
  };
  signals: {
    [k: string]: DefinitionInfo;
  };
}
export interface AgentInfo {
  name: string;
  title: string;
  /**
   * The first paragraph of its docstring.
   *
   * @default ""
   */
  description: string;
  /**
   * The plugin module that defines it, for display. Null if it is built in.
   *
   * @default null
   */
  module: string | null;
  /**
   * Identifies a plugin's code.
   *
   * @default null
   */
  digest: string | null;
  /**
   * Its hyperparameters, or a command's fields.
   *
   * @default []
   */
  parameters: ParameterInfo[];
  /**
   * @default []
   */
  signals: SignalInfo[];
  /**
   * For a signal: the parts or signals that an agent must have for it to apply, such as "actor".
   *
   * @default []
   */
  requires: string[];
  /**
   * @default []
   */
  features: ("actor" | "actor_trace" | "exploration" | "trace_cut" | "prediction" | "error_scale")[];
  /**
   * @default "any"
   */
  actions: "any" | "discrete" | "continuous";
  /**
   * The supported recipes. The first is the default.
   *
   * @default ["2024","2026"]
   */
  recipes: ("2024" | "2026")[];
  /**
   * The built-in agent that it is or extends, whose published settings for each task apply.
   *
   * @default null
   */
  family: string | null;
  /**
   * Scenario fields whose defaults differ from the recipe's.
   */
  defaults: {
    [k: string]: JsonValue;
  };
  /**
   * The estimate that the critic updates.
   *
   * @default "v(s)"
   */
  value_formula: string;
  /**
   * The estimate from which the TD target bootstraps.
   *
   * @default "v(s′)"
   */
  next_value_formula: string;
  /**
   * Whether the TD target includes the entropy term −η·log π(a′|s′), estimated from a sampled action.
   *
   * @default false
   */
  has_soft_target: boolean;
}
export interface DefinitionInfo {
  name: string;
  title: string;
  /**
   * The first paragraph of its docstring.
   *
   * @default ""
   */
  description: string;
  /**
   * The plugin module that defines it, for display. Null if it is built in.
   *
   * @default null
   */
  module: string | null;
  /**
   * Identifies a plugin's code.
   *
   * @default null
   */
  digest: string | null;
  /**
   * Its hyperparameters, or a command's fields.
   *
   * @default []
   */
  parameters: ParameterInfo[];
  /**
   * @default []
   */
  signals: SignalInfo[];
  /**
   * For a signal: the parts or signals that an agent must have for it to apply, such as "actor".
   *
   * @default []
   */
  requires: string[];
}
/**
 * What the script of an attached run offers.
 */
export interface Attachment {
  /**
   * The names of all the commands that it accepts.
   *
   * @default []
   */
  commands: string[];
  /**
   * @default []
   */
  actions: DefinitionInfo[];
  /**
   * The catalog's commands that apply to its tracked agent.
   *
   * @default []
   */
  agent_commands: DefinitionInfo[];
  /**
   * The fields of "set".
   *
   * @default []
   */
  parameters: ParameterInfo[];
  /**
   * The catalog's name for the optimizer that it tracks.
   *
   * @default null
   */
  optimizer: string | null;
}
/**
 * A command was accepted.
 */
export interface ReplyMessage {
  /**
   * The step at which the command takes effect. If it has a trigger, the step from which it waits.
   */
  step: number;
  /**
   * Whether the command is still pending.
   */
  scheduled: boolean;
  /**
   * @default null
   */
  evaluation: Evaluation | null;
  /**
   * @default "reply"
   */
  type: "reply";
  id: string | null;
}
/**
 * A message was rejected. The run and the connection continue.
 */
export interface ErrorMessage {
  detail: string;
  /**
   * @default "error"
   */
  type: "error";
  id: string | null;
}
/**
 * The header of a binary frame, whose layout is, little-endian:
 *
 * - uint32 n, then this header as n bytes of JSON, padded with spaces so that 4 + n is a multiple of 8;
 * - float64[sample_count]: the steps of the samples;
 * - float32[series][4][count]: each bucket's minimum, mean and maximum over its finite values (NaN where it has
 *   none), and the number of its values that are non-finite, excluding missing values;
 * - for each entry of `sample_sizes`, float32[sample_count][size].
 *
 * Bucket i covers the steps from (first + i)·width up to the next bucket. The frame replaces the client's data
 * from step first·width on, buckets and samples alike, so a bucket that is still filling is sent again.
 */
export interface FrameHeader {
  frame: number;
  view: number;
  /**
   * Whether the client must discard all its data, because the view or the bucket width changed.
   */
  reset: boolean;
  width: number;
  first: number;
  count: number;
  /**
   * At most one sample per bucket, its last. A frame that resets also has the last sample before the view.
   */
  sample_count: number;
  sample_sizes: {
    [k: string]: number;
  };
  /**
   * The number of steps run so far.
   */
  step: number;
  /**
   * The Unix time at which the newest step was computed.
   */
  time: number;
  picture: Picture | null;
}
/**
 * A drawing of the environment at one step, in its own units, with y pointing up.
 */
export interface Picture {
  view: [number, number, number, number];
  strokes: Stroke[];
}
/**
 * A polyline with round caps through `points`. A single point is drawn as a disc.
 */
export interface Stroke {
  points: [number, number][];
  width: number;
  role: "ground" | "body" | "limb" | "goal";
}
/**
 * Data that the page passes to the component, which requests everything else from the backend.
 */
export interface Mount {
  page: "live" | "compare";
  runs: string[];
  max_runs: number;
  forms: Forms;
}
export interface Forms {
  shifts: Form[];
  interventions: Form[];
  controls: Form[];
  fork: Form;
  parts: string[];
}
export interface Form {
  name: string;
  description: string | null;
  fields: FormField[];
  is_periodic: boolean;
}
export interface FormField {
  name: string;
  description: string | null;
  kind: "flag" | "count" | "integer" | "number" | "numbers" | "text" | "texts" | "choice" | "choices";
  /**
   * @default null
   */
  item_kind: "flag" | "count" | "integer" | "number" | "numbers" | "text" | "texts" | "choice" | "choices" | null;
  choices: string[];
  bounds: string;
  default: boolean | number | string | string[] | null;
  required: boolean;
}
/**
 * Two forks from the same step.
 */
export interface WhatIf {
  /**
   * Without the intervention.
   */
  control: RunDetail;
  treated: RunDetail;
}
/**
 * `GET /api/comparison?run=ID&run=ID...`. Each list has an entry for each run, in request order.
 */
export interface RunComparison {
  runs: RunState[];
  /**
   * A run's own origin, then its parent's, and so on.
   */
  ancestors: Origin[][];
  /**
   * The scenario's fields in which the runs differ, with their values.
   */
  fields: {
    [k: string]: string[];
  };
  /**
   * Each run's first 200 applied commands that are not common to all runs, excluding pace controls.
   */
  events: Event[][];
}
export interface Inspection {
  x: MapAxis;
  y: MapAxis | null;
  listed_dimensions: number[];
  fixed_observation: number[];
  fixed_episode_step: number | null;
  current: InspectedStep;
  baseline: InspectedStep | null;
  notes: string[];
  mismatch: string | null;
}
export interface MapAxis {
  dimension: number;
  values: number[];
}
export interface InspectedStep {
  step: number;
  maps: StateMap[];
  visited: [number, number][];
  transitions: Transition[];
  layers: LayerNorms[];
}
export interface StateMap {
  quantity: "value" | "probability" | "action_mean" | "action_std";
  title: string;
  cells: (number | null)[][];
}
export interface Transition {
  step: number;
  observation: number[];
  action: number[];
  reward: number;
  terminated: boolean;
  truncated: boolean;
}
/**
 * The L2 norms of one layer's weights and biases, of their trace, and of their change in one step.
 *
 * A norm that is not finite is null in JSON.
 */
export interface LayerNorms {
  network: string;
  layer: string;
  parameter_count: number;
  weight_l2: number | null;
  trace_l2: number | null;
  update_l2: number | null;
}
/**
 * `GET /api/runs/{id}/diagnoses/{id}`: the results so far.
 */
export interface Diagnosis {
  /**
   * @default ""
   */
  id: string;
  /**
   * Unix time.
   */
  created: number;
  request: DiagnosisRequestOutput;
  step: number;
  /**
   * @default "running"
   */
  status: "running" | "finished" | "cancelled" | "failed";
  /**
   * One sentence, once the diagnosis has finished.
   *
   * @default null
   */
  answer: string | null;
  /**
   * Why it failed.
   *
   * @default null
   */
  error: string | null;
  /**
   * @default "Restoring the run"
   */
  stage: string;
  /**
   * The completed fraction of the planned replicas.
   *
   * @default 0
   */
  progress: number;
  /**
   * The request's horizon, or fewer steps where a series ends.
   */
  horizon: number;
  /**
   * @default ""
   */
  measure: string;
  /**
   * @default null
   */
  control: BranchResult | null;
  /**
   * Sorted by effect, best first.
   */
  rows: DiagnosisRow[];
  /**
   * The index of the row that the answer names. It is a combination only if that clearly beats its best member.
   *
   * @default null
   */
  recommended_row: number | null;
  /**
   * A signal of the control that relates to the winner, if one stands out.
   *
   * @default null
   */
  explanation: string | null;
  /**
   * What limits this result.
   */
  notes: string[];
}
/**
 * The body of `POST /api/runs/{id}/diagnoses`.
 */
export interface DiagnosisRequestOutput {
  /**
   * Diagnose the run as it was before this step ran, and after the commands of that step. By default, now.
   *
   * @default null
   */
  step: number | null;
  /**
   * The number of steps over which each replica is measured.
   *
   * @default 10000
   */
  horizon: number;
  /**
   * The number of fresh replicas that confirm the finalists. Screening uses up to half as many.
   *
   * @default 24
   */
  replicas: number;
  /**
   * Additional candidates, each a list of commands or a single command.
   *
   * @maxItems 64
   * @default []
   */
  candidates: [
    (
      | SwitchRegimeOutput
      | CycleRegimesOutput
      | DefineRegimeOutput
      | ResetOutput
      | FreezeOutput
      | UnfreezeOutput
      | SaveOutput
      | RestoreOutput
      | ReseedOutput
      | SetOutput
      | EvaluateOutput
      | CancelOutput
      | PauseOutput
      | ResumeOutput
      | AdvanceOutput
      | SetPaceOutput
      | ExtendOutput
      | StopOutput
      | EditStateOutput
    ),
    ...(
      | SwitchRegimeOutput
      | CycleRegimesOutput
      | DefineRegimeOutput
      | ResetOutput
      | FreezeOutput
      | UnfreezeOutput
      | SaveOutput
      | RestoreOutput
      | ReseedOutput
      | SetOutput
      | EvaluateOutput
      | CancelOutput
      | PauseOutput
      | ResumeOutput
      | AdvanceOutput
      | SetPaceOutput
      | ExtendOutput
      | StopOutput
      | EditStateOutput
    )[]
  ][];
  /**
   * Whether to try the built-in candidates that suit the agent.
   *
   * @default true
   */
  built_in: boolean;
}
/**
 * The replicas of the control or of one candidate.
 */
export interface BranchResult {
  /**
   * The measure, averaged over the horizon and the replicas.
   */
  mean: number;
  replicas: number;
  /**
   * Replicas that diverged or whose environment failed. From then on they count as the worst value measured.
   */
  failed_replicas: number;
  curve: RecoveryCurve;
}
/**
 * The measure in equal bins of the horizon: its mean over replicas, and that mean's 95% interval.
 */
export interface RecoveryCurve {
  mean: number[];
  low: number[];
  high: number[];
}
export interface DiagnosisRow {
  /**
   * The measure, averaged over the horizon and the replicas.
   */
  mean: number;
  replicas: number;
  /**
   * Replicas that diverged or whose environment failed. From then on they count as the worst value measured.
   */
  failed_replicas: number;
  curve: RecoveryCurve;
  intervention: string;
  commands: (
    | SwitchRegimeOutput
    | CycleRegimesOutput
    | DefineRegimeOutput
    | ResetOutput
    | FreezeOutput
    | UnfreezeOutput
    | SaveOutput
    | RestoreOutput
    | ReseedOutput
    | SetOutput
    | EvaluateOutput
    | CancelOutput
    | PauseOutput
    | ResumeOutput
    | AdvanceOutput
    | SetPaceOutput
    | ExtendOutput
    | StopOutput
    | EditStateOutput
  )[];
  /**
   * The mean improvement over the paired control. Positive is better, also where the measure is an error.
   */
  effect: number;
  /**
   * With `ci_high`, the effect's 95% t interval. Null with a single replica.
   */
  ci_low: number | null;
  ci_high: number | null;
  /**
   * Corrected for the number of rows. It is inconclusive until the diagnosis has finished.
   */
  verdict: "better" | "worse" | "inconclusive";
  /**
   * Whether the row's replicas are fresh ones, which had no part in selecting it.
   */
  confirmed: boolean;
}
/**
 * A row of `GET /api/runs/{id}/diagnoses`.
 */
export interface DiagnosisSummary {
  /**
   * @default ""
   */
  id: string;
  /**
   * Unix time.
   */
  created: number;
  request: DiagnosisRequestOutput;
  step: number;
  /**
   * @default "running"
   */
  status: "running" | "finished" | "cancelled" | "failed";
  /**
   * One sentence, once the diagnosis has finished.
   *
   * @default null
   */
  answer: string | null;
  /**
   * Why it failed.
   *
   * @default null
   */
  error: string | null;
}
/**
 * A row of `GET /api/experiments`.
 */
export interface ExperimentState {
  id: string;
  name: string;
  question: string;
  env: string;
  /**
   * The Unix time at which it was last started or resumed.
   */
  started: number;
  status: "starting" | "tuning" | "running" | "finished" | "stopped" | "failed";
  seeds_done: number;
  /**
   * Seeds whose process crashed or hung, or whose environment failed. They count in `seeds_done`.
   *
   * @default 0
   */
  seeds_failed: number;
  seeds: number;
  /**
   * The completed fraction of its steps, including tuning.
   */
  share: number;
  seconds_left: number | null;
  /**
   * Why it failed.
   */
  error: string | null;
}
export interface Histogram {
  signal: string;
  /**
   * Steps per value. Above 1, each value is the mean of one recorded row.
   */
  grain: number;
  /**
   * The scale on which the bins have equal widths.
   */
  axis: "linear" | "log";
  /**
   * They cover the central 99% of each distribution. Only the last bin includes its upper edge.
   */
  edges: number[];
  distributions: Distribution[];
}
/**
 * A signal's values in the steps from `start` up to `stop`.
 */
export interface Distribution {
  start: number;
  stop: number;
  counts: number[];
  /**
   * The number of finite values below the first edge.
   */
  below: number;
  /**
   * The number of finite values above the last edge.
   */
  above: number;
  /**
   * The number of values that are missing or not finite.
   */
  missing: number;
  mean: number | null;
  median: number | null;
}
export interface Outgoing {
  command:
    | SwitchRegimeInput
    | CycleRegimesInput
    | DefineRegimeInput
    | ResetInput
    | FreezeInput
    | UnfreezeInput
    | SaveInput
    | RestoreInput
    | ReseedInput
    | SetInput
    | EvaluateInput
    | CancelInput
    | PauseInput
    | ResumeInput
    | AdvanceInput
    | SetPaceInput
    | ExtendInput
    | StopInput
    | EditStateInput;
  view: View;
  ack: Ack;
  fork: ForkRequest;
  inspection_query: InspectionQuery;
  repeat: RepeatRequest;
  diagnosis_request: DiagnosisRequestInput;
  repeat_row: RepeatRowRequest;
}
/**
 * Switch the environment to a regime, without waiting for the episode to end.
 */
export interface SwitchRegimeInput {
  /**
   * @default "switch_regime"
   */
  command: "switch_regime";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  regime: string;
  /**
   * Drift to the regime linearly over this many steps.
   *
   * @default 0
   */
  over?: number;
}
/**
 * Switch to each of the regimes in turn, starting immediately, until the next "switch_regime".
 */
export interface CycleRegimesInput {
  /**
   * @default "cycle_regimes"
   */
  command: "cycle_regimes";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * @maxItems 1000
   */
  regimes: [string, string, ...string[]];
  /**
   * Steps between switches.
   */
  every: number;
  /**
   * Drift to each regime over this many steps.
   *
   * @default 0
   */
  over?: number;
  /**
   * End the cycle after this many switches, and stay in the last regime.
   *
   * @default 100000
   */
  switches?: number;
}
/**
 * Add a regime under a new name.
 */
export interface DefineRegimeInput {
  /**
   * @default "define_regime"
   */
  command: "define_regime";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  regime: string;
  definition: RegimeInput;
}
/**
 * A change relative to the base environment. Regimes do not accumulate.
 */
export interface RegimeInput {
  /**
   * Multipliers for the environment's base parameter values.
   */
  physics?: {
    [k: string]: number;
  };
  /**
   * @default {"invert":false,"gain":1,"delay":0}
   */
  action?: ActionShiftInput;
  /**
   * @default {"offset":0,"gain":1,"noise":0}
   */
  observation?: ObservationShiftInput;
  /**
   * @default {"scale":1,"shift":0,"sign":1}
   */
  reward?: RewardShiftInput;
}
/**
 * A transformation of the agent's action before the environment receives it.
 */
export interface ActionShiftInput {
  /**
   * Mirror a continuous action about the midpoint of its range, or reverse the order of discrete actions.
   *
   * @default false
   */
  invert?: boolean;
  /**
   * Multiply a continuous action's offset from the midpoint of its range.
   *
   * @default 1
   */
  gain?: number | number[];
  /**
   * Apply the action from this many steps earlier, or the episode's first action if the episode is shorter.
   *
   * @default 0
   */
  delay?: number;
}
/**
 * The agent observes gain · x + offset + noise · N(0, 1).
 */
export interface ObservationShiftInput {
  /**
   * @default 0
   */
  offset?: number | number[];
  /**
   * @default 1
   */
  gain?: number | number[];
  /**
   * @default 0
   */
  noise?: number | number[];
}
/**
 * The agent receives sign · scale · r + shift.
 */
export interface RewardShiftInput {
  /**
   * @default 1
   */
  scale?: number;
  /**
   * @default 0
   */
  shift?: number;
  /**
   * @default 1
   */
  sign?: 1 | -1;
}
/**
 * Reset weights to their initial values, traces and the optimizer to zero, and statistics to empty.
 */
export interface ResetInput {
  /**
   * @default "reset"
   */
  command: "reset";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * Take effect again every this many steps, until cancelled. By default, once.
   *
   * @default null
   */
  every?: number | null;
  /**
   * @maxItems 7
   */
  parts: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
  /**
   * Only these layers of each network: 0 is the first, and -1 the output layer. By default, all.
   *
   * @default null
   */
  layers?: [number, ...number[]] | null;
}
/**
 * Stop learning from updating these parts. Commands can still change them.
 */
export interface FreezeInput {
  /**
   * @default "freeze"
   */
  command: "freeze";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * @maxItems 7
   */
  parts: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
}
/**
 * Let learning update these parts again.
 */
export interface UnfreezeInput {
  /**
   * @default "unfreeze"
   */
  command: "unfreeze";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * @maxItems 7
   */
  parts: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
}
/**
 * Save a copy of every part under a name, replacing any earlier copy with that name.
 */
export interface SaveInput {
  /**
   * @default "save"
   */
  command: "save";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  name: string;
}
/**
 * Restore parts from a saved copy, or as they were when the run last left a regime.
 */
export interface RestoreInput {
  /**
   * @default "restore"
   */
  command: "restore";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * @default null
   */
  name?: string | null;
  /**
   * In place of `name`: the state from just before the last switch away from this regime. It needs no save.
   *
   * @default null
   */
  regime?: string | null;
  /**
   * @maxItems 7
   * @default ["actor","critic","actor_trace","critic_trace","obs_stats","reward_stats","optimizer"]
   */
  parts?: [
    "actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer",
    ...("actor" | "critic" | "actor_trace" | "critic_trace" | "obs_stats" | "reward_stats" | "optimizer")[]
  ];
  /**
   * Only these layers of each network: 0 is the first, and -1 the output layer. By default, all.
   *
   * @default null
   */
  layers?: [number, ...number[]] | null;
}
/**
 * Reseed the agent's sampling, the regime's noise and the environment. No other state changes.
 */
export interface ReseedInput {
  /**
   * @default "reseed"
   */
  command: "reseed";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * The new random streams follow from this, the run's seed and the step.
   */
  seed: number;
}
/**
 * Change hyperparameters. Changing the optimizer resets its state; each optimizer has its own step sizes.
 */
export interface SetInput {
  /**
   * @default "set"
   */
  command: "set";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * γ, the discount factor.
   *
   * @default null
   */
  gamma?: number | null;
  /**
   * λ. Traces decay by γλ per step.
   *
   * @default null
   */
  lam?: number | null;
  /**
   * The rule that turns δ and the trace into an update. Under backtracking, the actor still uses ObGD.
   *
   * @default null
   */
  optimizer?: string | null;
  /**
   * The weight of the entropy term: τ in Stream AC, and η in Stream RAC and AVG.
   *
   * @default null
   */
  entropy_weight?: number | null;
  /**
   * ε, the probability of a random action in Stream Q and SARSA after `exploration_steps`.
   *
   * @default null
   */
  epsilon?: number | null;
  /**
   * The steps over which ε decays from 1. By default 5% of `steps`, or 20% on MinAtar and in recipe 2026.
   *
   * @default null
   */
  exploration_steps?: number | null;
  /**
   * The half-life of the observation statistics in steps, or "cumulative" to weight all steps equally.
   *
   * @default null
   */
  obs_half_life?: number | "cumulative" | null;
  /**
   * The half-life of the reward statistics in steps, or "cumulative" to weight all steps equally.
   *
   * @default null
   */
  reward_half_life?: number | "cumulative" | null;
  /**
   * α, the step size. Each optimizer has its own.
   *
   * @default null
   */
  actor_alpha?: number | null;
  /**
   * κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.
   *
   * @default null
   */
  actor_kappa?: number | null;
  /**
   * α, the step size. Each optimizer has its own.
   *
   * @default null
   */
  critic_alpha?: number | null;
  /**
   * κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.
   *
   * @default null
   */
  critic_kappa?: number | null;
  /**
   * The largest |ξ| that backtracking accepts.
   *
   * @default null
   */
  xi_max?: number | null;
  /**
   * Adam's β₁.
   *
   * @default null
   */
  momentum?: number | null;
  /**
   * Adam's ε.
   *
   * @default null
   */
  adam_epsilon?: number | null;
  /**
   * η, the intended change of the output per unit of error.
   *
   * @default null
   */
  actor_eta?: number | null;
  /**
   * η, the intended change of the output per unit of error.
   *
   * @default null
   */
  critic_eta?: number | null;
  /**
   * ε, which adaptive Q(λ) adds to each divisor.
   *
   * @default null
   */
  actor_epsilon?: number | null;
  /**
   * ε, which adaptive Q(λ) adds to each divisor.
   *
   * @default null
   */
  critic_epsilon?: number | null;
  /**
   * QRC's step size for H, as a multiple of that for Q.
   *
   * @default null
   */
  auxiliary_rate?: number | null;
  /**
   * The weight of QRC's regularization of H.
   *
   * @default null
   */
  auxiliary_decay?: number | null;
  /**
   * Revert the change after this many steps. By default, it is permanent.
   *
   * @default null
   */
  steps?: number | null;
  [k: string]: unknown;
}
/**
 * Run a frozen copy of the agent in a separate environment. The run is not affected.
 */
export interface EvaluateInput {
  /**
   * @default "evaluate"
   */
  command: "evaluate";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * By default, the current regime.
   *
   * @default null
   */
  regime?: string | null;
  /**
   * @default 10
   */
  episodes?: number;
}
/**
 * Cancel a pending or repeating command and the commands that follow it, or end a cycle.
 */
export interface CancelInput {
  /**
   * @default "cancel"
   */
  command: "cancel";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * The id of the command to cancel.
   */
  target: string;
}
/**
 * Pause the run.
 */
export interface PauseInput {
  /**
   * @default "pause"
   */
  command: "pause";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
}
/**
 * Resume a paused run.
 */
export interface ResumeInput {
  /**
   * @default "resume"
   */
  command: "resume";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
}
/**
 * Run this many steps, then pause.
 */
export interface AdvanceInput {
  /**
   * @default "advance"
   */
  command: "advance";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * @default 1
   */
  steps?: number;
}
/**
 * Limit the run to `pace` steps per second. Without `pace`, it runs at full speed.
 */
export interface SetPaceInput {
  /**
   * @default "set_pace"
   */
  command: "set_pace";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * @default null
   */
  pace?: number | null;
}
/**
 * Add steps to the run's budget. A finished run continues.
 */
export interface ExtendInput {
  /**
   * @default "extend"
   */
  command: "extend";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  steps: number;
}
/**
 * Finish the run by setting its budget to the current step.
 */
export interface StopInput {
  /**
   * @default "stop"
   */
  command: "stop";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
}
/**
 * A command from the catalog, which edits the learner's arrays. Its other fields are those that it declares.
 */
export interface EditStateInput {
  command: "shrink_perturb" | "clip_weights" | "recycle_units";
  /**
   * The command takes effect before this step runs. By default, immediately.
   *
   * @default null
   */
  at?: number | null;
  /**
   * An idempotency key: a command resent with the same id is applied once, and gets the same reply.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Take effect `delay` steps after the command with this id, or after the next "switch_regime" or "detection".
   *
   * @default null
   */
  after?: string | null;
  /**
   * Take effect `delay` steps after the step on which this formula over signals becomes true.
   *
   * @default null
   */
  when?: string | null;
  /**
   * @default 0
   */
  delay?: number;
  /**
   * With `when`, or after = "switch_regime" or "detection": repeat each time, until cancelled.
   *
   * @default false
   */
  repeat?: boolean;
  /**
   * Take effect again every this many steps, until cancelled. By default, once.
   *
   * @default null
   */
  every?: number | null;
  [k: string]: unknown;
}
/**
 * Selects the steps to send. A new connection starts with the default view: the whole run, followed live.
 */
export interface View {
  /**
   * @default "view"
   */
  type: "view";
  /**
   * Echoed by each frame, so that frames of an earlier view can be distinguished.
   *
   * @default 0
   */
  view?: number;
  /**
   * @default 0
   */
  start?: number;
  /**
   * One past the last step. Without it, the view follows the run.
   *
   * @default null
   */
  stop?: number | null;
  /**
   * Follow only this many of the newest steps, in place of `start` and `stop`.
   *
   * @default null
   */
  last?: number | null;
  /**
   * The maximum number of buckets in the view.
   *
   * @default 600
   */
  buckets?: number;
}
/**
 * Acknowledges every frame up to and including `frame`.
 */
export interface Ack {
  /**
   * @default "ack"
   */
  type: "ack";
  frame: number;
}
/**
 * The body of `POST /api/runs/{id}/forks` and of `POST /api/runs/{id}/what-if`.
 */
export interface ForkRequest {
  /**
   * The fork is the parent as it was before this step ran, and after the commands of that step. By default, now.
   *
   * @default null
   */
  step?: number | null;
  /**
   * The intervention: commands applied to the fork at `step`.
   *
   * @maxItems 1000
   * @default []
   */
  commands?: (
    | SwitchRegimeInput
    | CycleRegimesInput
    | DefineRegimeInput
    | ResetInput
    | FreezeInput
    | UnfreezeInput
    | SaveInput
    | RestoreInput
    | ReseedInput
    | SetInput
    | EvaluateInput
    | CancelInput
    | PauseInput
    | ResumeInput
    | AdvanceInput
    | SetPaceInput
    | ExtendInput
    | StopInput
    | EditStateInput
  )[];
  /**
   * Also apply the parent's later interactive commands at the same steps, so that only `commands` differ.
   *
   * @default true
   */
  follow_parent?: boolean;
  /**
   * The number of steps to run. By default 50,000, or for a single fork the remaining budget if larger.
   *
   * @default null
   */
  steps?: number | null;
  /**
   * Steps per second, or null for full speed. By default the parent's.
   *
   * @default "parent"
   */
  pace?: number | "parent" | null;
  /**
   * A label for the list of runs.
   *
   * @default null
   */
  name?: string | null;
}
export interface InspectionQuery {
  /**
   * @default null
   */
  step?: number | null;
  /**
   * @default null
   */
  baseline?: number | null;
  /**
   * @default null
   */
  x?: number | null;
  /**
   * @default null
   */
  y?: number | null;
  /**
   * @default 0
   */
  action?: number;
}
/**
 * The body of `POST /api/experiments/what-if`: the ids of two forks from the same step.
 */
export interface RepeatRequest {
  control: string;
  treated: string;
  /**
   * @default 30
   */
  seeds?: number;
}
/**
 * The body of `POST /api/runs/{id}/diagnoses`.
 */
export interface DiagnosisRequestInput {
  /**
   * Diagnose the run as it was before this step ran, and after the commands of that step. By default, now.
   *
   * @default null
   */
  step?: number | null;
  /**
   * The number of steps over which each replica is measured.
   *
   * @default 10000
   */
  horizon?: number;
  /**
   * The number of fresh replicas that confirm the finalists. Screening uses up to half as many.
   *
   * @default 24
   */
  replicas?: number;
  /**
   * Additional candidates, each a list of commands or a single command.
   *
   * @maxItems 64
   * @default []
   */
  candidates?: [
    (
      | SwitchRegimeInput
      | CycleRegimesInput
      | DefineRegimeInput
      | ResetInput
      | FreezeInput
      | UnfreezeInput
      | SaveInput
      | RestoreInput
      | ReseedInput
      | SetInput
      | EvaluateInput
      | CancelInput
      | PauseInput
      | ResumeInput
      | AdvanceInput
      | SetPaceInput
      | ExtendInput
      | StopInput
      | EditStateInput
    ),
    ...(
      | SwitchRegimeInput
      | CycleRegimesInput
      | DefineRegimeInput
      | ResetInput
      | FreezeInput
      | UnfreezeInput
      | SaveInput
      | RestoreInput
      | ReseedInput
      | SetInput
      | EvaluateInput
      | CancelInput
      | PauseInput
      | ResumeInput
      | AdvanceInput
      | SetPaceInput
      | ExtendInput
      | StopInput
      | EditStateInput
    )[]
  ][];
  /**
   * Whether to try the built-in candidates that suit the agent.
   *
   * @default true
   */
  built_in?: boolean;
}
/**
 * The body of `POST /api/runs/{id}/diagnoses/{id}/experiments`.
 */
export interface RepeatRowRequest {
  /**
   * The commands of one row.
   *
   * @maxItems 32
   */
  commands: [
    (
      | SwitchRegimeInput
      | CycleRegimesInput
      | DefineRegimeInput
      | ResetInput
      | FreezeInput
      | UnfreezeInput
      | SaveInput
      | RestoreInput
      | ReseedInput
      | SetInput
      | EvaluateInput
      | CancelInput
      | PauseInput
      | ResumeInput
      | AdvanceInput
      | SetPaceInput
      | ExtendInput
      | StopInput
      | EditStateInput
    ),
    ...(
      | SwitchRegimeInput
      | CycleRegimesInput
      | DefineRegimeInput
      | ResetInput
      | FreezeInput
      | UnfreezeInput
      | SaveInput
      | RestoreInput
      | ReseedInput
      | SetInput
      | EvaluateInput
      | CancelInput
      | PauseInput
      | ResumeInput
      | AdvanceInput
      | SetPaceInput
      | ExtendInput
      | StopInput
      | EditStateInput
    )[]
  ];
  /**
   * @default 30
   */
  seeds?: number;
}
