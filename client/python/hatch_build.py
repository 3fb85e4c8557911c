"""Compiles the public API into the package at each build, so that it cannot go stale."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileApi(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if (root / "PKG-INFO").exists():
            return  # An sdist carries the result.
        protos = root.parents[1] / "proto"
        sources = sorted(protos.glob("epochcast/v1/*.proto"))
        if not sources:
            raise FileNotFoundError(f"{protos} is missing: build from a whole checkout, or from an sdist")
        package = root / "src/epochcast/_proto"
        with tempfile.TemporaryDirectory() as stubs:
            outputs = [f"--descriptor_set_out={package / 'api.binpb'}", "--include_imports", f"--pyi_out={stubs}"]
            subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}", *outputs, *sources], check=True)
            shutil.copytree(Path(stubs, "epochcast/v1"), package, dirs_exist_ok=True)
