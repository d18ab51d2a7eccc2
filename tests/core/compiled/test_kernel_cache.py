"""The on-disk cache of compiled code."""

import inspect
import os
import subprocess
import sys

import pytest
from numba.core import caching, codegen, compiler, dispatcher

from streamx_core import Run
from streamx_core.compiled import kernel
from streamx_core.config.hyperparameters import FixedHyperparameters

PROGRAM = """
import sys

import arithmetic
from streamx_core.compiled.kernel import compile_kernel, on_compilation
from streamx_core.compiled.struct import Constant, Struct, pack_struct

class Scaler(Struct):
    factor: Constant

    def __init__(self, factor):
        self.factor = factor

    def scale(self, x):
        return arithmetic.add_offset(self.factor * x) + 0

    def apply(self, x: int) -> int:
        return self.scale(x)

for factor in sys.argv[1:]:
    with on_compilation(lambda: print("compiling")):
        print(compile_kernel(pack_struct(Scaler(int(factor))).apply)(10))
"""
ARITHMETIC = """
from streamx_core.compiled.lowering import jitable

OFFSETS = (0, 7)
UNUSED = 1

@jitable
def add_offset(x):
    "Return x plus the offset."
    return x + OFFSETS[0]
"""


@pytest.fixture
def run_program(tmp_path):
    """Runs the program in a new process, after one replacement in its source files, and returns the printed words."""

    def run(*factors, edit=("", ""), **variables):
        for name, source in (("program", PROGRAM), ("arithmetic", ARITHMETIC)):
            (tmp_path / f"{name}.py").write_text(source.replace(*edit))
        environment = {**os.environ, "NUMBA_CACHE_DIR": tmp_path / "cache", **variables}
        command = [sys.executable, "-B", tmp_path / "program.py", *factors]
        return subprocess.check_output(command, env=environment, text=True).split()

    return run


def test_kernels_are_reused_but_never_across_shapes_or_edits(run_program):
    assert run_program("2") == ["compiling", "20"]
    assert run_program("3") == ["compiling", "30"]
    # Compiled by two processes in the same order, so Numba's own symbol names would be equal.
    assert run_program("2", "3") == ["20", "30"]
    assert run_program("2", edit=("+ 0", "+ 1")) == ["compiling", "21"]
    assert run_program("2", edit=("x + OFFSETS", "-x + OFFSETS")) == ["compiling", "-20"]
    assert run_program("2", edit=("(0, 7)", "(5, 7)")) == ["compiling", "25"]
    assert run_program("2", edit=("Return x plus", "Return the sum of x and")) == ["20"]
    assert run_program("2", edit=("UNUSED = 1", "# A comment.\nUNUSED = 2")) == ["20"]


def test_a_damaged_kernel_is_compiled_again(run_program, tmp_path):
    factors = ["2", "3", "4", "5"]
    run_program(*factors)
    empty, truncated, corrupted, swapped = files = sorted((tmp_path / "cache").glob("*.kernel"))
    contents = [file.read_bytes() for file in files]
    empty.write_bytes(b"")
    truncated.write_bytes(contents[1][:500])
    corrupted.write_bytes(contents[2][:1_000] + bytes(200) + contents[2][1_200:])
    swapped.write_bytes(contents[0])
    assert run_program(*factors) == [word for factor in factors for word in ("compiling", f"{factor}0")]
    assert run_program(*factors) == ["20", "30", "40", "50"]


def test_processors_that_share_a_cache_have_their_own_kernels(run_program):
    assert run_program("2") == ["compiling", "20"]
    assert run_program("2", NUMBA_CPU_FEATURES="") == ["compiling", "20"]
    assert run_program("2") == run_program("2", NUMBA_CPU_FEATURES="") == ["20"]


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (codegen.JITCodeLibrary, "_optimize_functions"),
        (codegen.JITCodeLibrary, "_get_module_for_linking"),
        (codegen.JITCodeLibrary, "finalize"),
        (compiler.Compiler, "compile_extra"),
        (caching.FunctionCache, "_cache_file"),
        (dispatcher.Dispatcher, "_cache"),
    ],
)
def test_numba_still_uses_each_private_member_that_is_overridden(owner, name):
    sources = [inspect.getsource(cls) for cls in owner.__mro__ if cls.__module__.startswith("numba")]
    assert any(f"def {name}(" in source or f"self.{name} = " in source for source in sources)
    callers = "".join(inspect.getsource(module) for module in (caching, codegen, compiler, dispatcher))
    assert f".{name}(" in callers or f".{name}." in callers


def test_only_a_shape_needs_another_compilation():
    changes = {
        "gamma": 0.5,
        "lam": 0.3,
        "optimizer": "adam",
        "actor_alpha": 0.01,
        "critic_alpha": 0.01,
        "actor_kappa": 7,
        "critic_kappa": 7,
        "xi_max": 0.5,
        "momentum": 0.5,
        "entropy_weight": 0.5,
        "obs_half_life": 50,
        "reward_half_life": 50,
        "adam_epsilon": 1e-3,
    }
    assert FixedHyperparameters.model_fields.keys() - changes.keys() == {"epsilon", "exploration_steps"}
    Run({"optimizer": "adam"})  # An optimizer has a kernel of its own, for all shapes and values.
    config = {"normalization": "none", "init": "dense", "scale_rewards": False, "normalize_observations": False}
    for first, others in (
        ({}, [changes, config, {"traces": False, "bootstrap_truncation": False, "grain": 64, "seed": 9}]),
        ({"agent": "stream-q"}, [{"epsilon": 0.5, "exploration_steps": 7, "trace_cut": "before"}]),
    ):
        Run(first).advance(1)
        # Counted in this process, since the disk's cache would hide a compilation from a second run of the tests.
        kernels = kernel._compile.cache_info().currsize
        for other in others:
            Run(first | other).advance(1)
            assert kernel._compile.cache_info().currsize == kernels, other
