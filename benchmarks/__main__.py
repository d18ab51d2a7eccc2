"""Run the benchmarks and print a Markdown table for each: `python -m benchmarks [NAME...]`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module

# By name: whether the benchmark is pinned to one core. Those that start servers and a browser are not.
BENCHMARKS = {
    "engine": True,
    "shapes": True,
    "agents": True,
    "plugins": True,
    "memory": True,
    "train": True,
    "interfaces": False,
    "attach": False,
    "scale": False,
    "dashboard": False,
    "forks": False,
    "inspection": False,
    "diagnosis": False,
    "diagnosis_accuracy": False,
    "endurance": False,
    "experiments": False,
    "learning": True,
}


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Pin this process and its children to one core, which the recorder's writer thread then has to share."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"error: no benchmark named {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}")
    for name in names or BENCHMARKS:
        with pin_to_one_core() if BENCHMARKS[name] and hasattr(os, "sched_setaffinity") else nullcontext():
            module = import_module(f"benchmarks.{name}")
            header = getattr(module, "HEADER", ("What", "Measured"))
            print(f"\n## {name}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
            for row in module.measure_rows():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
