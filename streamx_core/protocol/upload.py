"""The locations of a server's CSV files, and its response to an upload."""

import re

from streamx_core.protocol.messages import Message

MAX_UPLOAD_BYTES = 200 * 2**20
UPLOADS_DIRECTORY = ".uploads"
# The name of the CSV file in a run directory.
DATA_FILE = "data.csv"
# A server sets this environment variable to its data directory, for itself and its subprocesses. Scenarios can then
# read only CSV files in that directory, whichever request they came from.
SERVED_DIRECTORY_VARIABLE = "STREAMX_SERVED_FOLDER"


def is_data_file(name: str) -> bool:
    """Return whether `name` is a run's or an experiment's copy of a CSV file: `data.csv` or `data-N.csv`."""
    return re.fullmatch(r"data(-\d+)?\.csv", name) is not None


class Upload(Message):
    """A CSV file that the server has parsed and keeps for one day."""

    file: str
    """The value for a scenario's `series.file`."""
    rows: int
    columns: list[str]
    """The names of the usable numeric columns."""
    notes: list[str]
    """Notes on how the file was parsed."""
    problems: list[str]
    """The reasons why other numeric columns are excluded from `columns`."""
    preview: list[list[str | float | None]]
    """The names of the time columns and of `columns`, then their values in the oldest and newest rows."""
