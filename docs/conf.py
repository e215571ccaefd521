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

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = myst_dmath_allow_digits = False  # so that prices stay prices
myst_heading_anchors = 3
nb_execution_mode = "off"

templates_path = [str(Path(__file__).parent / "_templates")]
autosummary_ignore_module_all = False
autodoc_typehints = "none"
default_role = "code"

html_theme = "sphinx_book_theme"
