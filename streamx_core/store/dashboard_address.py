"""The file in a data directory that says where its dashboard is, so that `show_run` need not start a second one."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pydantic import BaseModel, Field, ValidationError

from streamx_core.store.folder import write_document

_FILE_NAME = ".dashboard.json"


class _Address(BaseModel, frozen=True):
    url: str = Field(pattern=r"^http://[\w.:\[\]-]+$")
    """It never has the token."""
    hostname: str
    pid: int = Field(gt=0)
    start_time: float


@contextmanager
def announce_dashboard(data_directory: Path, url: str) -> Iterator[None]:
    path, start_time = data_directory / _FILE_NAME, psutil.Process().create_time()
    # A read-only directory can still be viewed.
    with suppress(OSError, ValidationError):
        write_document(path, _Address(url=url, hostname=socket.gethostname(), pid=os.getpid(), start_time=start_time))
    try:
        yield
    finally:
        with suppress(OSError):
            if find_dashboard(data_directory) == url:
                path.unlink()


def find_dashboard(data_directory: Path) -> str | None:
    """Return the URL of a dashboard on this machine that serves `data_directory`, or None."""
    with suppress(OSError, ValidationError, psutil.Error):
        address = _Address.model_validate_json((data_directory / _FILE_NAME).read_bytes())
        if address.hostname == socket.gethostname():
            process = psutil.Process(address.pid)
            # The start time tells a killed server from another process that has its id.
            if abs(process.create_time() - address.start_time) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return address.url
    return None
