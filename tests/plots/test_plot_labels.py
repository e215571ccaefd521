"""Plots and tables show the wants, and any name can be read in them."""

import pickle
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

import palter as pt
from palter.plots import fonts

#: A Chinese character that hardly any font has.
RARE = "\U00030000"
LONG = "How satisfied were you with the quality of the service at our shop"


def labels(ax):
    return [" ".join(label.get_text().split()) for label in ax.get_yticklabels()]


def test_a_belief_shows_the_wants():
    sales = pt.datasets.ames_sales()
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.5)
    buyer = pt.Listener(pt.fit_prior(sales, missing="allow"), epsilon=0.1, task=task)
    belief = pt.posterior(buyer, ["bathrooms >= 2"])
    large, weights = sales["living_area"] >= 1500, np.where(sales["bathrooms"] >= 2, 0.9, 0.1)
    truth = sales.iloc[0].to_dict() | {"living_area": 1500.5, "bathrooms": None}
    ax = pt.plot_belief(belief, truth, top=2)
    assert labels(ax) == ["wants living_area >= 1500", "bathrooms=1", "bathrooms=2"]
    widths = [bar.get_width() for bar in ax.patches[::3]]
    assert widths == pytest.approx([large.mean(), np.average(large, weights=weights)], abs=1e-3)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [1, np.nan, np.nan])
    assert (
        repr(pickle.loads(pickle.dumps(belief))).splitlines()[2].startswith("living_area >= 1500")
    )
    assert sum("living_area" in label for label in labels(pt.plot_belief(belief))) == 1


@pytest.mark.parametrize(
    ("task", "shown", "chance"),
    [
        (pt.AcceptTask({"a > b": False}, baseline=0.5), ["wants not a > b", "n=1", "n=2"], 0.8),
        (pt.AcceptTask(["a > b"], baseline=0.5), ["wants a > b", "n=1", "n=2"], 0.2),
        (pt.AcceptTask({"n": 2}, baseline=0.5), ["wants n == 2", "a > b", "n=1"], 0.7),
        (pt.AcceptTask(gain="2 * n - 3"), ["wants 2 * n - 3 > 0.0", "a > b", "n=1"], 0.7),
        (pt.AcceptTask(gain=lambda state: state["n"]), ["a > b", "n=1", "n=2"], 0.2),
    ],
)
def test_each_kind_of_want_is_shown_once(task, shown, chance):
    prior = pt.IndependentPrior({"a > b": 0.2, "n": {1: 0.3, 2: 0.7}})
    ax = pt.plot_belief(pt.posterior(pt.Listener(prior, epsilon=0.1, task=task)))
    assert labels(ax) == shown
    assert ax.patches[0].get_width() == pytest.approx(chance)


def test_a_long_claim_is_shown_whole():
    claims = [f"{LONG} {sign} 3 and {LONG}" for sign in (">=", "<")]
    ranking = pd.DataFrame({"true_of": 9, "misled": 3, "harm": 0.1}, claims)
    assert labels(pt.plot_claims(ranking)) == claims


@pytest.mark.parametrize("size", [3, 14])
def test_long_names_leave_room_for_the_correlations(size):
    ax = pt.plot_correlations(pt.IndependentPrior({f"{LONG} {LONG} {i}": 0.5 for i in range(size)}))
    ax.figure.canvas.draw()
    assert ax.bbox.width / ax.figure.dpi > 0.33 * size
    assert len(set(labels(ax))) == size
    for label in (*ax.get_xticklabels(), *ax.get_yticklabels()):
        assert min(label.get_window_extent().min) >= 0


def causes_plot():
    parts = ["regret", "regret_se", "prior", "lies", "selection", "impartial", "regret_if_shuffled"]
    return pt.plot_causes(pd.DataFrame(0.1, ["picks one claim, true or not"], parts))


def beliefs_plot():
    belief = pt.posterior(pt.Listener(pt.IndependentPrior({"big": 0.5}), epsilon=0.1), {})
    return pt.plot_belief({f"{LONG[:40]} {i}": belief for i in range(3)})


@pytest.mark.parametrize("plot", [causes_plot, beliefs_plot])
def test_a_legend_stays_inside_its_figure(plot):
    ax = plot()
    ax.figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    assert 0 <= box.x0 < box.x1 <= ax.figure.bbox.width


@pytest.fixture
def system_fonts(monkeypatch):
    """The files of the system's fonts, as a list that starts empty."""
    files, manager = [], font_manager.fontManager
    own = [font for font in manager.ttflist if font.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(manager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    fonts._installed.cache_clear()
    yield files
    fonts._installed.cache_clear()


def test_characters_that_no_font_has_give_one_warning(system_fonts):
    with pytest.warns(pt.PalterWarning, match="No installed font.*'面积', '价格'") as caught:
        pt.plot_correlations(pt.IndependentPrior({"面积": 0.5, "价格": 0.5}))
    assert sum(each.category is pt.PalterWarning for each in caught) == 1


def test_an_installed_font_is_used(system_fonts, tmp_path):
    builder, glyphs = FontBuilder(1000), [".notdef", "rare"]
    builder.setupGlyphOrder(glyphs)
    builder.setupCharacterMap({ord(RARE): "rare"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in glyphs})
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Rare", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(file := str(tmp_path / "rare.ttf"))
    system_fonts.append(file)
    settings = dict(matplotlib.rcParams)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        ax = pt.plot_correlations(pt.IndependentPrior({RARE: 0.5, "big": 0.5}))
        ax.figure.canvas.draw()
    assert ax.get_yticklabels()[0].get_fontfamily()[-1] == "Rare"
    assert dict(matplotlib.rcParams) == settings
