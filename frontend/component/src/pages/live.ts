// The page for one run, with all its controls.

import { BeliefFigure } from "../charts/belief-figure";
import { createRunCatalog } from "../charts/catalog";
import { type Curve, getDimensionCurves, getLayerCurves, getSeriesCurves } from "../charts/curves";
import { DimensionSelection } from "../charts/dimensions";
import type { Figure } from "../charts/figure";
import { HeatFigure } from "../charts/heat-figure";
import { LastSwitchButtons } from "../charts/last-switch";
import { LineFigure } from "../charts/line-figure";
import { PanelGrid } from "../charts/panel-grid";
import type { Panel } from "../charts/panels";
import { Toolbar } from "../charts/toolbar";
import { CommandEditor, type CommandTarget } from "../commands/editor";
import { AgentSummary } from "../controls/agent-summary";
import { CommandSender } from "../controls/command-sender";
import { LearnerTags } from "../controls/learner-tags";
import { describeOrigin } from "../controls/origin";
import { PictureView } from "../controls/picture";
import { Sidebar } from "../controls/sidebar";
import { StatusView } from "../controls/status";
import { DiagnosisDialog } from "../diagnosis/dialog";
import { createButton, createElement } from "../dom";
import { ForkPanel } from "../forks/fork-panel";
import { InspectionDialog } from "../inspection/dialog";
import type { SignalInfo } from "../protocol";
import { PROBED_GROUP } from "../stream/history";
import type { LiveRun } from "../stream/run";
import type { Theme } from "../theme";
import { getComparePageUrl, getRunPath } from "../urls";
import type { Page, PageContext } from "./page";

export class LivePage implements Page {
  readonly children: HTMLElement[];
  readonly grid: PanelGrid;
  readonly isCovered: () => boolean;
  private readonly picture: PictureView;
  private readonly status: StatusView;
  private readonly sidebar: Sidebar;
  private readonly toolbar: Toolbar;
  private readonly editor: CommandEditor;
  private readonly fork: ForkPanel;
  private readonly diagnosis: DiagnosisDialog;
  private readonly learner: LearnerTags;
  private readonly agentSummary: AgentSummary;
  private readonly downloads: HTMLElement[];
  private readonly interveneButton: HTMLButtonElement;
  private readonly whatIfButton: HTMLButtonElement;
  private readonly dimensions: DimensionSelection;
  private readonly lastSwitch: LastSwitchButtons;

  constructor(
    private readonly context: PageContext,
    private readonly run: LiveRun,
  ) {
    const { mount, hello, viewport, redraw } = context;
    // An attached run cannot be replayed, so it has no scenario, forks, diagnoses or inspection.
    const { attached } = hello.run;
    const sender = new CommandSender([run]);
    const interventionTarget: CommandTarget = {
      title: "Intervene",
      submitLabel: "Send",
      immediateLabel: "immediately",
      live: true,
      submit: (label, command) => sender.sendNow(label, () => command, command.command),
    };
    const createDownloadLink = (label: string, path: string, title: string) =>
      createElement("a", { href: `${getRunPath(run.id)}/${path}`, download: "", title }, label);
    this.downloads = attached
      ? []
      : [createDownloadLink("Scenario", "scenario", "Download a scenario file that reproduces this run")];
    if (hello.run.spec.series)
      this.downloads.push(createDownloadLink("Data", "data", "Download the scenario's CSV file"));
    this.status = new StatusView(run, ...this.downloads);
    this.agentSummary = new AgentSummary(run, true);
    this.picture = new PictureView(redraw);
    this.editor = new CommandEditor(run, mount.forms, sender.timing);
    this.fork = new ForkPanel(run, mount.forms.fork, this.editor, redraw);
    this.learner = new LearnerTags(run, sender, (command, values) =>
      this.editor.open(interventionTarget, command, values),
    );
    this.interveneButton = createButton("Intervene…", () => this.editor.open(interventionTarget), {
      class: "grow",
      title: "Reset, freeze, save, restore, set, drift, cycle or evaluate",
    });
    this.whatIfButton = createButton("What if…", () => this.fork.selectStep(run.switches.at(-1) ?? run.step), {
      class: "grow",
      title: "Fork one step with and without an intervention. You can also click a chart",
    });
    const inspection = new InspectionDialog(run, hello.run.environment);
    this.fork.stepActions.append(inspection.createButton("Inspect this step", () => this.fork.step));
    this.diagnosis = new DiagnosisDialog(run, sender, this.editor);
    const dialogs = [inspection.root, this.diagnosis.root];
    for (const dialog of dialogs) dialog.addEventListener("close", redraw);
    this.isCovered = () => dialogs.some(({ open }) => open);
    this.fork.root.append(createButton("Diagnose this step", () => this.diagnosis.diagnoseStep(this.fork.step)));
    const actions = [this.interveneButton, ...(attached ? [] : [this.whatIfButton, inspection.createButton()])];
    const top = [this.status.root, this.picture.root];
    this.sidebar = new Sidebar(run, hello, mount.forms, viewport, sender, { top, actions });
    this.dimensions = new DimensionSelection(hello.run.environment.observation_labels, redraw);
    this.lastSwitch = new LastSwitchButtons([run], viewport);
    const layout = { histogramRun: run, createFigure: this.createFigure, pin: attached ? undefined : this.fork };
    this.grid = new PanelGrid([run], layout, viewport, redraw);
    this.toolbar = new Toolbar(
      viewport,
      [this.lastSwitch.createButton(), this.lastSwitch.createRecoveryButton()],
      attached ? "Drag to zoom" : "Drag to zoom, click to fork",
      this.grid.picker,
    );
    const bar = createElement(
      "div",
      { class: "bar" },
      this.toolbar.root,
      createElement(
        "div",
        { class: "tags" },
        attached ? null : this.diagnosis.createButtons(),
        this.agentSummary.root,
        this.learner.root,
      ),
      this.createLineage(),
      this.status.notice,
    );
    this.children = [
      this.fork.root,
      this.sidebar.root,
      createElement("main", {}, bar, this.grid.root),
      this.editor.root,
      inspection.root,
      this.diagnosis.root,
    ];
  }

  update(logChanged: boolean): void {
    this.status.update();
    this.sidebar.update(logChanged);
    this.toolbar.update();
    this.diagnosis.update();
    const { acceptsCommands, displayStatus, history, profile } = this.run;
    this.dimensions.update(history);
    this.interveneButton.disabled = this.learner.root.disabled = !acceptsCommands;
    // A failed run can still be forked, from before its failure.
    this.whatIfButton.disabled = displayStatus === "gone";
    for (const link of this.downloads) link.hidden = displayStatus === "gone";
    if (displayStatus === "gone" && this.fork.step !== null) this.fork.close();
    if (!logChanged) return;
    this.lastSwitch.revealNewSwitch(this.run);
    if (profile) this.grid.setCatalog(createRunCatalog(profile));
    for (const view of [this.agentSummary, this.learner, this.editor, this.fork, this.lastSwitch]) view.update();
  }

  draw(theme: Theme): void {
    this.picture.draw(this.run.picture, theme);
  }

  handleEscape(): void {
    this.fork.close();
  }

  destroy(): void {
    this.picture.destroy();
    this.diagnosis.destroy();
  }

  private createLineage(): HTMLElement | null {
    const { origin, parent_title } = this.context.hello.run;
    if (origin === null) return null;
    const compare = createElement("a", { href: getComparePageUrl([origin.parent, this.run.id]) }, "Compare with it");
    return createElement("p", { class: "lineage" }, describeOrigin(origin, parent_title ?? "a deleted run"), compare);
  }

  private createFigure = (panel: Panel, signals: SignalInfo[]): { figure: Figure; tools: HTMLElement[] } => {
    const { dimensions, context } = this;
    const { history } = this.run;
    const sample = signals.find(({ name }) => context.hello.samples.some((signal) => signal.name === name));
    const createLineFigure = (curves: () => Curve[], ...tools: HTMLElement[]) => ({
      figure: new LineFigure(panel, signals, curves, context.redraw),
      tools,
    });
    if (panel.lanes) return { figure: new BeliefFigure(this.run), tools: [] };
    if (!sample)
      return createLineFigure(
        () => getSeriesCurves(panel, signals, history),
        ...(panel.transient ? [this.lastSwitch.createButton()] : []),
      );
    if (panel.heatLimit) return { figure: new HeatFigure(sample, panel.heatLimit, dimensions, history), tools: [] };
    if (sample.group === PROBED_GROUP) return createLineFigure(() => getLayerCurves(sample, history));
    return createLineFigure(
      () => getDimensionCurves(sample, dimensions, history),
      ...(dimensions.exceedsPalette ? [dimensions.createPicker()] : []),
    );
  };
}
