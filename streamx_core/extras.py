"""Checks for optional dependencies (extras)."""

from importlib.util import find_spec
from pathlib import Path

from streamx_core.errors import InputError

# By extra: a package that must be installed with --no-deps. pyproject.toml gives the reason.
_NO_DEPS_PACKAGES = {"dmc": "dm-control"}


def is_installed(*modules: str) -> bool:
    """Return whether all of the top-level `modules` are importable, without importing them."""
    return all(find_spec(module) is not None for module in modules)


def require_extra(extra: str, *modules: str, needed_by: str) -> None:
    """Raise `InputError` with the install command for `extra` if any of the top-level `modules` is missing."""
    if missing := [module for module in modules if not is_installed(module)]:
        checkout = Path(__file__).resolve().parents[1]
        if (checkout / "pyproject.toml").is_file():
            hint = f'Install it with: pip install -e "{checkout}[{extra}]"'
        else:
            hint = f'Install it from the Stream-X Lab source directory with: pip install ".[{extra}]"'
        if extra in _NO_DEPS_PACKAGES:
            hint += f" && pip install --no-deps {_NO_DEPS_PACKAGES[extra]}"
        raise InputError(f'{needed_by} needs the "{extra}" extra, and {missing[0]} is not installed. {hint}')
