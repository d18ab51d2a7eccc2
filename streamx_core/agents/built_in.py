"""Importing this module registers every built-in definition. Running it rewrites their generated descriptions."""

# isort: off
# The catalog lists them in this order.
from streamx_core.agents.algorithms import stream_ac, stream_q, stream_sarsa, stream_td, stream_rac, avg, qrc  # noqa: F401
from streamx_core.learning.optimizers import obgd, adaptive_obgd, backtracking, max_normalized, sgd, adam  # noqa: F401
from streamx_core.learning.optimizers import intentional, adaptive_q  # noqa: F401
from streamx_core.agents import plasticity  # noqa: F401
from streamx_core.detection import detector  # noqa: F401

# isort: on
from streamx_core.config.catalog import BUILT_IN_FILE, KINDS, Catalog
from streamx_core.definitions.registry import DEFINITIONS


def format_catalog() -> str:
    """Return the contents of `BUILT_IN_FILE`, through which other processes know these definitions."""
    tables: dict[str, dict[str, object]] = {f"{kind}s": {} for kind in KINDS}
    for key, (_, info) in DEFINITIONS.items():
        if not info.module:
            tables[f"{key.split()[0]}s"][info.name] = info
    return Catalog.model_validate(tables).model_dump_json(indent=1, exclude_defaults=True) + "\n"


if __name__ == "__main__":
    BUILT_IN_FILE.write_text(format_catalog(), encoding="utf-8")
