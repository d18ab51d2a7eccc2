import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/editors.css";
import "./styles/charts.css";
import "./styles/branches.css";
import "./styles/diagnosis.css";
import "./styles/inspection.css";
import { Dashboard } from "./dashboard";
import type { Mount } from "./protocol";
import { setUrlParameter } from "./urls";

interface Host {
  data: Mount;
  parentElement: ShadowRoot;
}

const dashboards = new WeakMap<ShadowRoot, Dashboard>();

/** Streamlit calls this again, with no clean-up between, whenever the data or the theme changes. */
export default function mount({ data, parentElement }: Host): () => void {
  const unmount = () => {
    dashboards.get(parentElement)?.close();
    dashboards.delete(parentElement);
  };
  if (dashboards.get(parentElement)?.mount.runs.join() !== data.runs.join()) {
    unmount();
    dashboards.set(parentElement, new Dashboard(parentElement, data));
    if (data.page === "live") setUrlParameter("run", data.runs[0] as string);
  }
  dashboards.get(parentElement)?.applyTheme();
  return unmount;
}
