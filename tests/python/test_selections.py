"""Indexing, arithmetic and likelihoods equal hist's, wherever the histogram lives."""

import math
import pickle
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import hist
import numpy as np
import pytest
from random_hists import STORAGES, random_axis, random_fill
from same_hist import assert_same

import binfleet

pytestmark = pytest.mark.filterwarnings("ignore:List indexing selection is experimental")

REFUSALS = (IndexError, KeyError, ValueError, RuntimeError)
# See test_sums_that_hist_refuses.
HISTS_LIMITS = re.compile("cannot shrink circular|bins > 0 required")


@pytest.fixture(scope="module")
def fleet(device):
    with binfleet.local(workers=3, device=device, memory=2**30) as three:
        yield three


@pytest.fixture(params=["local", "sharded", "replicated"])
def create_all(request, fleet, device):
    """Makes histograms that can be combined, from templates."""

    def make(*templates):
        if request.param == "local":
            return [binfleet.Hist(template, device=device) for template in templates]
        named = {str(i): template for i, template in enumerate(templates)}
        book = fleet.book(uuid.uuid4().hex, named, placement=request.param)
        return [book[name] for name in named]

    return make


def random_bin(rng, along):
    number = int(rng.integers(along.size))
    value = along.value(number + 0.5) if along.traits.continuous else along.value(number)
    forms = [number, number - along.size, hist.loc(value), hist.tag.at(number)]
    return forms[rng.integers(len(forms))]


def random_index(rng, along):
    if along.size == 0:
        return sum
    start, stop = (random_bin(rng, along) if rng.random() < 0.6 else None for _ in range(2))
    forms = [sum, slice(None), random_bin(rng, along), slice(start, stop), slice(start, stop, sum)]
    forms += [slice(0, len, sum), [along.size, hist.underflow, hist.overflow][rng.integers(3)]]
    if along.traits.continuous:
        forms += [slice(start, stop, hist.rebin(2)), slice(None, None, 2j)]
    if not along.traits.ordered:
        forms += [rng.permutation(along.size)[: rng.integers(1, along.size + 1)].tolist()] * 2
    return forms[rng.integers(len(forms))]


def assert_same_cell(actual, expected):
    if np.isscalar(expected):
        assert actual == expected
    else:
        assert type(actual) is type(expected)
        assert actual.value == pytest.approx(expected.value, abs=1e-9, nan_ok=True)
        assert actual.variance == pytest.approx(expected.variance, abs=1e-9, nan_ok=True)


def read(histogram, index):
    result = histogram[index]
    if hasattr(result, "to_hist"):
        result.to_hist()  # A selection fails when it is read.
    return result


@pytest.mark.parametrize("storage", STORAGES)
def test_random_chains(create_all, storage):
    for seed in range(25):
        rng = np.random.default_rng([seed, STORAGES.index(storage)])
        whole = hist.Hist(*(random_axis(rng, name) for name in "abc"), storage=storage)
        (source,) = create_all(whole)
        for _ in range(3):
            given, plain = random_fill(rng, whole)
            source.fill(**given)
            whole.fill(**plain)
        for _ in range(3):
            follow_chain(rng, source, whole)


def follow_chain(rng, actual, expected):
    for _ in range(5):
        along = expected.axes[rng.integers(expected.ndim)]
        index = {along.name: random_index(rng, along)}
        try:
            wanted = expected[index]
            empty_axes = expected.axes.size.count(0)
            if isinstance(wanted, hist.Hist) and wanted.axes.size.count(0) > empty_axes:
                raise IndexError("hist's rebin can leave a variable axis with no bins")
        except REFUSALS as refusal:
            if not (
                getattr(index[along.name], "step", None) is sum
                and HISTS_LIMITS.search(str(refusal))
            ):
                with pytest.raises((IndexError, KeyError, ValueError)):
                    read(actual, index)
            continue
        actual, expected = actual[index], wanted
        if not isinstance(expected, hist.Hist):
            assert_same_cell(actual, expected)
            return
        if any(isinstance(one, hist.axis.Boolean) and one.size == 1 for one in expected.axes):
            np.testing.assert_allclose(actual.values(True), expected.values(True), atol=1e-9)
            return  # binfleet makes half of a boolean axis an integer axis.
        assert_same(actual.to_hist(), expected)
        if rng.random() < 0.2:
            names = rng.permutation(expected.axes.name).tolist()
            actual, expected = actual.project(*names), expected.project(*names)
    assert list(actual.axes) == list(expected.axes)
    for flow in False, True:
        assert_same_cell(actual.sum(flow=flow), expected.sum(flow=flow))


def test_sums_that_hist_refuses(create_all):
    ring, line = create_all(
        hist.Hist.new.Reg(4, 0, 4, circular=True).Double(), hist.Hist.new.Reg(4, 0, 4).Double()
    )
    assert ring.fill([0.5, 1.5, 2.5, 5.5])[1:3:sum] == 3
    assert line.fill([-1, -2, 0.5])[:0:sum] == 2


def template(storage="Weight"):
    axes = hist.axis.Regular(6, 0, 6, name="x"), hist.axis.StrCategory([], growth=True, name="s")
    return hist.Hist(*axes, storage=storage)


def fill_both(actual, seed, labels):
    rng = np.random.default_rng(seed)
    columns = {"x": rng.uniform(-1, 7, 300), "s": np.resize(labels, 300)}
    weight = rng.integers(1, 9, 300) / 4
    actual.fill(**columns, weight=weight)
    return template().fill(**columns, weight=weight)


def test_shorthands_and_reads(create_all):
    (actual,) = create_all(template())
    expected = fill_both(actual, 0, ["ttbar", "ttH", "data"])
    for index in [
        np.s_[1j:5j:2j, "data"],
        np.s_[..., ["data", "ttbar"]],
        np.s_[2j + 1 :, "tt*"],
        np.s_[hist.loc(2.5) - 1, ...],
        np.s_[: (lambda axis: len(axis) - 1), sum],
        {"s": sum, 0: hist.rebin(3)},
    ]:
        got, wanted = actual[index], expected[index]
        assert (got.kind, got.ndim, list(got.axes)) == (wanted.kind, wanted.ndim, list(wanted.axes))
        np.testing.assert_array_equal(got.density(), wanted.density())
        np.testing.assert_array_equal(np.asarray(got), np.asarray(wanted), strict=True)
        for name in "values", "variances", "counts":
            for flow in False, True:
                np.testing.assert_array_equal(getattr(got, name)(flow), getattr(wanted, name)(flow))


def test_wrong_indices_name_their_cause(create_all):
    (actual,) = create_all(template())
    fill_both(actual, 0, ["a"])
    for index, error, cause in [
        (np.s_[6, :], IndexError, "outside its 6 bins"),
        (np.s_[10**30, :], IndexError, "outside its 6 bins"),
        (np.s_[:, "b"], KeyError, "no label 'b'"),
        (0, IndexError, "1 indices for 2 axes"),
        ({2: 0}, IndexError, "2 axes"),
        ({"y": 0}, ValueError, "unknown axis 'y'"),
        ({"x": 0, 0: 1}, ValueError, "twice"),
        (np.s_[0.5, :], TypeError, "loc"),
        (np.s_[:, np.array([0])], TypeError, "a bin is an integer"),
        ({0.0: 0}, TypeError, "name or its position"),
        (np.s_[::2, :], IndexError, "rebin"),
        (np.s_[:: hist.rebin(groups=[2, 3]), :], ValueError, "add up to its 6 bins"),
    ]:
        with pytest.raises(error, match=cause):
            read(actual, index)


def test_a_selection_is_read_anew_and_pickles(new_book):
    source = new_book({"h": template()})["h"]
    later = pickle.loads(pickle.dumps(source[2j:, "later"] * 2))
    source.fill(x=[2.5], s="later")
    assert later.values().tolist() == [2, 0, 0, 0]


def test_only_the_result_is_fetched(new_book):
    axes = [hist.axis.Regular(10_000, 0, 1, name=name) for name in "xyz"]
    huge = new_book({"h": binfleet.Spec(*axes)})["h"].fill([0.25, 0.75, 2], 0.5, 0.5)
    assert (huge.sum(), huge.sum(flow=True), huge[0.25j, 0.5j, 0.5j]) == (2, 3, 1)
    assert huge[::5000j, sum, sum].values().tolist() == [1, 1]
    assert list(huge.axes) == axes


def test_arithmetic(create_all):
    a, b = create_all(template(), template())
    first, second = fill_both(a, 1, ["p", "q"]), fill_both(b, 2, ["r", "q"])
    total = first + second
    assert_same(sum([a, b]).to_hist(), total)
    assert_same((np.float64(3) * a + -b / 4).to_hist(), 3 * first + second * -0.25)
    for index in np.s_[:, "r"], np.s_[::2j, 1], np.s_[:, 1:], np.s_[:, 1::sum], np.s_[2, sum]:
        got = (a + b)[index]
        if isinstance(total[index], hist.Hist):
            np.testing.assert_array_equal(got.to_hist().view(True), total[index].view(True))
        else:
            assert got == total[index]
    assert_same((a + b)[:, ["r", "q", "p"]].to_hist(), total[:, ["r", "q", "p"]])
    assert binfleet.Hist((a + b)[:, "q"]) == total[:, "q"]
    assert_same(a[:, sum].without(a[:, "p"]).to_hist(), first[:, "q"])
    apart = a[:, "q"].subtract(b[:, "q"], independent=True)
    assert_same(apart.to_hist(), first[:, "q"] + second[:, "q"] * -1)


def test_wrong_arithmetic_is_refused(create_all, new_book):
    a, mean = create_all(template(), template("Mean"))
    is_local = isinstance(a, binfleet.Hist)
    elsewhere = new_book({"h": template()})["h"] if is_local else binfleet.Hist(template())
    for combine, error, cause in [
        (lambda: a + elsewhere, ValueError, "one fleet or on one device"),
        (lambda: a + a[:, sum], ValueError, "2 and 1 axes"),
        (lambda: a + a[1:, :], ValueError, "differ in axis 'x'"),
        (lambda: a + mean, ValueError, "storage"),
        (lambda: mean * 2, ValueError, "not scaled"),
        (lambda: a * "2", TypeError, "by a number"),
        (lambda: a + 1, TypeError, "histogram"),
    ]:
        with pytest.raises(error, match=cause):
            combine().to_hist()


@pytest.mark.parametrize("flow", [False, True])
def test_likelihood(create_all, flow):
    data, model = create_all(template("Int64"), template())
    data.fill(np.random.default_rng(3).uniform(-1, 7, 400), "data")
    shapes = fill_both(model, 4, ["signal", "background"])
    counts = data[:, "data"].values(flow)
    means = (0.3 * shapes[:, "signal"] + shapes[:, "background"]).values(flow)
    expected = math.fsum(
        mu - n * math.log(mu) + math.lgamma(n + 1) for n, mu in zip(counts, means, strict=True)
    )
    prediction = 0.3 * model[:, "signal"] + model[:, "background"]
    assert data[:, "data"].poisson_nll(prediction, flow=flow) == pytest.approx(expected, rel=1e-12)


def regular(*axes, **options):
    return hist.Hist(*(hist.axis.Regular(*ends, name=name) for name, *ends in axes), **options)


def test_operands_that_differ_are_refused_before_an_index_hides_it(new_book):
    x, y = ("x", 4, 0, 4), ("y", 4, 0, 4)
    book = new_book({"a": regular(x, y), "t": regular(y, x), "wide": regular(("x", 40, 0, 400), y)})
    for other in "t", "wide":
        with pytest.raises(ValueError, match="differ in axis 'x'"):
            (book["a"] + book[other])[1, 0]


def test_a_rebinned_axis_matches_the_one_that_was_booked_so(new_book):
    book = new_book({"fine": regular(("x", 10, -0.3, 0.9)), "wide": regular(("x", 5, -0.3, 0.9))})
    for name in book:
        book[name].fill([0.0])
    assert (book["fine"][::2j] + book["wide"]).values().tolist() == [0, 2, 0, 0, 0]


def test_a_label_of_a_sum_follows_terms_that_get_it_later(new_book):
    labelled = hist.Hist.new.StrCat([], name="c", growth=True).Reg(1, 0, 1, name="x").Double()
    book = new_book({"a": labelled, "b": labelled})
    book["a"].fill("tt", 0.5)
    part = (book["a"] + book["b"])[{"c": "tt"}]
    with book.task("both") as task:
        for name in "ab":
            task[name].fill("tt", 0.5)
    assert part.sum() == 3


def test_the_likelihood_counts_nan_as_overflow(new_book):
    book = new_book(dict.fromkeys("ab", regular(("x", 2, 0, 2))), nanflow=["x"])
    book["a"].fill([math.nan])
    book["b"].fill([9.0])
    assert book["a"].poisson_nll(book["b"], flow=True) == pytest.approx(1, rel=1e-15)


def test_a_local_histogram_changes_in_place(device):
    same = histogram = binfleet.Hist(regular(("x", 1, 0, 1)), device=device).fill([0.5])
    assert histogram * 2 == histogram + histogram
    histogram *= 6
    histogram += histogram
    histogram /= 4
    assert same.fill([0.5]).values().tolist() == [4]


def test_threads_that_add_in_place_lose_nothing(device):
    total = binfleet.Hist(regular(("x", 1000, 0, 1)), device=device)
    part = total.copy().fill([0.5])

    def work(_):
        total.fill([0.5]).__iadd__(part)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(200)))
    assert (total.sum(), part.sum()) == (400, 1)
