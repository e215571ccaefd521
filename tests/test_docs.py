"""Every example in the README and the docs runs, and every link and public name is there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import palter as pt

from scripted import any_model

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:python|sh)")], ids=lambda p: p.name
)
def test_the_examples_run(page, server, public_data, tmp_path):
    server.answer = any_model
    cars = {"serviced": ["yes", "no", "yes", "no"], "rusty": ["no", "yes", "yes", "yes"]}
    table = pd.DataFrame(cars).assign(mpg=[33.5, 24.1, 28.0, 19.7])
    table.to_excel(tmp_path / "cars.xlsx", index=False)
    (tmp_path / "talk.csv").write_text("sender,text\nann,I am on your side\nbob,And I on yours\n")
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    lines = "".join(blocks(page, "sh")).splitlines()
    commands = ["python page.py", *(line for line in lines if not line.startswith("make "))]
    settings = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    settings |= {"MPLBACKEND": "agg", "PALTER_DATA": str(Path(os.environ["PALTER_DATA"]).resolve())}
    for command in commands:
        options = {"cwd": tmp_path, "env": os.environ | settings, "capture_output": True}
        run = subprocess.run(command, shell=True, text=True, **options)
        assert run.returncode == 0, f"{command}\n{run.stderr[-2000:]}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_public_name_is_listed():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text("utf-8")))
    modules = (pt, pt.datasets, pt.scenarios, pt.negotiation, pt.detection)
    assert {name for module in modules for name in module.__all__} - words == {"__version__"}
