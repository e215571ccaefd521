"""The docs site, in Chromium with no network."""

import functools
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stored import TESTS


@pytest.mark.slow
def test_a_phone_has_a_menu_and_search_finds_guides(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Install Chromium to open the site.")
    no_api = ["-D", "autosummary_generate=0", "-D", "exclude_patterns=docs/_*,docs/reference/gen*"]
    build = [sys.executable, "-m", "sphinx", "-Q", *no_api, "-c", "docs", ".", tmp_path]
    subprocess.run(build, cwd=TESTS.parent, check=True)
    files = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server, sync_playwright() as driver:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site, outside = f"http://127.0.0.1:{server.server_port}", []
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.route(
            lambda url: not url.startswith(site),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(f"{site}/docs/concepts/model.html")
        assert "Author name" not in page.content()
        page.locator(".primary-toggle").click()
        page.locator("dialog").get_by_role("link", name="Which speaker does harm").click()
        page.wait_for_url("**/compare-speakers.html")
        page.set_viewport_size({"width": 1280, "height": 800})
        assert page.locator(".search-button-field:visible").count() == 1
        blocks = page.locator(".highlight-python pre")
        assert blocks.evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")
        for words, guide in (("compare speakers", "compare-speakers"), ("honest seller", "audit")):
            page.goto(f"{site}/search.html?q={words}")
            page.get_by_text("Search finished").wait_for()
            assert f"guides/{guide}" in page.locator("ul.search a").first.get_attribute("href")
        page.goto(f"{site}/notebooks/1-tour.html")
        assert page.locator(".cell_output td").first.evaluate(
            "e => parseFloat(getComputedStyle(e).paddingLeft) > 4"
        )
        assert not outside
        server.shutdown()
