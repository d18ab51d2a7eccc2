"""Reads lines of text as a CSV file."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from streamx_core.config.run_spec import SeriesSpec
from streamx_core.errors import InputError
from streamx_core.series.loading import load_series


def read_lines(lines, target="Sales", end="\n", **options):
    """Return the series, after checking that its inferred options reproduce it."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "data.csv")
        path.write_bytes(end.join([*lines, ""]).encode())
        series = load_series(SeriesSpec(file=str(path), target=target, **options))
        reread = load_series(SeriesSpec(file=str(path), target=target, **dict(series.table.options)))
    np.testing.assert_array_equal(reread.rows, series.rows)
    assert (reread.names, reread.table.options) == (series.names, series.table.options)
    return series


def get_rejection(lines, target="Sales", **options):
    with pytest.raises(InputError) as caught:
        read_lines(lines, target, **options)
    return str(caught.value)
