"""Installs this kit in a BOINC project: python3 install.py PROJECT_FOLDER

It copies the app version and the templates, and adds to project.xml and config.xml what the kit's
files of those names hold. Running it again changes nothing. It needs only Python.
"""

import shutil
import sys
from pathlib import Path
from xml.dom import minidom

_LISTS = {"daemon": "cmd", "app": "name", "platform": "name"}
"""Elements that repeat, each with the child that tells one from another."""


def install(kit: Path, project: Path) -> None:
    for name in ("project.xml", "config.xml"):
        if not (project / name).is_file() or project.samefile(kit):
            sys.exit(f"{project} is not a BOINC project's folder, with its own {name}.")
    shutil.copytree(kit / "templates", project / "templates", dirs_exist_ok=True)
    for version in kit.glob("apps/*/*/*"):
        target = project / version.relative_to(kit)
        if not target.exists():
            shutil.copytree(version, target)
        elif (target / "version.xml").read_bytes() != (version / "version.xml").read_bytes():
            sys.exit(f"{target} holds another build. Make the kit with a higher --app-version.")
    for name in ("project.xml", "config.xml"):
        document = minidom.parse(str(project / name))
        (wanted,), (present,) = _elements(minidom.parse(str(kit / name))), _elements(document)
        if _merge(wanted, present):
            shutil.copy2(project / name, project / f"{name}.before-orebody")
            (project / name).write_text(document.toxml() + "\n", encoding="utf-8")


def _merge(wanted: minidom.Element, present: minidom.Element) -> bool:
    """Give `present` the elements of `wanted`, and say whether that changed it."""
    changed = False
    for element in _elements(wanted):
        same = next((e for e in _elements(present) if _identity(e) == _identity(element)), None)
        if same is None:
            present.appendChild(element)
            present.appendChild(minidom.Document().createTextNode("\n"))
            changed = True
        elif _elements(element):
            changed |= element.tagName not in _LISTS and _merge(element, same)
        elif _text(same) != _text(element):
            present.replaceChild(element, same)
            changed = True
    return changed


def _elements(node: minidom.Node) -> "list[minidom.Element]":
    return [child for child in node.childNodes if isinstance(child, minidom.Element)]


def _identity(element: minidom.Element) -> "list[str]":
    names = [_text(e) for e in _elements(element) if e.tagName == _LISTS.get(element.tagName)]
    return [element.tagName, *names]


def _text(element: minidom.Element) -> str:
    return "".join(child.nodeValue or "" for child in element.childNodes).strip()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    install(Path(__file__).resolve().parent, Path(sys.argv[1]))
    print("Installed. Sign the app's files, then run: bin/xadd; bin/update_versions; bin/start")
