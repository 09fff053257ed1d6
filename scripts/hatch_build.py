"""Puts compiled kernels into the wheel that `dev.py wheel` builds. Other builds have none."""

import json
import os
import platform
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Kernels link to no library of the system's, so they set no floor of their own.
SYSTEMS = {"linux": "manylinux_2_17", "darwin": "macosx_11_0"}


class ShipKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not (listing := os.environ.get("OREBODY_KERNELS_TO_SHIP")):
            return
        build_data["force_include"] |= json.loads(Path(listing).read_bytes())
        # Any Python may install it: one that the kernels do not suit compiles its own.
        build_data["tag"], build_data["pure_python"] = f"py3-none-{platform_tag()}", False


def platform_tag() -> str:
    if sys.platform in SYSTEMS:
        return f"{SYSTEMS[sys.platform]}_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")
