"""The processors that portable kernels suit. Those are compiled once, for a baseline of each kind.

Code that uses an instruction which the processor lacks ends the process, so `runs_portable` must
be asked before any is loaded.
"""

import functools
import platform
from typing import NamedTuple

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features


class Processor(NamedTuple):
    """In LLVM's words."""

    name: str
    features: str


# Intel since 2013 and AMD since 2015. Counting bits needs popcnt, and k-means AVX2 and FMA.
X86 = Processor(
    "x86-64-v3",
    "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse4.2,+xsave",
)
# Apple's processors, and servers since 2019. k-means needs the dot product of bytes.
ARM = Processor("generic", "+dotprod")
_BASELINES = {"x86_64": X86, "amd64": X86, "aarch64": ARM, "arm64": ARM}


def baseline() -> Processor | None:
    """What portable kernels are compiled for on this kind of machine, if there are any."""
    return _BASELINES.get(platform.machine().lower())


@functools.cache
def runs_portable() -> bool:
    """Whether this processor has all that its baseline has, and the user named no other."""
    wanted, config = baseline(), numba.config
    if not wanted or config.CPU_NAME is not None or config.CPU_FEATURES is not None:
        return False
    present = set(get_host_cpu_features().split(","))
    # LLVM does not list this feature.
    found = np.show_config(mode="dicts")["SIMD Extensions"]
    if "ASIMDDP" in [*found.get("baseline", ()), *found.get("found", ())]:
        present.add("+dotprod")
    return present.issuperset(wanted.features.split(","))
