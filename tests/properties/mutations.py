"""Strategies that mutate a valid document slightly, which exercises more validation than random data does."""

import copy
import datetime
import math
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from streamx_core.config.commands import COMMANDS

EVERY_COMMAND = [
    {"command": "define_regime", "regime": "mine", "definition": {"physics": {"gravity": 2}, "reward": {"sign": -1}}},
    {"command": "switch_regime", "regime": "heavy", "over": 20, "id": "first"},
    {"command": "cycle_regimes", "regimes": ["base", "inverted"], "every": 30, "over": 5, "switches": 4, "id": "loop"},
    {"command": "reset", "parts": ["critic_trace"], "after": "switch_regime", "delay": 3, "repeat": True},
    {"command": "freeze", "parts": ["obs_stats", "actor"], "after": "first", "delay": 10},
    {"command": "unfreeze", "parts": ["actor"], "at": 150},
    {"command": "save", "name": "early"},
    {"command": "restore", "name": "early", "parts": ["critic", "optimizer"], "at": 160},
    {"command": "set", "lam": 0.5, "critic_kappa": 4, "optimizer": "adam", "obs_half_life": 100, "steps": 40},
    {"command": "reseed", "seed": 7, "at": 120},
    {"command": "evaluate", "regime": "base", "episodes": 2},
    {"command": "cancel", "target": "loop", "at": 100},
    {"command": "pause", "at": 170},
    {"command": "resume"},
    {"command": "advance", "steps": 5},
    {"command": "set_pace", "pace": 500},
    {"command": "extend", "steps": 10},
    {"command": "stop", "at": 10**9},
]
assert {command["command"] for command in EVERY_COMMAND} == COMMANDS.keys()

_EDGE_NUMBERS = [0, 1, -1, 2, 0.5, -0.0, 1e-320, 1e6, 10**12, 1e308, 2**63, 10**400, math.inf, math.nan]
_EDGE_STRINGS = [
    "",
    " ",
    "1",
    "base",
    "first",
    "early",
    "detection",
    "switch_regime",
    "os:system",
    "../x",
    "\0",
    "'<b>=é😀",
]
_SCALARS = (
    st.sampled_from(_EDGE_NUMBERS) | st.sampled_from(_EDGE_STRINGS) | st.booleans() | st.floats() | st.text(max_size=8)
)
JSON_ONLY = st.sampled_from([None, "\ud800"])
TOML_ONLY = st.just(datetime.date(2024, 1, 2))


def deterministic_settings(example_count):
    """Return settings that try the same examples every time. `STREAMX_EXAMPLES=20` tries twenty times as many."""
    return settings(
        max_examples=example_count * int(os.environ.get("STREAMX_EXAMPLES", "1")),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def _iter_locations(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _iter_locations(value[key])


@st.composite
def mutate_value(draw, document, extra_scalars):
    """Draw a copy of `document` in which one or two values are replaced, removed or added."""
    scalars = _SCALARS | extra_scalars
    values = st.one_of(scalars, scalars, st.lists(scalars, max_size=5), st.dictionaries(st.text(max_size=3), scalars))
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 2))):
        if locations := list(_iter_locations(document)):
            container, key = locations[draw(st.integers(0, len(locations) - 1))]
            match draw(st.sampled_from(["replace", "replace", "drop", "add"])), container:
                case "drop", _:
                    del container[key]
                case "add", dict():
                    container[draw(st.sampled_from(["at", "id", "after", "delay", "repeat", "steps"]))] = draw(values)
                case "add", list():
                    container.append(copy.deepcopy(container[key]))
                case _:
                    container[key] = draw(values)
    return document


@st.composite
def mutate_bytes(draw, text):
    """Draw the bytes of `text`, with a few of them replaced."""
    data = text.encode()
    start = draw(st.integers(0, len(data)))
    inserted = draw(st.binary(max_size=3) | st.text("[]{}\"'=,.:\n\r#-e019 ", max_size=3).map(str.encode))
    return data[:start] + inserted + data[start + draw(st.integers(0, 4)) :]
