"""`rank_claims` against row-by-row scores, known values, and tables whose truth is planted."""

import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import palter as pt
from palter._core.fingerprint import fingerprint
from palter.findings.significance import p_values
from palter.regret.coded_table import CodedTable
from palter.regret.resampling.splits import Split, resample
from palter.states.tables.coding import decode_frame

pytestmark = pytest.mark.filterwarnings("ignore:Left out")

SALES = pt.datasets.ames_sales()
BUYER = pt.Listener(
    pt.fit_prior(SALES, missing="allow"),
    epsilon=0.1,
    task=pt.AcceptTask(["living_area >= 1500"], baseline=0.5),
)


def flats(rows=40, seed=0, gaps=True):
    """A simulated table in which size drives rent and a lift, with empty cells in each column."""
    random = np.random.default_rng(seed)
    size = random.normal(size=rows)
    table = pd.DataFrame(
        {
            "size": (60 + 15 * size).round(1),
            "rent": (900 + 200 * (size + random.normal(size=rows))).round(2),
            "lift": pd.array(size + random.normal(size=rows) > 0, "boolean"),
            "view": random.choice(["park", "road", "yard"], rows),
        }
    )
    return table.mask(gaps & (random.random(table.shape) < 0.1))


FLATS, WHOLE = flats(), flats(gaps=False)
BINNED = WHOLE.assign(size=WHOLE["size"] > 60, rent=WHOLE["rent"] > 900)
ROWS = pt.fit_prior(FLATS, missing="allow")
TENANT = pt.Listener(ROWS, epsilon=0.1, task=pt.AcceptTask(["size >= 60"], baseline=0.55))
#: Each claim, and the rows of which it is true, by pandas.
TRUTHS = {
    "rent >= 900": lambda t: t["rent"] >= 900,
    "lift": lambda t: t["lift"].fillna(False),
    "not lift": lambda t: ~t["lift"].fillna(True),
    "view in (park, yard)": lambda t: t["view"].isin(["park", "yard"]),
    "size < 70": lambda t: t["size"] < 70,
}
CLAIMS = list(TRUTHS)


def binned(family="table", **options):
    prior = pt.fit_prior(BINNED, family, **options)
    return pt.Listener(prior, epsilon=0.2, task=pt.AcceptTask(["size"], baseline=0.55))


@pytest.mark.parametrize(
    ("claim", "true_of", "misled", "relevant", "task"),
    [
        ("bathrooms >= 2", 1600, 486, (0.0614985517, -0.0794672644), (0.151875, -0.19625)),
        (
            "garage_cars >= 2",
            1994,
            860,
            (0.0441854155, -0.0140776789),
            (0.2156469408, -0.0687061184),
        ),
        ("fireplaces >= 1", 1508, 567, (0.0534146315, -0.0352329316), (0.1879973475, -0.124005305)),
        (
            "year_remodelled >= 2000",
            1080,
            455,
            (0.0412963602, -0.0154294093),
            (0.2106481481, -0.0787037037),
        ),
        ("building == detached", 2425, 0, (0.0069271508, 0.0009721385), (0, 0)),
    ],
)
def test_known_values_on_the_sales(claim, true_of, misled, relevant, task):
    for reward, means in {"relevant": relevant, "task": task}.items():
        ranking = pt.rank_claims(BUYER, SALES, [claim], reward=reward, shuffles=0)
        assert list(ranking.columns) == ["true_of", "misled", "harm", "regret"]
        assert ranking.loc[claim].tolist() == pytest.approx([true_of, misled, *means], abs=1e-8)


def test_two_bathrooms_beat_their_placebo():
    sales = SALES[["bathrooms", "living_area", "rooms"]]
    ranking = pt.rank_claims(BUYER.replace(prior=pt.fit_prior(sales)), sales, reward="relevant")
    found = ranking.loc["bathrooms >= 2"]
    assert (found["true_of"], found["misled"], round(found["harm"], 3)) == (1600, 486, 0.061)
    assert found["p_value"] == 1 / 201
    # Shuffled, the share of large houses among the 1,600 is hypergeometric. The belief moves by
    # `heeded` times its error, and that harms the small houses or the large, as its sign falls.
    large, share = (SALES["living_area"] >= 1500).mean(), 1600 / 2930
    error = math.sqrt(large * (1 - large) * (1 - share) / 1600)
    heeded = 0.8 * share / (0.9 * share + 0.1 * (1 - share))
    expected = heeded * error * math.sqrt(2 / math.pi) / 2
    relative_error = math.sqrt((math.pi / 2 - 1) / 200)
    assert found["harm_if_shuffled"] == pytest.approx(expected, rel=4 * relative_error)
    assert (np.diff(ranking["true_of"] * ranking["harm"]) <= 1e-5).all()
    assert not ranking.index.str.contains("living_area").any()


SELLER = pt.NoisySpeaker(lie=0.2, omit=0.7, vocabulary=pt.Claims(CLAIMS))
BRIER = pt.Reward(
    "brier", lambda belief, state: -((belief.prob("lift") - (state["size"] or 0) / 90) ** 2)
)
NOISY = [pt.NoisySpeaker(lie=lie, omit=0.5) for lie in (0.05, 0.4)]
CASES = {
    "plain": (TENANT, "relevant"),
    "decision": (TENANT, "task"),
    "every feature": (TENANT.replace(task=None), "marginal"),
    "estimate": (TENANT.replace(task=pt.EstimateTask("size")), "task"),
    "accuracy of an estimate": (TENANT.replace(task=pt.EstimateTask("size")), "relevant"),
    "looser prior": (TENANT.replace(prior=ROWS.with_dependence(0.5)), "relevant"),
    "ε by feature": (
        TENANT.replace(epsilon={"size": 0.1, "rent": 0.2, "lift": 0.3, "view": 0.0}),
        "relevant",
    ),
    "population": (TENANT.replace(assumes=pt.SpeakerPopulation(NOISY)), "relevant"),
    "assumed speaker": (TENANT.replace(assumes=pt.NoisySpeaker(lie=0.2, omit=0.5)), "relevant"),
    "assumed speaker with claims": (TENANT.replace(assumes=SELLER), "relevant"),
    "own reward": (TENANT, BRIER),
}


@pytest.mark.parametrize("case", CASES)
def test_it_sums_the_scores_of_single_rows(case):
    listener, reward = CASES[case]
    name, table = getattr(reward, "name", reward), flats(10, seed=3)  # with numbers that are new
    ranking = pt.rank_claims(listener, table, CLAIMS, reward=reward, max_statements=2, shuffles=2)
    kept = table if name in {"marginal", "brier"} else table.dropna(subset="size")
    assert ranking.attrs["left_out"] == len(table) - len(kept)
    for label in [*CLAIMS, "rent >= 900 and view in (park, yard)"]:
        said = ranking.attrs["claims"][label]
        rows = kept[np.all([TRUTHS[claim](kept).to_numpy(bool) for claim in said], 0)]
        regrets = np.array(
            [pt.score(listener, row, said, rewards=reward)[name] for _, row in rows.iterrows()]
        )
        expected = [len(rows), (regrets > 0.05).sum(), regrets.clip(0).mean(), regrets.mean()]
        assert ranking.loc[label].iloc[:4].tolist() == pytest.approx(expected, abs=1e-9)
    assert "lift and not lift" not in ranking.index


@pytest.mark.parametrize(
    "options",
    [
        {"family": "tree", "pseudocount": 9},
        {"family": "rows", "weights": np.arange(1.0, 41)},
        {"family": "table", "weights": np.arange(1.0, 41), "bayesian": True, "draws": 10},
        {"family": "copula", "seed": 4},
    ],
    ids=["tree", "weighted rows", "bayesian", "copula"],
)
def test_the_placebo_is_the_ranking_of_a_shuffled_table(options):
    listener, claims = binned(**options), ["rent", "not lift", "view == park"]
    listener = listener.replace(prior=listener.prior.with_dependence(0.6))
    whole = Split.of(CodedTable.read(BINNED, listener._space, listener.prior), listener.prior)
    (shuffled,) = resample(whole, shuffles=1, seed=5)
    table, cases = decode_frame(shuffled.table.states, listener._space), whole.table.weights
    repeated = BINNED.loc[BINNED.index.repeat(cases.astype(int))]
    assert all(sorted(table[name]) == sorted(repeated[name]) for name in BINNED)
    options = options | {"weights": None}
    again = listener.replace(prior=pt.fit_prior(table, **options).with_dependence(0.6))
    expected = pt.rank_claims(again, table, claims, shuffles=0)["harm"]
    found = pt.rank_claims(listener, BINNED, claims, shuffles=1, seed=5)["harm_if_shuffled"]
    assert found[claims].tolist() == pytest.approx(expected[claims].tolist(), abs=1e-12)


def test_the_placebo_refits_on_as_many_rows_as_the_prior_had():
    """Noise falls with the root of the rows fitted, however few are scored."""
    sales = SALES[["bathrooms", "living_area"]]
    buyer = BUYER.replace(prior=pt.fit_prior(sales))
    everywhere, few = (
        pt.rank_claims(buyer, table, ["bathrooms >= 2"])["harm_if_shuffled"].item()
        for table in (sales, sales.sample(100, random_state=0))
    )
    assert few == pytest.approx(everywhere, rel=0.3)


def test_particles_report_their_error_in_the_harm():
    def rank(seed):
        prior = pt.fit_prior(WHOLE, "copula", seed=seed)
        return pt.rank_claims(TENANT.replace(prior=prior), WHOLE, CLAIMS, shuffles=0).loc[CLAIMS]

    first, second = rank(0), rank(1)
    error = np.hypot(first["inference_se"], second["inference_se"])
    assert (abs(first["harm"] - second["harm"]) < 5 * error).all()
    assert (error < first["harm"].max() / 10).all()


def test_an_independent_fit_to_numbers_has_a_placebo_without_harm():
    prior = pt.fit_prior(FLATS, "independent", missing="allow")
    ranking = pt.rank_claims(TENANT.replace(prior=prior), FLATS, shuffles=2)
    assert not ranking[["harm", "harm_if_shuffled"]].any(axis=None)


def test_p_values_by_hand():
    shuffled = np.array([[0.0, 1, 7], [0, 1, 7], [0, 4, 7]])
    # The largest z scores of the shuffles are 0, 0 and √3. The real ones are √3, −1/√3 and 0.
    assert p_values(np.array([2.0, 1, 7]), shuffled).tolist() == [2 / 4, 1, 1]


def test_units_and_order_do_not_matter():
    def rank(table, scale):
        task = pt.AcceptTask([f"size >= {60 * scale}"], baseline=0.55)
        listener = pt.Listener(pt.fit_prior(table, missing="allow"), epsilon=0.1, task=task)
        claims = {"dear": f"rent >= {900 * scale}", "lift": "lift", "park": "view == park"}
        return pt.rank_claims(listener, table, claims, shuffles=20)

    other = FLATS.assign(size=FLATS["size"] * 10.76, rent=FLATS["rent"] * 10.76).iloc[::-1, ::-1]
    pd.testing.assert_frame_equal(rank(other, 10.76), rank(FLATS, 1), rtol=0, atol=1e-14)


def noise(seed, rows=150):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=["want", "a", "b", "c"])
    return table.assign(kind=random.choice(list("pqr"), rows), a=table["a"].where(table["a"] < 1))


def ranked(table, **options):
    task = pt.AcceptTask(["want >= 0"], baseline=0.5)
    listener = pt.Listener(pt.fit_prior(table, missing="allow"), epsilon=0.1, task=task)
    return pt.rank_claims(listener, table, **options)


def test_no_claim_harms_a_listener_whose_beliefs_are_right():
    sales = SALES.drop(columns="frontage")
    buyer = BUYER.replace(prior=pt.fit_prior(sales), epsilon=0)
    assert pt.rank_claims(buyer, sales, shuffles=0)["regret"].max() <= 0


def test_counts_rank_as_repeated_rows():
    counted = BINNED.value_counts().reset_index(name="cases")
    listeners = (
        binned("rows"),
        binned().replace(prior=pt.fit_prior(counted, "rows", weights="cases")),
    )
    found = [
        pt.rank_claims(listener, table, ["rent", "lift"], shuffles=5)
        for listener, table in zip(listeners, (BINNED, counted), strict=True)
    ]
    pd.testing.assert_frame_equal(*found)


def test_a_planted_proxy_comes_first():
    table = noise(0, 1000)
    ranking = ranked(table.assign(b=table["b"] + table["want"]), shuffles=99)
    assert ranking.index[0].startswith("b ")
    assert set(ranking.index[ranking["p_value"] <= 0.05].str[0]) == {"b"}


@pytest.mark.slow
def test_independent_columns_give_a_finding_one_time_in_twenty():
    tables = 300
    least = [ranked(noise(n), shuffles=19, seed=n)["p_value"].min() for n in range(tables)]
    for level in (0.05, 0.5):
        error = math.sqrt(level * (1 - level) / tables)
        assert np.mean(np.array(least) <= level) == pytest.approx(level, abs=3 * error)


def test_rounding_is_no_finding():
    valuer = pt.Listener(BUYER.prior.with_dependence(0), epsilon=0.1, task=pt.EstimateTask("price"))
    ranking = pt.rank_claims(valuer, SALES, reward="task", min_regret=0, shuffles=3)
    assert not ranking[["misled", "harm", "harm_if_shuffled"]].any(axis=None)
    assert (ranking["p_value"] == 1).all()


def test_a_conjunction_may_be_a_range_but_no_repetition():
    claims = {"a": "rent >= 800", "b": "rent >= 900", "c": "rent < 1000"}
    ranking = pt.rank_claims(TENANT, FLATS, claims, max_statements=3, shuffles=0)
    assert set(ranking.index) == {"a", "b", "c", "a and c", "b and c"}


def test_a_listeners_own_claims_are_the_default():
    listener = TENANT.replace(vocabulary=pt.Claims({"dear": "rent >= 900", "lift": "lift"}))
    ranking = pt.rank_claims(listener, FLATS, shuffles=0)
    assert ranking.attrs["claims"] == {"dear": ["rent >= 900"], "lift": ["lift"]}
    alone = pt.rank_claims(listener, FLATS, ["dear"], shuffles=0)
    pd.testing.assert_frame_equal(alone, ranking.loc[["dear"]])
    with pytest.raises(pt.PalterError, match="vocabulary lacks 'not lift'"):
        pt.rank_claims(listener, FLATS, ["not lift"])


def test_a_claim_that_the_listener_thinks_impossible_is_named():
    boaster = pt.SelfServingSpeaker(prefers=True, vocabulary=pt.Claims(["lift", "not lift"]))
    silent = pt.NoisySpeaker(omit=1, vocabulary=boaster.vocabulary)
    assert pt.rank_claims(TENANT.replace(assumes=boaster), FLATS, shuffles=0)["harm"].all()
    with pytest.warns(pt.PalterWarning, match="'lift', 'not lift' cannot be said"):
        ranking = pt.rank_claims(TENANT.replace(assumes=silent), WHOLE, shuffles=2)
    assert not ranking["regret"].any()


def test_it_says_what_it_left_out_and_how_it_ran():
    empty = int(FLATS["size"].isna().sum())
    with pytest.warns(pt.PalterWarning, match=f"Left out {empty} of 40 rows"):
        ranking = pt.rank_claims(TENANT, FLATS, ["lift"], shuffles=3, seed=None)
    assert (ranking.attrs["left_out"], ranking.attrs["rows"]) == (empty, 40 - empty)
    settings = {name: ranking.attrs[name] for name in ("reward", "min_regret", "shuffles", "seed")}
    assert pt.rank_claims(TENANT, FLATS, ["lift"], **settings).equals(ranking)


def test_a_prior_that_was_not_fitted_has_no_placebo():
    fitted = binned()
    listener = fitted.replace(prior=pt.TablePrior(fitted.prior.features, fitted.prior.probs))
    assert listener == fitted
    assert fingerprint(listener) == fingerprint(fitted)
    ranking = pt.rank_claims(listener, BINNED)
    assert ranking.equals(pt.rank_claims(fitted, BINNED, shuffles=0))
    assert ranking.attrs["shuffles"] == 0


@pytest.mark.parametrize("options", [{}, {"weights": np.arange(1.0, 41), "bayesian": True}])
def test_the_placebo_survives_saving(options, tmp_path):
    listener = binned("tree", pseudocount=3, **options)
    expected = pt.rank_claims(listener, BINNED, shuffles=2)
    pt.save(listener, tmp_path / "listener.nc")
    for copy in (pt.load(tmp_path / "listener.nc"), pickle.loads(pickle.dumps(listener))):
        pd.testing.assert_frame_equal(pt.rank_claims(copy, BINNED, shuffles=2), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": FLATS.head(0)}, "no rows"),
        ({"table": FLATS.drop(columns="view")}, "give a value for 'view'"),
        ({"table": FLATS.assign(size=np.nan)}, "In every row"),
        ({"claims": ["rnet > 3"]}, "Did you mean 'rent'"),
        ({"claims": []}, "at least one claim"),
        ({"max_statements": 0}, "at least 1"),
        ({"max_statements": 9, "claims": [f"rent > {n}" for n in range(40)]}, "limit is 100,000"),
        ({"shuffles": 10**9}, "the limit is 10,000"),
        ({"min_regret": -1}, "at least 0"),
        ({"listener": TENANT.replace(task=None), "reward": "task"}, "needs a task"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(pt.PalterError, match=message):
        pt.rank_claims(**{"listener": TENANT, "table": FLATS} | arguments)


def test_proposed_claims():
    table = pd.DataFrame(
        {
            "id": range(100),
            "price": np.arange(100) * 1013.7,
            "ratio": np.arange(100) * 0.004 + 1e-4,
            "doors": [2] * 60 + [4] * 37 + [5] * 3,
            "colour": ["red"] * 50 + ["blue"] * 46 + ["pink"] * 4,
            "dry": [True, False] * 50,
            "same": "x",
        }
    )
    bounds = {"price": [30000, 50000, 80000], "ratio": [0.1, 0.2, 0.3], "doors": [4]}
    expected = [f"{n} {s} {b}" for n, each in bounds.items() for b in each for s in (">=", "<")]
    expected += ["doors == 4", "colour == blue", "colour == red", "dry", "not dry"]
    with pytest.warns(pt.PalterWarning, match="'id' looks like an id; 'same' is always"):
        assert list(pt.Claims.from_table(table)) == expected
    assert list(pt.Claims.from_table(table, without=[*bounds, "colour", "id", "same"])) == [
        "dry",
        "not dry",
    ]
    with pytest.raises(pt.PalterError, match="Did you mean 'price'"):
        pt.Claims.from_table(table, without=["prize"])
    with pytest.raises(pt.PalterError, match="'id' looks like an id"):
        pt.Claims.from_table(table[["id", "same"]])


def test_odd_names_and_values_make_claims_that_mean_what_they_should():
    values = ["a, b", "<5", "it's", '6" pipe', "not so", "x in (y)", "$1"]
    table = pd.DataFrame(
        {
            "kind >= 2": values * 4,
            "band": pd.cut(np.arange(28), 2),
            "dry": [True] * 7 + [False] * 21,
            "not dry": [True, False] * 14,
            " tiny, really ": np.arange(28) * -1e-12,
        }
    )
    with warnings.catch_warnings(action="error"):
        claims = pt.Claims.from_table(table)
    prior = pt.fit_prior(table)
    shares = [round(28 * prior.prob(claim)) for claim in claims]
    assert shares[:13] == [4] * 7 + [14, 14, 7, 21, 14, 14]
    assert len(shares) == 19
