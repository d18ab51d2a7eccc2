"""Hatch build hook: bundles the live chart component with npm."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COMPONENT = "frontend/component"
_BUNDLE = "frontend/streamx_frontend/bundle"


class BundleHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # An sdist holds the bundle, and the Dockerfile builds it in a stage of its own.
        is_prebuilt = (root / "PKG-INFO").exists() or "STREAMX_BUNDLE_IS_BUILT" in os.environ
        if not (is_prebuilt and (root / _BUNDLE).is_dir()):
            _build_bundle(root)
        # Hatch leaves out what git ignores, unless it is named here.
        build_data["artifacts"].append(f"/{_BUNDLE}/")


def _build_bundle(root: Path) -> None:
    # In a copy, because `npm ci` would replace a developer's node_modules.
    with tempfile.TemporaryDirectory() as temporary_directory:
        component = Path(temporary_directory, _COMPONENT)
        shutil.copytree(root / _COMPONENT, component, ignore=shutil.ignore_patterns("node_modules"))
        _run_npm(component, "ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund")
        _run_npm(component, "run", "build")
        shutil.copytree(Path(temporary_directory, _BUNDLE), root / _BUNDLE, dirs_exist_ok=True)


def _run_npm(directory: Path, *arguments: str) -> None:
    if not (npm := shutil.which("npm")):
        raise RuntimeError("building the live charts needs Node.js 26 or newer, and npm is not on the path")
    if subprocess.run([npm, *arguments], cwd=directory, check=False).returncode != 0:
        raise RuntimeError(f"could not build the live charts: `npm {' '.join(arguments)}` failed, for the reason above")
