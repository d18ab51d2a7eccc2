// Derives forms from the catalog that a run sends, so that a plugin needs no code here.

import { formatTick } from "../numbers";
import type { Catalog, DefinitionInfo, Form, FormField, ParameterInfo } from "../protocol";
import { formatSetting } from "./formatting";

const KINDS = { float: "number", int: "integer", bool: "flag", str: "text" } as const;
// Larger bounds only reject absurd input, and would clutter a form.
const MAX_DISPLAYED_BOUND = 1e6;

export function createCommandForms(catalog: Catalog): Form[] {
  return Object.values(catalog.commands).map(({ name, description, parameters }) => ({
    name,
    description,
    fields: parameters.map(createFormField),
    is_periodic: true,
  }));
}

/**
 * Returns the fields of "set": those of `fixedForm`, and the hyperparameters of `optimizers` and of the run's agent,
 * detector and signals.
 */
export function createSetFields(fixedForm: Form, catalog: Catalog, optimizers: DefinitionInfo[]): FormField[] {
  const { agents, detectors, signals } = catalog;
  const definitions = [...optimizers, ...[agents, detectors, signals].flatMap((table) => Object.values(table))];
  const parameters = new Map(definitions.flatMap(({ parameters }) => parameters.map((item) => [item.name, item])));
  const declaredFields = [...parameters.values()].map((parameter): FormField => {
    const field = createFormField(parameter);
    const defaultText = parameter.default === null ? "" : `default ${formatSetting(parameter.default)}`;
    // An empty field keeps the current value, so the default is only help text.
    return { ...field, default: null, required: false, bounds: [field.bounds, defaultText].filter(Boolean).join(", ") };
  });
  return fixedForm.fields.flatMap((field) =>
    field.name === "optimizer" ? [{ ...field, choices: Object.keys(catalog.optimizers) }, ...declaredFields] : field,
  );
}

function createFormField(parameter: ParameterInfo): FormField {
  const { name, description, type, is_list, choices, required } = parameter;
  const hasChoices = choices.length > 0;
  return {
    name,
    description,
    kind: is_list ? (hasChoices ? "choices" : "texts") : hasChoices ? "choice" : KINDS[type],
    item_kind: is_list ? KINDS[type] : null,
    choices,
    bounds: formatBounds(parameter),
    default: Array.isArray(parameter.default) ? parameter.default.map(String) : parameter.default,
    required,
  };
}

function formatBounds({ minimum, above, maximum, below }: ParameterInfo): string {
  return Object.entries({ "≥": minimum, ">": above, "≤": maximum, "<": below })
    .flatMap(([sign, bound]) =>
      bound !== null && Math.abs(bound) < MAX_DISPLAYED_BOUND ? `${sign} ${formatTick(bound)}` : [],
    )
    .join(", ");
}
