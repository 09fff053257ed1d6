"""Installs this kit in a BOINC project, and checks that the project can take jobs.

It copies the worker and the templates, and merges the kit's project.xml and config.xml into the
project's. Running it again changes nothing.
"""

# This file is copied into the kit and runs on the server, whose Python may be old and has no
# Orebody. So it imports only the standard library, and newer annotations are quoted.

import argparse
import grp
import os
import pwd
import re
import shlex
import shutil
import sys
from pathlib import Path
from xml.dom import minidom

ASSIMILATORS = ("batch_collect_assimilator", "sample_assimilator")
"""One program's names, newest first: BOINC renamed it after server 1.6.2."""
_WEB_USERS = ("www-data", "apache", "wwwrun", "httpd", "http", "_www")
_SETTINGS = ("project.xml", "config.xml")
_KEYS = {"daemon": "pid_file", "app": "name", "platform": "name"}
"""Elements that repeat, each with the child that tells one from another."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="the project's folder")
    parser.add_argument("--web-user", help="the user that Apache runs as, if it is an unusual one")
    arguments = parser.parse_args()
    kit, project = Path(__file__).resolve().parent, arguments.project.resolve()
    for name in _SETTINGS:
        if not (project / name).is_file() or project == kit:
            sys.exit(f"{project} is not a BOINC project's folder, with its own {name}.")
    web_user = _web_user(arguments.web_user)
    try:
        install(kit, project)
        fixes = permission_fixes(project, web_user)
    except OSError as error:
        sys.exit(f"Cannot install: {error}.\nRun this as the user who owns the project.")
    if fixes:
        sys.exit(
            f"Installed, but jobs will fail: Apache's user {web_user.pw_name} cannot write where "
            "their files go.\nRun the following, and install.py again:\n  " + "\n  ".join(fixes)
        )
    print("Installed. Sign the app's files, then run: bin/xadd; bin/update_versions; bin/start")


def install(kit: Path, project: Path) -> None:
    wanted = {name: minidom.parse(str(kit / name)) for name in _SETTINGS}
    _fit_daemons(wanted["config.xml"], project)
    _copy_files(kit / "templates", project / "templates")
    for build in kit.glob("apps/*/*/*/version.xml"):
        _add_app_version(build.parent, project / "apps" / build.parents[2].name)
    for name in _SETTINGS:
        document = minidom.parse(str(project / name))
        if _merge(_elements(wanted[name])[0], _elements(document)[0]):
            shutil.copy2(project / name, project / f"{name}.before-orebody")
            (project / name).write_text(document.toxml() + "\n", encoding="utf-8")


def _fit_daemons(config: minidom.Document, project: Path) -> None:
    """Make the kit's daemons name programs that this project has."""
    # Before 1.6 a server serves outputs only from upload/, and deletes them once they are
    # assimilated. It needs no assimilator, since retiring a batch marks its jobs as assimilated.
    collects_outputs = (project / "html/user/get_output3.php").exists()
    for daemon in config.getElementsByTagName("daemon"):
        (command,) = daemon.getElementsByTagName("cmd")
        program, options = _text(command).split(" ", 1)
        names = ASSIMILATORS if program in ASSIMILATORS else (program,)
        found = [name for name in names if (project / "bin" / name).exists()]
        needed = collects_outputs or program not in ASSIMILATORS
        if needed and not found:
            sys.exit(
                f"{project / 'bin'} has no {' or '.join(names)}.\n"
                "Copy it there from the sched/ folder of your BOINC build."
            )
        _set_text(command, f"{(found or names)[0]} {options}")
        _set_text(daemon.getElementsByTagName("disabled")[0], "0" if needed else "1")


def _add_app_version(build: Path, app: Path) -> None:
    """Make `build` its platform's highest version, as BOINC sends volunteers no other."""
    number = _version_number(build.parent.name)
    installed = {_version_number(p.parent.name): p for p in app.glob(f"*/{build.name}")}
    highest = max(installed, default=-1)
    if highest >= number:
        # The worker's files are named by their content.
        if all((installed[highest] / file.name).exists() for file in build.glob("*.tar.gz")):
            return
        number = highest + 1
    version = f"{number // 100}.{number % 100:02}"
    _copy_files(build, app / version / build.name)
    print(f"The worker for {build.name} is now version {version}.")


def _version_number(name: str) -> int:
    """A folder's name as `update_versions` reads it, or -1."""
    match = re.fullmatch(r"(\d+)(?:\.(\d+))?", name)
    if not match:
        return -1
    return int(match[1]) if match[2] is None else 100 * int(match[1]) + int(match[2])


def _copy_files(source: Path, target: Path) -> None:
    """Apache must be able to read the copies, however private the kit's own files are."""
    target.mkdir(parents=True, exist_ok=True)
    for file in source.iterdir():
        shutil.copyfile(file, target / file.name)
        (target / file.name).chmod(0o755 if file.suffix == ".sh" else 0o644)


def _web_user(given: "str | None") -> pwd.struct_passwd:
    for name in [given] if given else _WEB_USERS:
        try:
            return pwd.getpwnam(name)
        except KeyError:
            continue
    sys.exit(
        f"This machine has no user {given or ' or '.join(_WEB_USERS)}.\n"
        "Name the user that Apache runs as with --web-user."
    )


def permission_fixes(project: Path, user: pwd.struct_passwd) -> "list[str]":
    """The commands that would let `user` store the inputs and outputs of jobs.

    BOINC expects Apache to be in the project's group, and gives that group upload/ but not
    download/. Files go into subfolders of both, which are named by a hash.
    """
    config = minidom.parse(str(project / "config.xml"))
    groups, fixes = os.getgrouplist(user.pw_name, user.pw_gid), set()
    for name in ("download", "upload"):
        settings = config.getElementsByTagName(f"{name}_dir")
        top = project / (_text(settings[0]) if settings else name)
        hashed = [path for path in top.iterdir() if re.fullmatch("[0-9a-f]{1,4}", path.name)]
        for folder in (path.stat() for path in [top, *hashed] if path.is_dir()):
            is_owner, in_group = folder.st_uid == user.pw_uid, folder.st_gid in groups
            needed = 0o300 if is_owner else 0o030 if in_group else 0o003
            if folder.st_mode & needed == needed:
                continue
            if folder.st_mode & 0o330 != 0o330:
                fixes.add(f"find {shlex.quote(f'{top}/')} -type d -exec chmod ug+rwx,g+s {{}} +")
            if not (is_owner or in_group):
                group = grp.getgrgid(folder.st_gid).gr_name
                fixes.add(f"usermod -a -G {group} {user.pw_name}  # then restart Apache")
    return [f"sudo {fix}" for fix in sorted(fixes)]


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
            # The operator's own description of an app or a platform stays.
            changed |= element.tagName not in ("app", "platform") and _merge(element, same)
        elif _text(same) != _text(element):
            present.replaceChild(element, same)
            changed = True
    return changed


def _elements(node: minidom.Node) -> "list[minidom.Element]":
    return [child for child in node.childNodes if isinstance(child, minidom.Element)]


def _identity(element: minidom.Element) -> "list[str]":
    names = [_text(e) for e in _elements(element) if e.tagName == _KEYS.get(element.tagName)]
    return [element.tagName, *names]


def _text(element: minidom.Element) -> str:
    return "".join(child.nodeValue or "" for child in element.childNodes).strip()


def _set_text(element: minidom.Element, text: str) -> None:
    element.replaceChild(minidom.Document().createTextNode(text), element.childNodes[0])


if __name__ == "__main__":
    main()
