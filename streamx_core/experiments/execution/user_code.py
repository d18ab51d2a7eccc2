"""Loads the user's environments, networks and definitions into a worker, and reports their provenance."""

import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any, Self, cast

import cloudpickle  # type: ignore[import-untyped]

from streamx_core.config.catalog import Kind, add_to_catalog, get_catalog
from streamx_core.errors import InputError
from streamx_core.experiments.digests import (
    OWN_PACKAGES,
    digest_model_files,
    digest_object,
    digest_source,
    is_library_path,
)
from streamx_core.experiments.plan import Arm
from streamx_core.experiments.provenance import PLUGIN_MODULES, Provenance

_ENGINE_LIBRARIES = ("numpy", "numba", "llvmlite", "gymnasium")
_PACKAGE_DIRECTORY = Path(__file__).parents[2]
_MODULE_PREFIX = "module "
# By the label of their entries: the module and the attribute of each table that registration fills.
_REGISTRIES = {
    "environment": ("gymnasium", "registry"),
    "register_env arguments of": ("streamx_core.envs.registration", "REGISTRATIONS"),
    "network": ("streamx_core.networks.builder", "_network_factories"),
    "definition": ("streamx_core.definitions.registry", "DEFINITIONS"),
}

# The state of a worker process.
_opened_files: dict[str, bool] | None = None
"""While files are tracked: whether each has only been read, by path."""


@dataclass(frozen=True)
class UserCode:
    """What a worker needs to make the arms' environments and networks. Only a worker unpickles the bytes."""

    prepare: bytes
    entries: tuple[tuple[str, str, bytes | None], ...]
    """The registry label, the name, and the value if the calling process has registered one."""

    @classmethod
    def from_caller(cls, arms: Iterable[Arm], prepare: Callable[[], None] | None) -> Self:
        trunks = [arm.trunk for arm in arms]
        keys = {
            (label, trunk.env) for trunk in trunks for label in _REGISTRIES if label not in ("network", "definition")
        }
        keys |= {("network", name) for trunk in trunks for name in (trunk.actor_network, trunk.critic_network) if name}
        keys |= {("definition", f"{kind} {info.name}") for kind, info in get_catalog().select_plugins().iter_entries()}
        entries = []
        for label, name in sorted(keys):
            module_name, attribute = _REGISTRIES[label]
            value, pickled = getattr(sys.modules.get(module_name), attribute, {}).get(name), None
            try:
                pickled = None if value is None else cloudpickle.dumps(value)
            except Exception as error:
                if prepare is None:
                    advice = "Register it in a function, and pass that as `prepare`"
                    raise InputError(f"{label} {name} cannot be sent to a worker: {error}. {advice}") from None
            entries.append((label, name, pickled))
        return cls(cloudpickle.dumps(prepare), tuple(entries))


class LoadedCode:
    """The user's code in this worker. Constructing it runs `prepare`."""

    def __init__(self, code: UserCode) -> None:
        self._engine_modules = set(sys.modules)
        self._provenance = provenance = _get_engine_provenance()
        registries = {label: getattr(import_module(module), name) for label, (module, name) in _REGISTRIES.items()}
        with self.track_files():
            prepare = cloudpickle.loads(code.prepare)
            for label, name, pickled in code.entries:
                if pickled:
                    registries[label][name] = value = cloudpickle.loads(pickled)
                    if label == "definition":
                        add_to_catalog(cast(Kind, name.partition(" ")[0]), value[1])
            if prepare:
                prepare()
        values = {f"{label} {name}": registries[label].get(name) for label, name, _ in code.entries}
        values = {component: value for component, value in values.items() if not component.startswith("definition ")}
        provenance |= {component: digest_object(value) for component, value in values.items()}
        plugins = list(get_catalog().select_plugins().iter_entries())
        provenance |= {
            f"{kind} {info.name}": f"{info.digest} {digest_object(info.model_dump_json())}" for kind, info in plugins
        }
        if _get_package(prepare) == "__main__":
            provenance["prepare function"] = digest_object(prepare)
        # An installed package of the user's can be reinstalled with other code under the same version.
        self._user_packages = {_get_package(value) for value in values.values() if value} - {"gymnasium"}
        self._user_packages |= {str(info.module).partition(".")[0] for _, info in plugins}
        modules = [
            name.removeprefix(_MODULE_PREFIX) for name in self.get_provenance() if name.startswith(_MODULE_PREFIX)
        ]
        provenance[PLUGIN_MODULES] = ", ".join(sorted({name.partition(".")[0] for name in modules})) or "none"

    @contextmanager
    def track_files(self) -> Iterator[None]:
        """Record the files that the user's code reads within the block, such as a plugin's parameters."""
        global _opened_files
        _install_audit_hook()
        opened = _opened_files = {}
        try:
            yield
        finally:
            _opened_files = None
        for path, is_read_only in opened.items():
            if is_read_only and os.path.isfile(path):  # noqa: PTH113
                with suppress(OSError):
                    self._provenance.setdefault(f"file {Path(path).name}", digest_source(path))

    def get_provenance(self, recorded_components: Iterable[str] = ()) -> Provenance:
        """Return the provenance of every imported module, and of `recorded_components` that are not yet imported."""
        paths = {
            name: getattr(module, "__dict__", {}).get("__file__")
            for name, module in sys.modules.copy().items()
            if name not in self._engine_modules
        }
        for component in recorded_components:
            name = component.removeprefix(_MODULE_PREFIX)
            with suppress(ImportError, ValueError):
                if name != component and name not in paths and (spec := find_spec(name)):
                    paths[name] = spec.origin
            if component.endswith(" version") and component not in self._provenance:
                with suppress(metadata.PackageNotFoundError):
                    self._provenance[component] = metadata.version(component.removesuffix(" version"))
        for name, path in paths.items():
            package = name.partition(".")[0]
            if not isinstance(path, str) or package in OWN_PACKAGES or package in sys.stdlib_module_names:
                continue
            if not is_library_path(path) or package in self._user_packages:
                with suppress(OSError):
                    self._provenance[_MODULE_PREFIX + name] = digest_source(path)
                    models = digest_model_files(path) if path.endswith(".py") else {}
                    self._provenance |= {f"model {file} of {name}": digest for file, digest in models.items()}
            elif name == package:
                self._provenance |= _get_versions(package)
        return dict(self._provenance)


def _get_engine_provenance() -> Provenance:
    provenance = {"Python version": platform.python_version()}
    provenance |= {f"{name} version": metadata.version(name) for name in _ENGINE_LIBRARIES}
    with suppress(metadata.PackageNotFoundError):
        provenance["streamx-lab version"] = metadata.version("streamx-lab")
    for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")):
        provenance[path.relative_to(_PACKAGE_DIRECTORY.parent).as_posix()] = digest_source(path)
    return provenance


_get_distributions = cache(metadata.packages_distributions)


@cache
def _get_versions(package: str) -> Provenance:
    return {f"{name} version": metadata.version(name) for name in _get_distributions().get(package, ())}


def _get_package(registered: Any) -> str:
    """Return the top-level package that defines an environment's entry point, or a function."""
    target = getattr(registered, "entry_point", registered)
    name = target if isinstance(target, str) else getattr(getattr(target, "func", target), "__module__", None) or ""
    return name.partition(":")[0].partition(".")[0]


@cache
def _install_audit_hook() -> None:
    def record_open(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _opened_files is not None and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
            is_system_file = is_library_path(path) or path.startswith(("/proc/", "/sys/", "/dev/", "/etc/", "/usr/"))
            if not is_system_file and _is_called_by_user_code(sys._getframe(1)):
                is_read = not arguments[2] & (os.O_WRONLY | os.O_RDWR)
                _opened_files[path] = _opened_files.get(path, True) and is_read

    sys.addaudithook(record_open)


def _is_called_by_user_code(frame: FrameType | None) -> bool:
    """Return whether the nearest caller outside the libraries is the user's, with no import in between."""
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in (*OWN_PACKAGES, "importlib", "numba"):
            return False
        if package not in sys.stdlib_module_names and not is_library_path(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False
