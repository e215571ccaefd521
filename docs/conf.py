"""Settings for `make docs`. The source is the whole repository, so links work there and here."""

from pathlib import Path

project = html_title = "palter"
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_external_toc",
]
include_patterns = ["README.md", "docs/**", "notebooks/*.ipynb"]
exclude_patterns = ["docs/_templates"]
external_toc_path = "docs/_toc.yml"
suppress_warnings = ["etoc.toctree", "mystnb.unknown_mime_type"]

myst_heading_anchors = 3
nb_execution_mode = "off"

templates_path = [str(Path(__file__).parent / "_templates")]
autosummary_ignore_module_all = False
autodoc_typehints = "none"
default_role = "code"

html_theme = "sphinx_book_theme"
# An empty top bar is left out. Its hidden button would take the place of the menu's.
html_theme_options = {"navbar_persistent": [], "footer_content_items": []}
html_static_path, html_css_files = ["_static"], ["site.css"]


def _index_by_name(app, page, source):
    """A guide's title is a question, so let search find it by its file's name too."""
    if page.startswith("docs/guides/"):
        source[0] += f"\n```{{index}} ! {Path(page).name.replace('-', ' ')}\n```\n"


def setup(app):
    app.connect("source-read", _index_by_name)
