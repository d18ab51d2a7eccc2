"""A scenario file either runs reproducibly, or is rejected with a message that locates the mistake."""

import re
import tomllib
from collections import Counter

import tomli_w
from hypothesis import given

from streamx_core import Run
from streamx_core.agents.base import DIVERGENCE_MESSAGE
from streamx_core.config.run_spec import format_scenario_toml, load_scenario
from streamx_core.errors import InputError, RunFailed
from tests.assertions import assert_same_steps
from tests.properties.mutations import EVERY_COMMAND, TOML_ONLY, deterministic_settings, mutate_bytes, mutate_value

STEPS = 250
SCENARIO = {
    "env": "CartPole-v1",
    "name": "a scenario",
    "seed": 3,
    "steps": 1_000,
    "pace": 100,
    "grain": 64,
    "probe_interval": 200,
    "gamma": 0.9,
    "actor_alpha": 0.5,
    "entropy_weight": 0.02,
    "reward_half_life": 50,
    "regimes": {
        "heavy": {
            "physics": {"gravity": 2},
            "action": {"invert": True, "delay": 2},
            "observation": {"offset": [0, 0.1, 0, 0], "gain": 2, "noise": 0.1},
            "reward": {"scale": 2, "shift": -1},
        }
    },
    "schedule": EVERY_COMMAND,
}
# A field that refers to a regime or another command becomes invalid when only that one is changed.
REFERENCE = re.compile(r"schedule\[\d+\]\.(after|target|name|regime|regimes\[\d+\]): ")


def flatten_fields(value, path=""):
    """Return the `repr` of every nested value, by its path as error messages write it: `schedule[1].regime`."""
    fields = {path.removeprefix("."): repr(value)} if path else {}
    if isinstance(value, dict):
        for key, child in value.items():
            fields |= flatten_fields(child, f"{path}.{key}")
    elif isinstance(value, list):
        for index, child in enumerate(value):
            fields |= flatten_fields(child, f"{path}[{index}]")
    return fields


def assert_locates_mistake(message, file):
    """Assert that `message` names a field that differs from `SCENARIO`, or the file if it is not valid TOML."""
    assert 0 < len(message.encode()) < 3_000
    try:
        document = tomllib.loads(file.read_bytes().decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n"))
    except ValueError:
        assert message.startswith(f"{file}: ")
        assert re.search(r"UTF-8|at line \d+|at end of document", message), message
        return
    original = flatten_fields(tomllib.loads(tomli_w.dumps(SCENARIO)))
    changed = {path for path, _ in flatten_fields(document).items() ^ original.items()}
    assert (
        any(message.startswith(f"{path}: ") for path in changed)
        or any(f'no field "{path}"' in message for path in changed)
        or (REFERENCE.match(message) and changed & {"schedule", "regimes"})
    ), (message, changed)


def run_scenario_file(content, directory):
    """Check the scenario file with the bytes `content`, and return "ran", "failed" or "rejected"."""
    file = directory / "scenario.toml"
    file.write_bytes(content)
    try:
        run = Run(load_scenario(file))
    except InputError as error:
        assert_locates_mistake(str(error), file)
        return "rejected"
    try:
        steps = run.advance(STEPS)
    except RunFailed as failure:
        message = str(failure)
        assert DIVERGENCE_MESSAGE in message or "NaN or infinit" in message
        return "failed"
    file.write_text(format_scenario_toml(run.scenario()), encoding="utf-8")
    assert_same_steps(Run(load_scenario(file)).advance(STEPS), steps)
    return "ran"


def test_files_with_wrong_values(tmp_path):
    outcomes = Counter()

    @deterministic_settings(300)
    @given(mutate_value(SCENARIO, TOML_ONLY))
    def check(scenario):
        outcomes[run_scenario_file(tomli_w.dumps(scenario).encode(), tmp_path)] += 1

    check()
    assert min(outcomes["ran"], outcomes["rejected"]) >= 20, outcomes


def test_files_with_typos(tmp_path):
    outcomes = Counter()

    @deterministic_settings(200)
    @given(mutate_bytes(tomli_w.dumps(SCENARIO)))
    def check(content):
        outcomes[run_scenario_file(content, tmp_path)] += 1

    check()
    assert min(outcomes["ran"], outcomes["rejected"]) >= 5, outcomes
