import doctest
import importlib
from pathlib import Path

import pytest

import orebody

PACKAGE = Path(orebody.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if b">>>" in path.read_bytes()
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_in_docstrings(module, in_python):
    results = doctest.testmod(importlib.import_module(module))
    assert results.attempted
    assert not results.failed
