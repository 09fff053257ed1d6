"""The kernel cache heals itself, and processes may share it."""

import pytest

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
