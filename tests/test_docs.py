"""Every example in the README and the docs runs, and prints what the page says that it does."""

import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from scripted import any_model

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NUMBER = re.compile(r"-?\d+\.?\d*(?:e-?\d+)?")
#: Printed after each Python example, to tell their outputs apart.
END = "\f"
#: The pages whose commands show no output, and take minutes with fits of their full length.
SHORTENED = {"lie-detection.md"}


def examples(page, language):
    """Each block of code, with the output that is shown below it, or else ""."""
    pattern = rf"^```{language}\n(.*?)^```\n(?:\n```output\n(.*?)^```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.M | re.S)


def printed(page, folder):
    """What each Python example prints, and then each shell example."""
    cars = {"serviced": ["yes", "no", "yes", "no"], "rusty": ["no", "yes", "yes", "yes"]}
    pd.DataFrame(cars).assign(mpg=[33.5, 24.1, 28.0, 19.7]).to_excel(
        folder / "cars.xlsx", index=False
    )
    (folder / "talk.csv").write_text("sender,text\nann,I am on your side\nbob,And I on yours\n")
    end = f"if __name__ == '__main__': print(end={END!r})\n"  # and not in a cluster's workers
    program = "".join(code + end for code, _ in examples(page, "python"))
    shell = 'palter() { python -m few_draws "$@"; }; ' if page.name in SHORTENED else ""
    (folder / "page.py").write_text(program, "utf-8")
    settings = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    settings |= {"MPLBACKEND": "agg", "PALTER_DATA": str(Path(os.environ["PALTER_DATA"]).resolve())}
    settings["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    options = {"cwd": folder, "env": os.environ | settings, "capture_output": True, "text": True}

    def run(command):
        done = subprocess.run(shell + command, shell=True, **options)
        assert done.returncode == 0, f"{command}\n{done.stderr[-2000:]}"
        return done.stdout

    outputs = run("python page.py").split(END)[:-1]
    for code, _ in examples(page, "sh"):
        lines = (line for line in code.splitlines() if not line.startswith("make "))
        outputs.append("".join(map(run, lines)))
    return outputs


def assert_shows(shown, found):
    """A page may show just the start of an output.

    A sampled number can round the other way on another processor, so a decimal may be off by one
    in its last digit, and by 0.01 at most. A whole number must be the same.
    """
    words, numbers = NUMBER.sub(" ", shown).split(), NUMBER.findall(shown)
    assert NUMBER.sub(" ", found).split()[: len(words)] == words
    for pair in zip(numbers, NUMBER.findall(found)[: len(numbers)], strict=True):
        one, other = map(Decimal, pair)
        last = min(one.as_tuple().exponent, other.as_tuple().exponent, -2)
        assert abs(one - other) <= Decimal(10) ** last, f"The page shows\n{shown}\nand not\n{found}"


@pytest.mark.parametrize(
    "found",
    [
        "0.057 ± 0.008 of 2930",
        "0.055 ± 0.01 of 2930",
        "0.055 ± 0.008 of 2931",
        "0.055 ± 0.008 in 2930",
    ],
)
def test_an_output_that_has_moved_is_caught(found):
    assert_shows("0.055 ± 0.008 of 2930", "0.056 ± 0.008 of 2930 rows")
    with pytest.raises(AssertionError):
        assert_shows("0.055 ± 0.008 of 2930", found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p, "(?:python|sh)")], ids=lambda p: p.name
)
def test_the_examples_run_and_print_what_is_shown(page, server, public_data, tmp_path):
    server.answer = any_model
    shown = [output for kind in ("python", "sh") for _, output in examples(page, kind)]
    for expected, found in zip(shown, printed(page, tmp_path), strict=True):
        assert_shows(expected, found)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
