// The properties of a run that determine its panels and controls.

import type {
  AgentConfig,
  HelloMessage,
  Hyperparameters,
  LearnerInfo,
  OptimizerInfo,
  RunCapabilities,
  RunSpec,
} from "../protocol";

export type Part = LearnerInfo["parts"][number];

export interface RunProfile extends RunCapabilities {
  config: AgentConfig;
  parts: Part[];
  hyperparameters: Hyperparameters;
  /** The current optimizer. */
  optimizer: OptimizerInfo;
  onSeries: boolean;
  probeInterval: number;
  memory: RunSpec["memory"];
  detectsChanges: boolean;
}

export const isOnSeries = ({ run }: HelloMessage): boolean => run.spec.series !== null;

export function createProfile(hello: HelloMessage, learner: LearnerInfo, capabilities: RunCapabilities): RunProfile {
  return {
    ...capabilities,
    config: learner.design,
    parts: learner.parts,
    hyperparameters: learner.hyperparameters,
    optimizer: capabilities.optimizers.at(-1) as OptimizerInfo,
    onSeries: isOnSeries(hello),
    probeInterval: hello.run.spec.probe_interval,
    memory: hello.run.spec.memory,
    detectsChanges: Boolean(learner.memory?.score),
  };
}

/** Returns the parts that are eligibility traces, or none if λ has always been 0. */
export const getActiveTraces = ({ parts, uses_traces }: RunProfile): Part[] =>
  parts.filter((part) => uses_traces && part.endsWith("_trace"));

/** Returns whether `name` is a hyperparameter that `learner`'s agent does not have. */
export const isUnsupportedSetting = (learner: LearnerInfo | null, name: string): boolean =>
  learner !== null && name in learner.hyperparameters && !learner.settable.includes(name);
