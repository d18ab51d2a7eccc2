"""Imports the modules given with `--plugin`. This is the only place where the backend loads user code."""

import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from streamx_core.errors import InputError

_INTERNAL_PACKAGES = {"importlib", "streamx_backend", "streamx_core"}


def load_plugins(plugins: Iterable[str], directory: Path | None = None) -> None:
    """Import each of `plugins`, which are module names, paths of .py files, or paths of directories of such files.

    Names are also searched for in `directory`, and relative paths start there. It defaults to the working directory.
    """
    for plugin in plugins:
        directory = directory or Path.cwd()
        for name in _list_files(plugin, directory) if _is_directory(plugin, directory) else [plugin]:
            _import_plugin(name, directory)


def defer_validation(plugins: Sequence[str] | None) -> AbstractContextManager[None]:
    """Accept names that `plugins` may define, in a process that leaves importing them to its workers."""
    from streamx_core.config.catalog import allow_missing_plugins  # Deferred, so that `--help` is quick.

    return allow_missing_plugins() if plugins else nullcontext()


def _is_directory(plugin: str, directory: Path) -> bool:
    """Return whether `plugin` is the path of a directory. A bare name is a module's, if there is such a module."""
    if plugin.endswith(".py"):
        return False
    if "/" in plugin or plugin in (".", ".."):
        return True
    path = directory / plugin
    if not plugin or not path.is_dir() or (path / "__init__.py").exists() or (directory / f"{plugin}.py").exists():
        return False
    # A namespace package, which any directory on `sys.path` is, has no origin.
    return "." in plugin or getattr(find_spec(plugin), "origin", None) is None


def _list_files(plugin: str, directory: Path) -> list[str]:
    """Return the paths of the .py files in the directory `plugin`, in order, except hidden and private ones."""
    try:
        names = sorted(path.name for path in (directory / plugin).iterdir())
    except OSError as error:
        raise InputError(f"--plugin {plugin}: cannot list the directory: {error.strerror}") from None
    return [str(Path(plugin, name)) for name in names if name.endswith(".py") and not name.startswith(("_", "."))]


def _import_plugin(plugin: str, directory: Path) -> None:
    file = (directory / plugin).resolve() if plugin.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"--plugin {plugin}: there is no such file")
    # Appended last, so that a local file cannot shadow a library.
    sys.path.append(str(file.parent if file else directory))
    # Python would reuse bytecode after an edit that keeps the file's size, within the same second.
    was_disabled, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        module = import_module(file.stem if file else plugin)
    except (Exception, SystemExit) as error:
        prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"--plugin {plugin}: {prefix}{error}{_format_error_location(error)}") from None
    finally:
        sys.dont_write_bytecode = was_disabled
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise InputError(f'--plugin {plugin}: another module is already called "{file.stem}". Rename the file')


def _format_error_location(error: BaseException) -> str:
    """Return " (file, line N)" for the innermost frame of `error` outside `_INTERNAL_PACKAGES`, or ""."""
    location = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _INTERNAL_PACKAGES:
            location = f" ({frame.f_code.co_filename}, line {line})"
    return location
