"""Turns a failure to compile a user's function into a message with its line and the rule that it breaks."""

import linecache
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numba.core.errors import TypingError

from streamx_core.compiled.source_digest import is_user_module
from streamx_core.errors import InputError

# Patterns in Numba's messages. The first that matches applies.
_RULES = {
    r"⟦(.*?)⟧": r"\1",
    r"Vector\d+": (
        "compute_direction treats all weights alike. It can use arithmetic, comparisons and np.abs, clip, exp, log, "
        "maximum, minimum, sign, sqrt, square, tanh and where, but cannot index, sum or branch on per-weight arrays. "
        "Use np.where in place of `if`, and take sums in compute_step_size"
    ),
    r"readonly array": "this array is read-only. A method can change only the arrays that it declares with State",
    r"Untyped global name '(\w+)'": (
        r'"\1" cannot be compiled. A method can use numbers, tuples, arrays, plain functions, math and most of NumPy. '
        "Declare anything that changes with State"
    ),
    r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'": r"\2.\1 cannot be compiled, or does not exist",
    r"Use of unsupported NumPy function '([\w.]+)'": r"\1 cannot be compiled",
    r"Unknown attribute '(\w+)' of type (\w+)": r'a value of type \2 has no attribute "\1" in compiled code',
    r"Cannot unify (.+?) and (.+?) for '(\w+)": r'the variable "\3" must keep one type, but is both \1 and \2',
    r"Can't unify return type": "a function must return the same type on every path",
    r"[Cc]annot cast (.+?) to ([^:\n]+)": r"a value of type \1 cannot be stored as \2",
    r"Function\((?:<built-in function |<function |<ufunc '|<class ')(\w+).*?>>> \w+\((.*?)\)\n": (
        r"\1 cannot be compiled for arguments of the types (\2)"
    ),
    r"FORMAT_WITH_SPEC": "an f-string with a format cannot be compiled. Use print(a, b), or interpreted mode",
    r"yield in a closure": "a generator expression cannot be compiled. Use a list comprehension or a loop",
    r"unsupported opcode \((\w+)\)": r"this kind of statement (\1) cannot be compiled",
}
_ENCODED_MESSAGE = re.compile("⟪([0-9a-f]+)⟫")
_HINT = 'See the guide "Write your own method" for what compiles'


def reject_code(rule: str) -> Exception:
    """Return the error to raise while Numba compiles code that breaks `rule`. Numba keeps only an error's text."""
    error: Exception = TypingError(f"⟦{rule}⟧")
    return error


@contextmanager
def locate_compile_error(function: Callable[..., Any], line: int | None = None) -> Iterator[None]:
    """Wrap the compilation of a user's function. The errors that Numba raises for its callers then hold the message."""
    try:
        yield
    except Exception as error:
        if _ENCODED_MESSAGE.search(str(error)):
            raise
        # In hexadecimal, since Numba indents and colors the text of the errors that it nests.
        raise TypingError(f"⟪{_describe_compile_error(function, error, line).encode().hex()}⟫") from None


@contextmanager
def translate_compile_errors() -> Iterator[None]:
    """Wrap the compilation of a kernel, to raise `InputError` if it fails in a user's function."""
    try:
        yield
    except Exception as error:
        if match := _ENCODED_MESSAGE.search(str(error)):
            raise InputError(bytes.fromhex(match[1]).decode()) from None
        raise


def _format_code_error(function: Callable[..., Any], line: int | None, rule: str) -> str:
    code = function.__code__
    line = line or code.co_firstlineno
    linecache.checkcache(code.co_filename)
    source = linecache.getline(code.co_filename, line).strip()
    return f"{code.co_filename}, line {line}, in {code.co_qualname}: {rule}" + (f"\n    {source}" if source else "")


def describe_user_exception(error: BaseException) -> str:
    """Return the type and message of `error`, and the innermost line of a user's code in its traceback."""
    location = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_user_module(frame.f_globals.get("__name__")):
            location = f" ({frame.f_code.co_filename}, line {line})"
    return f"{type(error).__name__}: {error}{location}"


def _describe_compile_error(function: Callable[..., Any], error: Exception, line: int | None) -> str:
    text, name = re.sub(r"\x1b\[[\d;]*m", "", str(error)), re.escape(Path(function.__code__.co_filename).name)
    own_lines = {number for *_, number in function.__code__.co_lines()}
    mentioned_lines = map(int, re.findall(rf"{name}(?:\", line | \()(\d+)", text))
    line = line or next((mentioned for mentioned in mentioned_lines if mentioned in own_lines), None)
    for pattern, template in _RULES.items():
        if match := re.search(pattern, text, re.DOTALL):
            return _format_code_error(function, line, match.expand(template))
    summary = next((part for part in text.splitlines() if part.strip() and not part.startswith("Failed in")), "")
    return _format_code_error(function, line, f"this cannot be compiled: {summary}. {_HINT}")
