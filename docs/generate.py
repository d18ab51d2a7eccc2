"""Regenerate the marked tables in the docs from the code that defines them. With --check, only compare."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from streamx_core.config.agent_config import AgentConfig
from streamx_core.config.catalog import BUILT_IN_CATALOG
from streamx_core.config.run_spec import RunSpec
from streamx_core.config.signals import SAMPLES, SIGNALS, SignalInfo
from streamx_core.envs.catalog import describe_env

_GENERATED_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_ENVS_WITH_PHYSICS = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "HalfCheetah-v5")
_ENV_WITHOUT_PHYSICS = "FrozenLake-v1"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def format_signal_table(signals: Iterable[SignalInfo]) -> str:
    rows = (
        [f"`{signal.name}`", signal.formula, signal.description + format_availability(signal)] for signal in signals
    )
    return format_table(["Name", "Formula", "Meaning"], rows)


def format_availability(signal: SignalInfo) -> str:
    """Return sentences that say which runs have `signal`, and at which steps it is missing."""
    titles = [
        algorithm.title
        for algorithm in BUILT_IN_CATALOG.agents.values()
        if not algorithm.get_unsupported_reason(signal.name)
    ]
    text = ""
    if len(titles) < len(BUILT_IN_CATALOG.agents):
        text = f" Only in {', '.join(titles)}."
    elif RunSpec(memory="oracle").get_unsupported_reason(signal.name):
        text = " Only with change detection."
    elif RunSpec().get_unsupported_reason(signal.name):
        text = " Only with change detection or regime memory."
    return text + (f" Missing {signal.nan_condition}." if signal.nan_condition else "")


def format_field_table() -> str:
    fields = RunSpec.model_fields
    names = dict.fromkeys(
        ["env", "agent", "steps", "seed", "pace", "name", "recipe", "preset", *AgentConfig.model_fields, *fields]
    )
    defaults = {
        name: "" if value in (None, [], {}) else f"`{json.dumps(value)}`"
        for name, value in RunSpec().model_dump(mode="json").items()
    }
    rows = ([f"`{name}`", defaults[name], fields[name].description or ""] for name in names)
    return format_table(["Field", "Default", "Meaning"], rows)


def build_tables() -> dict[str, str]:
    """Return each table by the name in its marker."""
    _, common_regimes = describe_env(_ENV_WITHOUT_PHYSICS)
    regime_rows = [[f"`{name}`", regime.format_summary()] for name, regime in common_regimes.items()]
    physics_rows = []
    for env_id in _ENVS_WITH_PHYSICS:
        info, regimes = describe_env(env_id)
        specific_regimes = [
            f"`{name}` ({regime.format_summary()})"
            for name, regime in regimes.items()
            if common_regimes.get(name) != regime
        ]
        physics_rows.append([env_id, ", ".join(f"`{name}`" for name in info.physics), "<br>".join(specific_regimes)])
    return {
        "signals": format_signal_table(SIGNALS.values()),
        "samples": format_signal_table(SAMPLES.values()),
        "fields": format_field_table(),
        "regimes": format_table(["Regime", "Definition"], regime_rows),
        "physics": format_table(["Environment", "Parameters", "Regimes"], physics_rows),
    }


def main() -> None:
    tables = build_tables()
    for page in sorted(Path(__file__).parent.rglob("*.md")):
        old_text = page.read_text(encoding="utf-8")
        new_text = _GENERATED_BLOCK.sub(lambda match: match[1] + tables[match[2]] + match[3], old_text)
        if new_text != old_text:
            if "--check" in sys.argv:
                sys.exit(f"{page} is out of date; run make generate")
            page.write_text(new_text, encoding="utf-8")


if __name__ == "__main__":
    main()
