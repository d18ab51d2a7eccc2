// Colours. Page colours come from Streamlit; data colours follow Okabe and Ito's colour-blind-safe palette.

const SERIES = {
  light: ["#0072b2", "#d97c00", "#009467", "#c4609a", "#3fa5de", "#8a7a00", "#5f6b7a", "#6f4bb8"],
  dark: ["#56b4e9", "#f0a830", "#2fc79a", "#e08fbd", "#b5e0f7", "#f0e442", "#a3adba", "#a98cf0"],
};
// Ordered differently from the series, so that the first regimes contrast with the first lines.
const REGIMES = [
  "#cc79a7",
  "#009e73",
  "#e69f00",
  "#56b4e9",
  "#d55e00",
  "#8c6fe0",
  "#bfb300",
  "#0072b2",
  "#a0714f",
  "#44bfb4",
  "#aa3377",
  "#7fa650",
];

export interface Theme {
  dark: boolean;
  font: string;
  text: string;
  background: string;
  muted: string;
  grid: string;
  error: string;
}

export function readTheme(root: HTMLElement): Theme {
  const style = getComputedStyle(root);
  const [red = 0, green = 0, blue = 0] = (style.color.match(/[\d.]+/g) ?? []).map(Number);
  const dark = red + green + blue > 384;
  return {
    dark,
    font: style.fontFamily,
    text: style.color,
    background: style.getPropertyValue("--st-background-color"),
    muted: dark ? "#98a3b3" : "#5d6877",
    grid: dark ? "#ffffff12" : "#1c243012",
    error: dark ? "#ff8552" : "#bf4300",
  };
}

export function getSeriesColor(index: number, dark: boolean): string {
  const palette = dark ? SERIES.dark : SERIES.light;
  return palette[index % palette.length] as string;
}

/** Returns the series colour as a CSS value that follows the theme. */
export const getSeriesCssColor = (index: number): string =>
  `light-dark(${getSeriesColor(index, false)}, ${getSeriesColor(index, true)})`;

/** Returns the letter that identifies the compared run at `index`. */
export const getRunLetter = (index: number): string => String.fromCharCode(65 + index);

export const SERIES_COLOR_COUNT = SERIES.light.length;

/** Returns the colour of the regime at `index` in the run's list. The base regime, at 0, is grey. */
export const getRegimeColor = (index: number): string =>
  index <= 0 ? "#8b95a3" : (REGIMES[(index - 1) % REGIMES.length] as string);
