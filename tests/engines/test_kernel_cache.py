"""The kernel cache heals itself, and processes may share it."""

import os
import platform
from pathlib import Path

import pytest

from orebody._support import kernel_cache, processors
from orebody._support.processors import baseline, runs_portable
from orebody.errors import UsageError
from tests.engines import programs

KERNELS = """
from orebody._support.jit import kernel

@kernel
def doubled(number):
    return number + number

@kernel
def third(numbers):
    return numbers[2]
"""


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/toy.py").write_text(KERNELS)
    return tmp_path / "cache"


def start(cache, number, wait=""):
    """A process that prints the kernel's answer, and whether it had to compile."""
    program = f"""
        import sys
        sys.path.append({str(cache.parent / "kernels")!r})
        from toy import doubled
        print(flush=True); {wait}
        print(doubled({number}), len(doubled.stats.cache_misses))
    """
    return programs.start(program, cache.parent / "tmp", OREBODY_CACHE_DIR=str(cache))


def answer(process):
    with process:
        printed, complaints = process.communicate(timeout=120)
    assert process.returncode == 0, complaints
    return printed.strip()


def entries(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock")


def test_damaged_entries_are_compiled_again_and_replaced(cache):
    assert answer(start(cache, 4)) == "8 1"
    for damage in (lambda data: b"", lambda data: data[:600] + bytes(512) + data[1112:]):
        for path in entries(cache):
            path.write_bytes(damage(path.read_bytes()))
        assert answer(start(cache, 4)) == "8 1"
    assert answer(start(cache, 4)) == "8 0"
    (cache.parent / "kernels/callee.py").write_text("EDITED = True")
    assert answer(start(cache, 4)) == "8 1"


def test_cold_processes_compile_each_signature_once_and_never_cross_them(cache):
    processes = [start(cache, number, wait="input()") for number in (4, 4, 0.25)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(map(answer, processes)) == ["0.5 1", "8 0", "8 1"]
    one, other = entries(cache)
    held = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(held)
    assert answer(start(cache, 0.25)) == "0.5 1"


@pytest.mark.kernels
def test_bounds_checks_get_kernels_of_their_own(cache):
    program = f"""
        import sys
        sys.path.append({str(cache.parent / "kernels")!r})
        from toy import third
        try:
            print(third(np.arange(3)[:2]))
        except IndexError:
            print("caught")
    """
    for checks, printed in [("0", "2"), ("1", "caught")]:
        settings = {"OREBODY_CACHE_DIR": str(cache), "NUMBA_BOUNDSCHECK": checks}
        assert programs.run(program, cache.parent / "tmp", **settings) == printed


def test_kernels_run_where_no_cache_can_be_written(cache):
    cache.write_text("a file, so nothing can be made inside it")
    assert answer(start(cache, 4)) == "8 1"


def test_a_folder_that_only_seems_writable_is_passed_over(tmp_path, monkeypatch):
    """As on Windows, where waiting for a lock in it would take half a minute for each kernel."""
    monkeypatch.delenv("OREBODY_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "refusing"))
    create = os.open

    def refusing(path, *rest):
        if Path(path).is_relative_to(tmp_path / "refusing"):
            raise PermissionError(path)
        return create(path, *rest)

    monkeypatch.setattr(os, "open", refusing)
    assert kernel_cache._writable_folder(tmp_path).parent == tmp_path / "__pycache__"


def test_a_url_is_refused_as_the_cache_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OREBODY_CACHE_DIR", "s3://bucket/kernels")
    with pytest.raises(UsageError, match="Set OREBODY_CACHE_DIR to a local folder"):
        kernel_cache._writable_folder(tmp_path)


def test_python_makes_room_for_the_compiler_or_refuses_the_limit(cache):
    program = f"""
        import sys
        sys.path.append({str(cache.parent / "kernels")!r})
        from orebody._support import progress
        from toy import doubled

        def spills():
            engine = ob.Local("400MB")
            rows = engine.map(repeat({{"times": 1, "rows": 125_000}}), engine.load(numbers(20)))
            with progress.listening(heard := Heard()):
                engine.cache(rows)
            return heard.spilled() > 0

        for limit in ("320MB", "400MB", "320MB"):
            try:
                with ob.Local(limit).job(MINING, {{}}):
                    print(doubled(4), spills())
            except ob.TooLargeError as error:
                print("memory= at 400MB" in str(error), spills())
    """
    printed = programs.run(program, cache.parent / "tmp", OREBODY_CACHE_DIR=str(cache))
    assert printed.splitlines() == ["True False", "8 True", "8 True"]


MISMATCHES = {
    "processor": "np.show_config = lambda mode: {'SIMD Extensions': {}}; config.ENABLE_AVX = 0",
    "chosen processor": "config.CPU_NAME = 'generic'",
    "system": "platform.machine = lambda: 'riscv64'",
    "Python": "sys.implementation.cache_tag = 'cpython-399'",
    "Numba": "numba.__version__ = '0.99.0'",
    "LLVM": "llvmlite.binding.llvm_version_info = (99, 0, 0)",
    "source": "(Path(toy.__file__).parent / 'callee.py').write_text('EDITED = True')",
}


@pytest.mark.skipif(not runs_portable(), reason="this processor is older than the baseline")
def test_shipped_kernels_are_loaded_only_where_they_suit(cache):
    shipped = cache.parent / "shipped"
    prelude = f"""
        import os, platform, sys, llvmlite.binding, numba
        from pathlib import Path
        from numba import config
        sys.path.append({str(cache.parent / "kernels")!r})
        import toy
        from orebody._support import kernel_cache
        kernel_cache.SHIPPED = Path({str(shipped)!r})
    """
    name, features = baseline()
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    compiling = f"{prelude}\n        toy.doubled(4)"
    programs.run(compiling, cache.parent / "tmp", OREBODY_CACHE_DIR=str(shipped), **settings)

    # Each case has a fork of its own. Preparing the compiler beforehand makes them quick.
    program = f"""{prelude}
        numba.njit(lambda: 0)()
        for case, change in {{"suited": "", **{MISMATCHES!r}}}.items():
            if not os.fork():
                exec(change)
                print(case, toy.doubled(4), len(toy.doubled.stats.cache_misses), flush=True)
                os._exit(0)
            os.wait()
    """
    cache.write_text("a file, so that only shipped kernels can be found")
    printed = programs.run(program, cache.parent / "tmp", OREBODY_CACHE_DIR=str(cache))
    assert printed.splitlines() == ["suited 8 0", *(f"{case} 8 1" for case in MISMATCHES)]


@pytest.mark.parametrize("lacking", ["avx2", "fma", "popcnt", "bmi2", "lzcnt", None])
def test_an_x86_processor_needs_every_feature_of_the_baseline(monkeypatch, lacking):
    haswell = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse2 sse4.2 xsave"
    features = ",".join(f"{'-' if name == lacking else '+'}{name}" for name in haswell.split())
    monkeypatch.setattr(platform, "machine", lambda: "AMD64")
    monkeypatch.setattr(processors, "get_host_cpu_features", lambda: f"{features},-avx512f")
    assert runs_portable.__wrapped__() == (lacking is None)
