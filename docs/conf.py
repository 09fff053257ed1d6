"""The site's settings. `python3 scripts/dev.py docs` builds it."""

import re

from sphinx.application import Sphinx
from sphinx.util import logging

from orebody import __version__

project, version = "Orebody", __version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "cyclopts.ext.sphinx"]
exclude_patterns = ["shop", ".ipynb_checkpoints"]

smartquotes = False  # They would turn the two hyphens of an option into a dash.
myst_heading_anchors = 4
# The tests run the notebook, and check that it gives the outputs that it holds.
nb_execution_mode = "off"

default_role = "py:obj"
autodoc_default_options = {"exclude-members": "batches, schema"}
autodoc_typehints, autodoc_typehints_description_target = "description", "documented_params"
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"
add_module_names = False
napoleon_use_ivar = python_use_unqualified_type_names = True

html_theme, html_title = "furo", f"Orebody {version}"
html_theme_options = {"light_css_variables": {"code-font-size": "74%"}}
html_static_path, html_css_files = ["site"], ["site.css"]
html_show_copyright = html_copy_source = False

REMOTE = re.compile(r"""(?:\bsrc=|<link[^>]*href=|url\(|@import )["']?((?:https?:)?//[^"')\s]+)""")


def warn_of_other_hosts(app: Sphinx, error: Exception | None) -> None:
    """The site must work offline, and tell no one else who reads it."""
    for file in [*app.outdir.rglob("*.html"), *app.outdir.rglob("*.css")]:
        for address in REMOTE.findall(file.read_text("utf-8")):
            logging.getLogger(__name__).warning("%s loads %s", file, address)


def setup(app: Sphinx) -> None:
    app.connect("build-finished", warn_of_other_hosts)
