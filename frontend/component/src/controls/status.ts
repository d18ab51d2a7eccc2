// The run's name and state, with a notice for states that need an explanation.

import { createElement, setText } from "../dom";
import { formatCount, formatSpeed } from "../numbers";
import type { LearnerInfo } from "../protocol";
import { isOnSeries, isUnsupportedSetting } from "../stream/profile";
import type { DisplayStatus, LiveRun } from "../stream/run";

const NOTICES: Partial<Record<DisplayStatus, string>> = {
  connecting: "Waiting for the backend. This page will open automatically.",
  compiling: "Compiling for this network's shape. This happens once; later runs of the same shape start immediately.",
  stalled: "Stalled: no new steps are arriving. The charts show the last steps received.",
  reconnecting: "The connection was lost. Reconnecting…",
  gone: "There is no such run. It may have been deleted: choose another under Runs.",
  finished: "The run has used its step budget. Extend it to continue.",
  ended: "The script has ended.",
  stopped: "The run was stopped. Extend it to continue.",
};

export function getNotice({ displayStatus, state, streamError, hello, profile }: LiveRun): string {
  const failure = `The run failed: ${state?.error ?? "no cause was given"}`;
  let notice = displayStatus === "failed" ? failure : (NOTICES[displayStatus] ?? "");
  if (displayStatus === "ended" && state?.error) notice = state.error;
  if (displayStatus === "paused" && state?.paused_for) notice = `The run has paused: ${state.paused_for}.`;
  if (displayStatus === "finished" && hello && isOnSeries(hello))
    notice = "The run has finished. It can be extended only if the series has more rows.";
  const isIdle = ["paused", "finished", "stopped"].includes(displayStatus);
  if (isIdle && profile?.missing_plugins) notice = `${profile.missing_plugins}.`;
  return displayStatus === "gone" ? notice : (streamError ?? notice);
}

export class StatusView {
  private readonly name = createElement("h2");
  private readonly badge = createElement("span", { class: "badge" });
  private readonly subtitle = createElement("p", { class: "subtitle" });
  private readonly exactness = createElement("p", {
    class: "exactness",
    hidden: "",
    title: "The run was continued from a state that could not be recomputed exactly. The command log gives the cause.",
  });
  private readonly step = createElement("b", { class: "step" });
  private readonly budget = createElement("span", { class: "grow" });
  private readonly speed = createElement("span");
  private readonly progress = createElement("progress", { "aria-label": "Fraction of the step budget used" });
  readonly notice = createElement("p", { class: "notice", role: "alert" });
  readonly root: HTMLElement;

  constructor(
    private readonly run: LiveRun,
    ...links: HTMLElement[]
  ) {
    this.root = createElement(
      "section",
      { class: "status", "aria-label": "Run" },
      createElement("div", { class: "row" }, this.name, this.badge),
      createElement("div", { class: "row links" }, this.subtitle, ...links),
      this.progress,
      createElement("div", { class: "row counts" }, this.step, this.budget, this.speed),
      this.exactness,
    );
  }

  update(): void {
    const { displayStatus, state, step } = this.run;
    setText(this.badge, displayStatus);
    if (this.badge.dataset.status !== displayStatus)
      this.badge.dataset.status = this.notice.dataset.status = displayStatus;
    setText(this.notice, getNotice(this.run));
    setText(this.name, this.run.title);
    if (state === null) return;
    this.name.title = this.run.title;
    setText(
      this.subtitle,
      [
        ...(this.run.title.includes(state.env) || state.env === "none" ? [] : [state.env]),
        state.attached ? "attached" : `seed ${state.seed}`,
      ].join(" · "),
    );
    const { hello, learner } = this.run;
    if (hello && learner && !state.attached) this.subtitle.title ||= formatSettings(hello.run.spec, learner);
    this.exactness.hidden = state.exact_until === null;
    setText(this.exactness, `Exact only before step ${formatCount(state.exact_until ?? 0)}`);
    setText(this.step, formatCount(step));
    this.progress.hidden = state.attached && state.steps <= Math.max(state.step, 1);
    setText(this.budget, this.progress.hidden ? "steps" : `of ${formatCount(state.steps)} steps`);
    setText(this.speed, displayStatus === "running" ? `${formatSpeed(state.speed)}/s` : "");
    this.progress.value = step / Math.max(state.steps, 1);
  }
}

/** Formats the scalar and list settings of `spec`, one per line. */
function formatSettings(spec: object, learner: LearnerInfo): string {
  const isScalar = (value: unknown) => typeof value !== "object";
  return Object.entries(spec)
    .filter(([, value]) => isScalar(value) || (Array.isArray(value) && value.length > 0 && value.every(isScalar)))
    .filter(([name]) => !isUnsupportedSetting(learner, name))
    .map(([name, value]) => `${name} = ${value}`)
    .join("\n");
}
