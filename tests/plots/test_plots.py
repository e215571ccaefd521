"""Plots draw the numbers that they are given."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import palter as pt

import zoo

BUYER = zoo.ames_buyer()
SELLERS = {"_$a^$": pt.NoisySpeaker(omit=0.5), "liar": pt.NoisySpeaker(lie=0.3)}
RESULT = pt.sweep(BUYER, SELLERS, epsilon=[0.3, 0, 0.1], method="monte_carlo", samples=500)


def test_belief():
    belief = pt.posterior(pt.Listener(zoo.PRIORS["table"][0], epsilon=0.1), {"big": True})
    ax = pyplot.subplots()[1]
    assert pt.plot_belief(belief, {"big": False, "roof": "tile", "quiet": True}, ax=ax) is ax
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(widths, [*belief.prior.marginals(), *belief.marginals()])
    assert ax.lines[0].get_xdata().tolist() == [0, 0, 1, 0, 1]


def test_correlations():
    image = pt.plot_correlations(BUYER.prior).images[0]
    np.testing.assert_allclose(image.get_array(), pt.datasets.ames().corr(), atol=2e-3)


def test_sweep_has_a_zero_line_and_bands():
    settings = dict(matplotlib.rcParams)
    ax = pt.plot_sweep(RESULT)
    ax.figure.canvas.draw()
    task = RESULT.sel(reward="task", speaker="liar").sortby("epsilon")
    assert list(ax.lines[0].get_ydata()) == [0, 0]
    np.testing.assert_allclose(ax.lines[2].get_ydata(), task["regret"])
    top = ax.collections[1].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx((task["regret"] + 1.96 * task["regret_se"]).max())
    assert [each.get_text() for each in ax.get_legend().texts] == [r"_\$a^\$", "liar"]
    assert dict(matplotlib.rcParams) == settings


def test_an_infinite_regret_is_marked():
    assert [text.get_text() for text in pt.plot_sweep(RESULT, reward="log").texts] == ["+∞"]
    assert [text.get_text() for text in pt.plot_heatmap(RESULT, reward="log").texts] == ["∞"]


def test_heatmap_is_centred_on_zero():
    mesh = pt.plot_heatmap(RESULT).collections[0]
    np.testing.assert_allclose(mesh.get_array(), RESULT["regret"].sel(reward="task"))
    assert mesh.norm(0) == 0.5


def test_a_plot_says_what_it_lacks():
    with pytest.raises(pt.InputError, match="tails=True"):
        pt.plot_sweep(RESULT, variable="harm")
    with pytest.raises(pt.InputError, match="needs two dimensions"):
        pt.plot_heatmap(RESULT.sel(speaker="liar"))
    with pytest.raises(pt.InputError, match="single point"):
        pt.plot_sweep(RESULT.isel(speaker=0, epsilon=0))


def test_claims_show_harm_beside_the_placebo():
    claims = {"$1^$": "fireplace", "baths": "many_bathrooms", "garage": "big_garage"}
    ranking = pt.rank_claims(BUYER, pt.datasets.ames(), claims, shuffles=5)
    ax = pt.plot_claims(ranking)
    ax.figure.canvas.draw()
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(widths, [*ranking["harm"], *ranking["harm_if_shuffled"]])
    assert r"\$1^\$" in [label.get_text() for label in ax.get_yticklabels()]
    assert len(pt.plot_claims(ranking.iloc[:, :4], top=2).patches) == 2
    with pytest.raises(pt.PalterError, match="at least one row"):
        pt.plot_claims(ranking.head(0))
