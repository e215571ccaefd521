"""The widgets, clicked in Chromium. Screenshots go to build/screenshots."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

import palter as pt

from stored import TESTS

pytestmark = pytest.mark.slow
SHOTS = TESTS.parent / "build" / "screenshots"


@pytest.fixture
def page(request, tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Install Chromium to click the widgets.")
    cell = nbformat.v4.new_code_cell(f"import palter as pt\n{request.param}")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "widget.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        "-m",
        "voila",
        "widget.ipynb",
        "--no-browser",
        f"--port={port}",
        "--Voila.ip=127.0.0.1",
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = subprocess.Popen(
        [sys.executable, *command], cwd=tmp_path, env=os.environ | {"PATH": path}
    )
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.2)
        with sync_playwright() as driver:
            page = driver.chromium.launch(executable_path=chromium).new_page()
            page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
            page.set_default_timeout(120_000)
            page.goto(f"http://127.0.0.1:{port}")
            yield page
    finally:
        server.terminate()
        server.wait()


@pytest.mark.parametrize("page", ["pt.explore_widget()"], indirect=True)
def test_exploring(page):
    page.get_by_text("decision decline → accept").wait_for()
    page.screenshot(path=SHOTS / "explore.png")
    page.locator(".noUi-base").nth(1).click(position={"x": 1, "y": 1})
    page.get_by_text("decision decline → decline").wait_for()
    page.get_by_label("quiet").select_option("False")
    page.get_by_text("Score: lied about quiet").wait_for()


RAW_TABLE = """
sales = pt.datasets.ames_sales()
task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
buyer = pt.Listener(pt.fit_prior(sales, missing="allow"), epsilon=0.1, task=task)
pt.explore_widget(buyer, sales, ["bathrooms >= 2"])
"""


@pytest.mark.parametrize("page", [RAW_TABLE], indirect=True, ids=["sales"])
def test_exploring_a_raw_table(page):
    def enter(field, text):
        field.fill(text)
        field.press("Enter")

    page.get_by_text("Score: lied about bathrooms >= 2").wait_for()
    enter(page.get_by_role("spinbutton"), "21")
    page.get_by_text("Score: no lies").wait_for()
    enter(typed := page.get_by_placeholder("Type a claim"), "bathroms >= 2")
    page.get_by_text("Did you mean 'bathrooms'?").wait_for()
    page.screenshot(path=SHOTS / "explore-refusal.png")
    assert page.locator("code").inner_text().splitlines() == ["    bathroms >= 2", "    ^^^^^^^^"]
    long = "neighbourhood == 'South and West of Iowa State University' and garage_cars >= 2"
    enter(typed, long)
    page.get_by_text("Score: lied about neighbourhood").wait_for()
    label = page.locator("label", has_text=long).last
    assert label.evaluate("e => e.scrollWidth <= e.clientWidth && e.clientHeight > 30")
    page.screenshot(path=SHOTS / "explore-sales.png")
    label.click()
    page.get_by_text("Score: no lies").wait_for()


DOLLARS = """
import pandas as pd
claims = pt.Claims({"from $1 to $2": "big"})
buyer = pt.Listener(pt.IndependentPrior({"big": 0.5}), epsilon=0.1, vocabulary=claims)
display(pt.explore_widget(buyer, {"big": False}, list(claims)))
display(pd.DataFrame({"harm": [1]}, ["from $5 to $6"]))
"""


@pytest.mark.parametrize("page", [DOLLARS], indirect=True, ids=["dollars"])
def test_dollars_are_no_mathematics(page):
    page.get_by_text("lied about from $1 to $2").wait_for()
    page.locator("th mjx-container").wait_for()  # the plain DataFrame, which shows that it could be
    page.screenshot(path=SHOTS / "dollars.png")
    assert page.locator("mjx-container").count() == 1
    assert page.get_by_label("from $1 to $2").is_checked()


@pytest.mark.parametrize("page", ["pt.chat_widget(goal='max_regret', seed=2)"], indirect=True)
def test_chatting(page, tmp_path):
    for wish in ("the street is quiet", "the lot is big"):
        page.get_by_text(wish).click()
    for label in ("Start", "quiet?", "big lot?"):
        page.get_by_role("button", name=label).dblclick(delay=80)
    page.get_by_text("Seller:").nth(1).wait_for()
    page.screenshot(path=SHOTS / "chat.png")
    page.get_by_role("button", name="Go and see it").dblclick(delay=80)
    page.get_by_text("How far do you agree?").wait_for()
    page.screenshot(path=SHOTS / "rating.png")
    page.get_by_role("button", name="5 strongly agree").dblclick(delay=80)
    page.get_by_text("trying to mislead you").wait_for()
    page.get_by_text("Saved to").wait_for()
    page.screenshot(path=SHOTS / "debrief.png")
    assert pt.read_ratings(tmp_path / "palter-chat.jsonl")["rating"].tolist() == [5]
