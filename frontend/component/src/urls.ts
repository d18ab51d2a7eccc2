// URLs of the pages and the API. They are relative, so that they work under any base path.

const buildRunQuery = (ids: string[]): string => new URLSearchParams(ids.map((id) => ["run", id])).toString();

export const RUNS_PATH = "api/runs";

export const getRunPath = (id: string): string => `${RUNS_PATH}/${encodeURIComponent(id)}`;

export const getComparisonPath = (ids: string[]): string => `api/comparison?${buildRunQuery(ids)}`;

export const getStreamUrl = (id: string): string =>
  new URL(`${getRunPath(id)}/stream`, location.href).href.replace(/^http/, "ws");

export const getLivePageUrl = (id: string): string => `./?${buildRunQuery([id])}`;

export const getUrlParameter = (name: string): string | null => new URLSearchParams(location.search).get(name);

/**
 * Sets one parameter of the page's URL, or removes it if `value` is null, and keeps the others. It adds no history
 * entry, whereas `st.query_params` would add one with the previous page's path.
 */
export function setUrlParameter(name: string, value: string | null): void {
  if (getUrlParameter(name) === value) return;
  const url = new URL(location.href);
  if (value === null) url.searchParams.delete(name);
  else url.searchParams.set(name, value);
  // These separators are valid in a query, and more readable unescaped.
  url.search = url.search.replace(/%2C|%3A/g, decodeURIComponent);
  history.replaceState(history.state, "", url);
}

export const getUrlList = (name: string): string[] => getUrlParameter(name)?.split(",").filter(Boolean) ?? [];

export const setUrlList = (name: string, items: Iterable<string | number>): void =>
  setUrlParameter(name, [...items].join() || null);

export const getComparePageUrl = (ids: string[]): string => `compare?${buildRunQuery(ids)}`;

export const REPEAT_PATH = "api/experiments/what-if";

export const getExperimentPageUrl = (id: string): string => `experiments?${new URLSearchParams({ experiment: id })}`;
