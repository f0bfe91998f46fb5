"""Groups, scales, rebins, envelopes and quotients equal NumPy's, wherever the histogram lives."""

import operator
import pickle
from dataclasses import replace
from itertools import pairwise

import hist
import numpy as np
import pytest
from dense_model import Dense, assert_matches, inner, with_labels
from hist import axis
from random_hists import random_axis, random_fill
from same_hist import assert_same

import binfleet

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in :RuntimeWarning")

ENVELOPES = {
    "min": lambda cells: cells.min(0),
    "max": lambda cells: cells.max(0),
    "rss": lambda cells: np.sqrt((cells**2).sum(0)),
}
SIGNS = {"*": operator.mul, "/": operator.truediv, "+": operator.add}


def filled_at_random(rng, create, axes, storage, **options):
    """The model has the true variances, also where binfleet's storage cannot keep them."""
    template, expected = hist.Hist(*axes, storage=storage), hist.Hist(*axes, storage="Weight")
    actual = create(template, **options)
    for _ in range(3):
        given, plain = random_fill(rng, template)
        actual.fill(**given)
        expected.fill(**plain)
    dense = replace(Dense.of(expected), keeps_variances=storage == "Weight")
    if options.get("reproducible"):  # Those sort their labels.
        dense = dense.broadcast(
            [with_labels(a, sorted(a)) if a.traits.growth else a for a in dense.axes]
        )
    return actual, dense


def random_factors(rng, along):
    """A list or a dictionary, and the factor of each bin that it has one for."""
    factors = (rng.choice([-6, -1, 1, 2, 4, 7], along.size) / 4).tolist()
    if along.traits.ordered or rng.random() < 0.4:
        return factors, dict(enumerate(factors, inner(along).start))
    bins = rng.permutation(along.size)[: rng.integers(1, along.size + 1)].tolist()
    return {along.value(i): factors[i] for i in bins}, {i: factors[i] for i in bins}


def scale(rng, actual, expected, along):
    given, factors = random_factors(rng, along)
    rows = [[(i, factors.get(i, 1))] for i in range(along.extent)]
    return actual.scale(along.name, given), expected.mapped(along.name, along, rows)


def dot(rng, actual, expected, along):
    given, factors = random_factors(rng, along)
    return actual.dot(along.name, given), expected.mapped(along.name, None, [factors.items()])


def envelope(rng, actual, expected, along):
    name = rng.choice(list(ENVELOPES))
    return getattr(actual, name)(along.name), expected.reduced(along.name, ENVELOPES[name])


def group(rng, actual, expected, along):
    if along.traits.ordered:
        return None
    names = ["one", "two", "three"] if rng.random() < 0.7 else [7, -2, 0]
    bins = {
        name: rng.permutation(along.size)[: rng.integers(1, 4)].tolist()
        for name in names[: rng.integers(1, 4)]
    }
    groups = {name: [along.value(i) for i in members] for name, members in bins.items()}
    rows = [[(i, 1) for i in members] for members in bins.values()]
    rows += [[(along.size, 1)]] * along.traits.overflow
    grouped = expected.mapped(along.name, with_labels(along, list(groups)), rows)
    return actual.group(along.name, groups), grouped


def rebin(rng, actual, expected, along):
    if not isinstance(along, axis.Regular | axis.Variable | axis.Integer):
        return None
    if along.traits.circular or along.edges[0] > along.edges[1]:
        return None
    cuts = np.sort(rng.permutation(along.size + 1)[: rng.integers(2, along.size + 2)])
    whole = (cuts[0], cuts[-1]) == (0, along.size)
    edges = along.edges[cuts].tolist()
    how = hist.rebin(groups=np.diff(cuts).tolist()) if whole else hist.rebin(edges=edges)
    under, over = along.traits.underflow, along.traits.overflow
    bounds = [*[0] * under, *(cuts + under), *[along.extent] * over]
    rows = [[(i, 1) for i in range(*pair)] for pair in pairwise(bounds)]
    coarse = axis.Variable(edges, name=along.name, underflow=under, overflow=over)
    return actual[{along.name: how}], expected.mapped(along.name, coarse, rows)


def pick_or_sum(rng, actual, expected, along):
    index = int(rng.integers(along.size))
    if rng.random() < 0.5:
        row = [(index + inner(along).start, 1)]
        return actual[{along.name: index}], expected.mapped(along.name, None, [row])
    row = [(i, 1) for i in range(along.extent)]
    return actual[{along.name: sum}], expected.mapped(along.name, None, [row])


def reorder(rng, actual, expected, _):
    names = rng.permutation(expected.names).tolist()
    return actual.project(*names), expected.ordered(names)


def double(_, actual, expected, __):
    return actual + actual, expected.combined(expected, "+")


STEPS = [scale, dot, envelope, group, group, rebin, rebin, pick_or_sum, reorder, double]


def follow_chain(rng, actual, expected, steps):
    while steps and expected.axes:
        along = expected.axes[rng.integers(len(expected.axes))]
        step = STEPS[rng.integers(len(STEPS))]
        if stepped := step(rng, actual, expected, along):
            print(step.__name__, repr(along))  # For the report of a failure.
            actual, expected = stepped
            assert_matches(actual, expected)
            steps -= 1


@pytest.mark.parametrize("storage", ["Double", "Int64", "Weight"])
def test_random_chains(create, storage):
    for seed in range(20):
        rng = np.random.default_rng([seed, len(storage), ord(storage[0])])
        axes = [random_axis(rng, name) for name in "abcd"]
        options = {"reproducible": True, "max_weight": 16} if seed % 5 == 0 else {}
        actual, expected = filled_at_random(rng, create, axes, storage, **options)
        for _ in range(3):
            follow_chain(rng, actual, expected, steps=4)


@pytest.mark.parametrize("sign", "*/")
def test_random_operands_of_different_books(create, sign):
    for seed in range(40):
        rng = np.random.default_rng([seed, ord(sign)])
        axes = [random_axis(rng, name) for name in "abcd"]
        operands = []
        for _ in range(2):
            count = 4 if seed % 2 else rng.integers(1, 5)  # Without a broadcast, variances stay.
            own = [axes[i] for i in rng.permutation(4)[:count]]
            storage = rng.choice(["Double", "Int64", "Weight", "Weight", "Weight"])
            actual, expected = filled_at_random(rng, create, own, str(storage))
            along = expected.axes[0]
            if rng.random() < 0.5:
                actual, expected = rng.choice([scale, reorder, double])(
                    rng, actual, expected, along
                )
            operands.append((actual, expected))
        (a, dense_a), (b, dense_b) = operands
        actual, expected = SIGNS[sign](a, b), dense_a.combined(dense_b, sign)
        assert_matches(actual, expected)
        follow_chain(rng, actual, expected, steps=3)


def test_random_scales_by_a_histogram(create):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        axes = [random_axis(rng, name) for name in "abc"]
        actual, expected = filled_at_random(rng, create, axes, "Weight")
        along = expected.axes[rng.integers(3)]
        order = np.arange(along.size)[:: -1 if along.traits.growth else 1]
        theirs = with_labels(along, list(along)[::-1]) if along.traits.growth else along
        factors = hist.Hist(theirs, storage="Weight")
        factors.view(flow=True).value = rng.integers(1, 9, along.extent) / 4
        factors.view(flow=True).variance = 3  # Factors count as exact.
        numbers = factors.values(flow=True).copy()
        numbers[inner(along)] = factors.values()[order]
        scaled = expected.mapped(along.name, along, [[pair] for pair in enumerate(numbers)])
        assert_matches(actual.scale(along.name, factors), scaled)
        if isinstance(actual, binfleet.Histogram):
            actual.book.add({"factors": factors.copy().reset()})
            with actual.book.task() as task:
                task["factors"] += factors
            assert_matches(actual.scale(along.name, actual.book["factors"]), scaled)


@pytest.mark.parametrize("rows", [40, 100_000])
def test_histograms_of_many_tiles_and_windows(create, rows):
    rng = np.random.default_rng(rows)
    x, y = axis.Regular(700, 0, 1, name="x"), axis.Regular(150, 0, 1, name="y")
    terms = axis.Integer(0, 5, name="t")
    labels = axis.StrCategory([], growth=True, name="s")

    def make(*axes):
        expected = hist.Hist(*axes, storage="Weight")
        actual = create(expected)
        columns = {
            "x": rng.uniform(-0.01, 1.01, rows),
            "y": rng.uniform(-0.01, 1.01, rows),
            "t": rng.integers(-1, 6, rows),
            "s": rng.choice(["a", "b", "c"], rows),
        }
        fill = {name: columns[name] for name in expected.axes.name}
        fill["weight"] = rng.choice([-1, 0.5, 1, 2], rows)
        actual.fill(**fill)
        return actual, Dense.of(expected.fill(**fill))

    whole = make(labels, x, terms, y)
    for step, along in (scale, 0), (group, 0), (rebin, 1), (dot, 2), (dot, 3):
        assert_matches(*step(rng, *whole, whole[1].axes[along]))
    for name, along in ("min", "t"), ("max", "s"), ("rss", "y"), ("max", "x"):
        assert_matches(getattr(whole[0], name)(along), whole[1].reduced(along, ENVELOPES[name]))
    for sign, (other, dense) in ("/", make(y, x)), ("*", make(terms, labels)), ("*", whole):
        actual, expected = SIGNS[sign](whole[0], other), whole[1].combined(dense, sign)
        assert_matches(actual, expected)
    assert_matches(actual.max("t"), expected.reduced("t", ENVELOPES["max"]))
    assert binfleet.allclose(whole[0] * 2, whole[0] + whole[0], rtol=0) is False  # The variances.
    assert binfleet.allclose(whole[0] * 2, whole[0].scale("s", [2, 2, 2]), rtol=0)


@pytest.mark.parametrize("along", "ad")
def test_an_envelope_of_a_sparse_sum_skips_the_empty_cells(new_book, along):
    """Its result has more cells than a read may compute."""
    axes = [axis.Regular(2000, -0.5, 1999.5, name=name) for name in "abcd"]
    spec = binfleet.Spec(*axes, axis.StrCategory([], growth=True, name="s"))
    book = new_book({"up": spec, "nominal": spec})
    bins = np.arange(0, 2000, 200)
    for name, shift, weight in ("up", 0, 3), ("nominal", 1, 4):
        columns = dict.fromkeys("abcd", bins) | {along: bins + shift}
        book[name].fill(**columns, s=["x", "y"] * 5, weight=weight)
    assert (book["up"] - book["nominal"]).rss(along).sum() == 5 * len(bins)
    assert book["up"][{"b": hist.rebin(2)}].max(along).sum() == 3 * len(bins)


@pytest.fixture
def jets(create):
    expected = hist.Hist(
        axis.Regular(6, 0, 6, name="x", label="Mass"),
        axis.StrCategory([], growth=True, name="process"),
        storage="Weight",
    )
    actual = create(expected)
    rng = np.random.default_rng(1)
    for process in "ttbar", "tW", "tbarW", "wjets":
        fill = {"x": rng.uniform(-1, 7, 200), "weight": rng.integers(1, 5, 200) / 2}
        actual.fill(process=process, **fill)
        expected.fill(process=process, **fill)
    return actual, expected


@pytest.mark.parametrize(
    "index",
    [
        hist.rebin(edges=[0, 1, 4, 6]),
        hist.rebin(groups=[2, 3, 1]),
        slice(1, 5, hist.rebin(groups=[1, 3])),
        slice(2j, None, hist.rebin(edges=[2, 3, 6])),
    ],
)
def test_rebinning_equals_hist(jets, index):
    actual, expected = jets
    assert_same(actual[{"x": index}].to_hist(), expected[{"x": index}])


def test_groups_take_patterns(jets):
    actual, expected = jets
    grouped = actual.group("process", {"single": "t*W", "top": ["t*"], "w": "wjets"}).to_hist()
    assert list(grouped.axes["process"]) == ["single", "top", "w"]
    assert_same(grouped[:, "single"], expected[:, "tW"] + expected[:, "tbarW"])
    assert_same(grouped[:, "top"], grouped[:, "single"] + expected[:, "ttbar"])


def test_a_number_divided_by_a_histogram(jets):
    actual, expected = jets
    dense = Dense.of(expected)
    variances = 9 * dense.variances / dense.values**4
    assert_matches(3 / actual, replace(dense, values=3 / dense.values, variances=variances))


def test_a_remainder_gives_no_variances_to_a_quotient(jets):
    actual, expected = jets
    total = actual.project("x")
    fraction = total.without(actual[:, "wjets"]) / total
    sums = expected.project("x").values()
    np.testing.assert_allclose(fraction.values(), 1 - expected[:, "wjets"].values() / sums)
    assert fraction.variances() is None or isinstance(
        fraction, binfleet.Hist
    )  # Whose rest is whole.


def test_a_broadcast_leaves_no_variances_to_be_summed(jets):
    actual, expected = jets
    total = actual.project("x")
    shares = actual / total
    np.testing.assert_allclose(shares.project("x").values(), 1)
    for correlated in shares, shares.project("x"), total * actual, total * actual[sum, :]:
        assert correlated.variances() is None
    exact = expected.project("x").values()[:, None]
    np.testing.assert_allclose(
        actual.scale("x", total).variances(), expected.variances() * exact**2
    )


def test_an_axis_with_no_name_is_not_broadcast_against_a_named_one(create):
    unnamed, named = (create(hist.Hist(axis.Regular(2, 0, 2, name=name))) for name in ("", "x"))
    for a, b in (unnamed, named), (named, unnamed):
        with pytest.raises(ValueError, match="differ in axis"):
            a / b


def test_factors_need_no_flow_bins(create):
    actual = create(hist.Hist(axis.Regular(2, 0, 2, name="x"))).fill([-1, 0, 1, 2])
    factors = create(hist.Hist(axis.Regular(2, 0, 2, name="x", flow=False))).fill([0, 0, 1, 1, 1])
    assert actual.scale("x", factors).values(flow=True).tolist() == [1, 2, 3, 1]


def test_allclose_compares_the_variances_of_a_remainder(create):
    template = hist.Hist(axis.Regular(1, 0, 1, name="x"), storage="Weight")
    total, part, rest, other = (
        create(template).fill([0] * len(weights), weight=weights)
        for weights in ([1, 1, 3], [3], [1, 1], [2])
    )
    assert binfleet.allclose(total.without(part), rest)
    assert not binfleet.allclose(total.without(part), other)


def test_allclose_takes_counts_that_are_nearly_whole():
    counts = hist.Hist(axis.Regular(2, 0, 2)).fill([0, 1, 1])
    near = counts.copy()
    near.view()[...] *= 1 + 1e-9
    assert binfleet.allclose(counts, near)
    assert not binfleet.allclose(counts, near, rtol=1e-10)


def test_allclose_raises_what_is_no_difference(new_book):
    power = line = new_book({"h": hist.Hist(axis.Regular(2, 0, 2, name="x"))})["h"]
    for _ in range(10):
        power *= line
    with pytest.raises(ValueError, match="nested at most"):
        binfleet.allclose(power, power)


def test_nan_bins_count_as_overflow(create):
    template = hist.Hist(axis.Regular(2, 0, 2, name="x"), axis.Integer(0, 2, name="t"))
    actual = create(template, nanflow=["x"])
    fill = {"x": [0.5, 0.5, 5, np.nan, np.nan], "t": [0, 1, 0, 0, 1]}
    actual.fill(**fill)
    dense = Dense.of(template.fill(**fill))
    assert_matches(actual.max("t"), dense.reduced("t", ENVELOPES["max"]))
    assert_matches(actual * actual, dense.combined(dense, "*"))
    assert actual.dot("t", [2, 3]).nan_bin("x")[()] == 5


@pytest.mark.parametrize(
    ("read", "error", "message"),
    [
        (lambda h: h.group("process", {"top": ["tt"]}), KeyError, "tt"),
        (lambda h: h.group("process", {}), ValueError, "no groups"),
        (lambda h: h.group("x", {"low": [1]}), ValueError, "category axis"),
        (lambda h: h.scale("process", {"dy": 2}), KeyError, "dy"),
        (lambda h: h.scale("process", {"tW": np.inf}), ValueError, "finite"),
        (lambda h: h.scale("process", h[sum, ["tW"]]), KeyError, "no label 'ttbar'"),
        (lambda h: h.dot("x", [1, 2]), ValueError, "2 factors for 6 bins"),
        (lambda h: h.dot("process", [1, 2]), ValueError, "2 factors for 4 bins"),
        (lambda h: h.max("y"), ValueError, "unknown axis"),
        (lambda h: h[hist.rebin(edges=[0, 2.5]), :], ValueError, "no edge at 2.5"),
        (lambda h: h[hist.rebin(groups=[2, 2]), :], ValueError, "add up to its 6 bins"),
        (lambda h: h / h[1:, :], ValueError, "differ in axis"),
        (lambda h: h * h.to_hist(), TypeError, "convert one side"),
        (lambda h: h * [1, 2], TypeError, "scale"),
    ],
)
def test_mistakes_are_named(jets, read, error, message):
    with pytest.raises(error, match=message):
        read(jets[0]).to_hist()


def test_means_are_grouped_but_not_divided(create):
    expected = hist.Hist(axis.StrCategory([], growth=True, name="s"), storage="Mean")
    actual = create(expected).fill(s=["a", "b", "b", "c"], sample=[1, 2, 6, 50])
    grouped = actual.group("s", {"ab": ["a", "b"]}).to_hist()
    assert_same(grouped, expected.fill(s=["ab"] * 3, sample=[1, 2, 6]))
    for refused in (
        lambda: actual / actual,
        lambda: actual.max("s"),
        lambda: actual.dot("s", [2] * 3),
    ):
        with pytest.raises(ValueError, match="mean"):
            refused()


def test_a_selection_is_pickled_and_follows_later_fills(new_book):
    template = hist.Hist(
        axis.Regular(2, 0, 2, name="x"), axis.IntCategory([], growth=True, name="i")
    )
    a, b = (new_book({"h": template})["h"] for _ in range(2))
    ratio = pickle.loads(pickle.dumps((a.group("i", {0: [1, 2]}).max("i") / b.project("x")) * 2))
    a.fill(x=[0, 0, 1], i=[1, 2, 2])
    b.fill(x=[0, 1, 1, 1, 1], i=5)
    assert ratio.values().tolist() == [4, 0.5]


def test_a_handle_from_before_a_replacement_is_no_operand(fleet, new_book):
    line = hist.Hist(axis.Regular(2, 0, 2, name="x"))
    first, second = new_book({"h": line}), new_book({"h": line})
    editor = fleet[second.name]
    stale = second["h"]
    editor.remove("h")
    editor.add({"h": line})
    for read in (first["h"] * stale).to_hist, lambda: first["h"].poisson_nll(stale):
        with pytest.raises(binfleet.StateError, match="open it again"):
            read()
    assert (first["h"] * editor["h"]).sum() == 0


def test_a_likelihood_takes_operations(create):
    template = hist.Hist(axis.Regular(3, 0, 3, name="x"))
    data, model = create(template).fill([0, 1, 1, 2]), create(template).fill([0, 0, 1, 2, 2, 2])
    squares = create(template).fill([0, 1, 2], weight=[4, 1, 9])
    assert data.poisson_nll(model * model) == pytest.approx(data.poisson_nll(squares), rel=1e-14)
