import runpy
import textwrap
from itertools import count
from pathlib import Path

import pytest

from streamx_core.config.catalog import get_catalog, set_catalog
from streamx_core.definitions.registry import DEFINITIONS

ROOT = Path(__file__).parents[3]
HEADER = "import math, random\nimport numpy as np\nfrom streamx_core import *\n"


@pytest.fixture(autouse=True)
def unregister_after_test():
    catalog, names = get_catalog(), set(DEFINITIONS)
    yield
    unregister_plugins(names, catalog)


def unregister_plugins(kept_names, catalog):
    for name in [name for name, (_, info) in DEFINITIONS.items() if info.module and name not in kept_names]:
        del DEFINITIONS[name]
    set_catalog(catalog)


@pytest.fixture
def unload_plugins():
    """Return a function that makes this process like one that was started without the test's plugins."""
    catalog, names = get_catalog(), set(DEFINITIONS)
    return lambda: unregister_plugins(names, catalog)


@pytest.fixture
def load_plugin():
    """Return `load_plugin(path)`, for a path from this directory or the repository's root."""

    def load(path):
        file = ROOT / path if "/" in path else Path(__file__).with_name(path)
        return runpy.run_path(str(file), run_name=file.stem)

    return load


@pytest.fixture
def load_source(tmp_path):
    """Return `load_source(code)`, which runs `code` as the module `plugin`, after three lines of imports."""
    numbers = count()

    def load(code):
        file = tmp_path / str(next(numbers)) / "plugin.py"
        file.parent.mkdir()
        file.write_text(HEADER + textwrap.dedent(code).lstrip("\n"), encoding="utf-8")
        namespace = {"__name__": "plugin"}
        exec(compile(file.read_text(encoding="utf-8"), str(file), "exec"), namespace)
        return namespace

    return load
