"""Plots draw the numbers that they are given."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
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


def grid(**coords):
    """A result whose regret is the sum of its numeric coordinates, less 1."""
    shape = [len(values) for values in coords.values()]
    zeros = xr.DataArray(np.zeros(shape), coords, list(coords))
    numbers = (zeros[dim] for dim in coords if zeros[dim].dtype.kind == "f")
    return xr.Dataset({"regret": sum(numbers, zeros) - 1})


def test_further_dimensions_become_panels_on_one_scale():
    result = grid(low=[0.0, 2.0], b=[0.1, 0.2, 0.3], speaker=["x", "y"], epsilon=[0.0, 0.5])
    panels = pt.plot_sweep(result)
    assert panels.shape == (2, 3)
    assert panels[1, 2].get_title() == "low: 2\nb: 0.3"
    np.testing.assert_allclose(panels[1, 2].lines[1].get_ydata(), [1.3, 1.8])
    ((bottom, top),) = {panel.get_ylim() for panel in panels.flat}
    assert bottom < -0.9 < 1.8 < top
    chosen = pt.plot_sweep(result, x="b", hue="low", row="epsilon")
    assert chosen[1, 0].get_title() == "the listener's ε: 0.5\nspeaker: x"
    np.testing.assert_allclose(chosen[1, 0].lines[2].get_ydata(), [1.6, 1.7, 1.8])


def test_panels_take_the_place_of_the_given_axes():
    figure, (left, right) = pyplot.subplots(1, 2)
    panels = pt.plot_sweep(RESULT, col="reward", ax=right)
    assert figure.axes == [left, *panels]
    assert min(panel.get_position().x0 for panel in panels) > left.get_position().x1
    assert len({panel.get_ylim() for panel in panels}) == RESULT.sizes["reward"]


def test_two_continua_make_a_map_with_the_zero_contour_and_a_hatch_below_it():
    result = grid(t=np.linspace(1, 0, 6) ** 2, epsilon=np.linspace(0.01, 0.5, 7))
    ax = pt.plot_sweep(result)
    _, hatched, contour = ax.collections
    np.testing.assert_allclose(contour.get_paths()[0].vertices.sum(1), 1)
    assert hatched.get_hatch()
    assert len(hatched.get_paths()) == (result["regret"] < 0).sum()
    assert len(pt.plot_sweep(result, hue="t").lines) == 1 + 6


def test_lines_differ_without_their_colours():
    ax = pt.plot_sweep(grid(speaker=list("abcdefghijkl"), epsilon=np.linspace(0, 0.5, 21)))
    assert len({(line.get_linestyle(), line.get_marker()) for line in ax.lines[1:]}) == 12


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"row": "speakr"}, "speaker"),
        ({"row": "speaker", "hue": "speaker"}, "speaker"),
        ({"y": "speaker", "hue": "epsilon"}, "one of them"),
        ({"row": "speaker", "col": "epsilon"}, "needs a dimension"),
        ({"col": "reward", "reward": "task"}, "not both"),
        ({"ax": "left"}, "ax"),
    ],
)
def test_a_layout_that_cannot_be_is_refused(roles, message):
    with pytest.raises(pt.PalterError, match=message):
        pt.plot_sweep(RESULT, **roles)


def test_too_much_for_one_figure_is_refused_before_it_is_made():
    figures = pyplot.get_fignums()
    with pytest.raises(pt.InputError, match="no room"):
        pt.plot_sweep(grid(**{name: [0.0, 1.0] for name in "abcde"}))
    with pytest.raises(pt.TooLargeError, match="49 panels"):
        pt.plot_sweep(grid(a=np.arange(49.0), epsilon=[0.0, 0.5]), col="a")
    assert pyplot.get_fignums() == figures


def test_a_worst_case_is_drawn_over_its_radius():
    result = pt.worst_case(BUYER, SELLERS["liar"], radius=[0, 0.1, np.inf])
    ax = pt.plot_sweep(result)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), result["regret"])
    assert ax.get_ylabel().startswith("greatest expected task regret")


def test_sensitivity_shows_each_index_with_its_interval():
    listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)

    def setup(**inputs):
        return {"speaker": pt.NoisySpeaker(lie=inputs["$lie^$"], omit=inputs["omit"])}

    bounds = {"omit": (0, 0.3), "$lie^$": (0, 1)}
    result = pt.sensitivity(setup, bounds, listener=listener, samples=16)
    ax, shown = pt.plot_sensitivity(result), result.isel(input=[1, 0])
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$lie^\$", "omit"]
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(widths, [*shown["first_order"], *shown["total"]])
    ends = np.array(ax.collections[1].get_segments())[..., 0]
    np.testing.assert_allclose(ends.T, [shown["total_low"], shown["total_high"]])
    with pytest.raises(pt.InputError, match="plot_sensitivity"):
        pt.plot_sweep(result)
    with pytest.raises(pt.InputError, match="what sensitivity returned"):
        pt.plot_sensitivity(RESULT)


def test_each_method_has_a_row_for_each_level():
    index = pd.MultiIndex.from_product([[0, 1], ["_mine", "$2"], ["lying_f1"]])
    values = [0.1, 0.2, 0.3, 0.4]
    ax = pt.plot_detection(
        pd.DataFrame({"value": values}, index.set_names(["level", "method", "metric"]))
    )
    assert list(ax.lines[0].get_xdata()) == values
    assert (
        ax.get_yticklabels()[3].get_text().replace("\n", " ")
        == r"\$2, consistent pairs of feedback: 1"
    )


def test_without_epsilon_the_last_dimension_goes_across():
    result = grid(size=[1.0, 2.0], kind=["a", "b"])
    assert pt.plot_sweep(result).get_xlabel() == pt.plot_heatmap(result).get_xlabel() == "kind"
    result = result.rename(kind="speaker")
    assert pt.plot_sweep(result).get_xlabel() == "size"
    assert pt.plot_heatmap(result).get_xlabel() == "speaker"
