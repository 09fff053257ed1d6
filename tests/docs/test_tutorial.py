"""The tutorial runs in a real notebook kernel, and gives the outputs that its words describe."""

import shutil
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


def shown(cell):
    """What a cell prints, and the kinds and text of what it displays. Pictures vary with fonts."""
    printed = "".join(output.get("text", "") for output in cell.outputs)
    data = [output.data for output in cell.outputs if "data" in output]
    return printed, [(sorted(forms), forms.get("text/html")) for forms in data]


def test_the_tutorial_gives_the_outputs_that_it_holds(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (folder := tmp_path / "docs").mkdir()
    held, fresh = (nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4) for _ in range(2))
    NotebookClient(fresh, resources={"metadata": {"path": folder}}).execute()
    for old, new in zip(held.cells, fresh.cells, strict=True):
        if old.cell_type == "code":
            assert shown(new) == shown(old), "Run `scripts/dev.py tutorial`, and reread the text."
    assert (folder / "shop/what-sells-together.html").exists()
