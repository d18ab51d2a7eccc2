"""Stream TD's error under each input preprocessing: `python -m benchmarks.prediction ETTh1.csv`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from streamx_core import Run

SEEDS = 5
ROWS = 17_420
ETT_COLUMNS = ("OT", "HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL")
SETTINGS = [
    ("deviation", "changes"),
    ("raw", "changes"),
    ("deviation", "levels"),
    ("raw", "levels"),
    ("smoothed", "levels"),
]


def write_synthetic_series(directory: Path) -> dict[str, Path]:
    """Write CSV files with a target y and six columns of noise into `directory`, and return them by name."""
    rng, rows = np.random.default_rng(1), np.arange(ROWS)
    targets = {
        "walk": rng.normal(size=ROWS).cumsum(),
        "noise": rng.normal(size=ROWS),
        "wave": np.sin(rows / 8) + 0.1 * rng.normal(size=ROWS),
        "AR(1)": lfilter([1], [1, -0.9], rng.normal(size=ROWS)),
        "trend": 0.01 * rows + rng.normal(size=ROWS),
        "slow wave": np.sin(rows / 50),
    }
    for name, y in targets.items():
        table = np.c_[y, rng.normal(size=(ROWS, 6))]
        np.savetxt(directory / name, table, delimiter=",", header="y,a,b,c,d,e,f", comments="")
    return {name: directory / name for name in targets}


def compute_errors(file: Path, target: str, gamma: float) -> tuple[np.ndarray, float]:
    """Return the RMSE over the second half for each setting and seed, and that of predicting the last value."""
    series, rmse = {"file": str(file), "target": target}, np.empty((len(SETTINGS), SEEDS))
    for index, seed in np.ndindex(rmse.shape):
        view, learn = SETTINGS[index]
        run = Run({"series": series | {"view": view, "learn": learn}, "gamma": gamma, "seed": seed})
        series["sha256"] = run.spec.series.sha256  # Avoids reading the file again.
        block, half = run.advance(run.spec.steps), run.spec.steps // 2
        rmse[index, seed] = np.sqrt(np.nanmean((block["prediction"] - block["realised"])[half:] ** 2))
    return rmse, np.sqrt(np.nanmean((block["reward"][half - 1 : -1] - block["realised"][half:]) ** 2))


def main(ett_file: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        synthetic_files = write_synthetic_series(Path(directory))
        print(f"| γ | `view`, `learn` | OT | Other six | {' | '.join(synthetic_files)} |")
        print(f"{'|---' * (4 + len(synthetic_files))}|")
        for gamma in (0.99, 0.9, 0.0):
            results = [compute_errors(ett_file, column, gamma) for column in ETT_COLUMNS]
            results += [compute_errors(file, "y", gamma) for file in synthetic_files.values()]
            ratios = np.array([rmse.mean(axis=1) / baseline for rmse, baseline in results]).T
            for setting, row in zip(SETTINGS, ratios, strict=True):
                cells = " | ".join(f"{ratio:.2f}" for ratio in (row[0], row[1:7].mean(), *row[7:]))
                print(f"| {gamma:g} | {', '.join(setting)} | {cells} |", flush=True)
            print(f"OT at {gamma:g}: last value {results[0][1]:.3f}\n{results[0][0].round(3)}", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
