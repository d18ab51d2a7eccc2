// A one-line summary of a run's agent: algorithm, recipe, networks, optimizer and overrides of the recipe.

import { createElement, setText } from "../dom";
import { formatCount } from "../numbers";
import type { AgentConfig, RunSpec } from "../protocol";
import type { RunProfile } from "../stream/profile";
import type { LiveRun } from "../stream/run";

const NETWORK_FIELDS = ["hidden", "actor_network", "critic_network"];
const CONVOLUTIONAL = ["minatar", "atari"];

export class AgentSummary {
  private readonly summary = createElement("span");
  readonly root = createElement(
    "div",
    { class: "agent-summary", role: "group", "aria-label": "Agent configuration" },
    this.summary,
  );

  /** The Compare page sets `showsAblations` to false, since it already lists the fields that differ. */
  constructor(
    private readonly run: LiveRun,
    private readonly showsAblations: boolean,
  ) {}

  update(): void {
    const { profile, hello } = this.run;
    if (profile === null || hello === null) return;
    const { spec } = hello.run;
    const { agent_title, recipe, features, config, optimizer } = profile;
    if (profile.attachment) {
      const title = spec.agent === "script" ? "Attached script" : `${agent_title} in an attached script`;
      setText(this.summary, `${title} · It cannot be forked, diagnosed or inspected, as its state is in the script`);
      return;
    }
    const words = [
      agent_title,
      `recipe ${recipe}`,
      ...(spec.preset ? [`${spec.preset} preset`] : []),
      describeNetworks(profile),
    ];
    const memory = profile.memory === "none" ? [] : [`${profile.memory} memory`];
    const grain = spec.grain > 1 ? [`recorded in rows of ${formatCount(spec.grain)} steps`] : [];
    setText(this.summary, [...words, optimizer.title, ...memory, ...grain].join(" · "));
    if (this.summary.title) return;
    const fields = (Object.keys(config) as (keyof AgentConfig)[]).filter(
      (name) => !NETWORK_FIELDS.includes(name) && (name !== "trace_cut" || features.includes("trace_cut")),
    );
    this.summary.title = fields.map((name) => `${name} = ${config[name]}`).join("\n");
    const overridden = ([...fields, "lam"] satisfies (keyof RunSpec)[]).filter((name) => spec[name] !== null);
    const attributes = { class: "tag", title: "Set by the scenario, overriding the recipe's default" };
    if (this.showsAblations)
      this.root.append(...overridden.map((name) => createElement("span", attributes, `${name} = ${spec[name]}`)));
  }
}

function describeNetworks({ config, parts }: RunProfile): string {
  const widths = config.hidden.join("×");
  const describeNetwork = (name: string) => {
    if (name === "mlp") return widths ? `MLP ${widths}` : "linear";
    return CONVOLUTIONAL.includes(name) ? `${name} convolutions${widths && ` + ${widths}`} (torch)` : `${name} (torch)`;
  };
  const [actor, critic] = [describeNetwork(config.actor_network), describeNetwork(config.critic_network)];
  return parts.includes("actor") && actor !== critic ? `actor ${actor}, critic ${critic}` : critic;
}
