"""Rules for the package as a whole: its imports, its names and its public surface."""

import ast
import graphlib
import inspect
from collections import defaultdict
from pathlib import Path

import pytest

import orebody
from orebody import mlxtend

PACKAGE = Path(orebody.__file__).parent
PATHS = sorted(PACKAGE.rglob("*.py"))


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def nodes(path):
    return ast.walk(ast.parse(path.read_bytes()))


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checkers, count too."""
    imports = {module_name(path): set() for path in PATHS}
    for path in PATHS:
        for node in nodes(path):
            if isinstance(node, ast.Import):
                imports[module_name(path)] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                imports[module_name(path)] |= {m if m in imports else node.module for m in inner}
    graphlib.TopologicalSorter(imports).prepare()  # its error lists a circle


def test_no_class_name_is_defined_twice():
    homes = defaultdict(list)
    for path in PATHS:
        for node in nodes(path):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module_name(path))
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}


def test_the_package_offers_its_public_names_and_no_others():
    assert sorted(orebody.__all__) == sorted(set(dir(orebody)) - {"__version__"})
    assert set(orebody._HOMES) <= set(orebody.__all__)
    assert all(getattr(orebody, name).__name__ == name for name in orebody.__all__)
    assert not any(hasattr(orebody, name) for name in ("Any", "importlib", "TYPE_CHECKING"))


def public(owner):
    """The functions and methods that Orebody defines, and that tab completion offers."""
    hides = inspect.isclass(owner) and owner.__dir__ is not object.__dir__
    for name in dir(object.__new__(owner) if hides else owner):
        member = getattr(owner, name, None)
        home = getattr(member, "__module__", None) or ""
        if not name.startswith("_") and inspect.isroutine(member) and home.startswith("orebody"):
            yield name, member


CLASSES = [getattr(orebody, name) for name in orebody.__all__ if name[0].isupper()]
OWNERS = [orebody, mlxtend, *(kind for kind in CLASSES if not issubclass(kind, Exception))]


@pytest.mark.parametrize("owner", OWNERS, ids=lambda owner: owner.__name__)
def test_every_public_function_and_method_has_an_example(owner):
    documented = dict(public(owner))
    if owner is mlxtend:
        documented = {n: f for n, f in documented.items() if f.__module__ == mlxtend.__name__}
    if inspect.isclass(owner):
        assert owner.__doc__
    assert not [
        name for name, member in documented.items() if ">>>" not in (inspect.getdoc(member) or "")
    ]
