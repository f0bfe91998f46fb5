"""task[name] += h"""

import boost_histogram as bh
import hist
import numpy as np
import pytest
from hist import axis
from random_hists import STORAGES, random_axis, random_fill
from same_hist import assert_same

import binfleet

X = axis.Regular(4, 0, 4, name="x")


def growing(name, labels=()):
    return axis.StrCategory(list(labels), growth=True, name=name)


def add(book, *histograms, key=None):
    with book.task(key) as task:
        for histogram in histograms:
            task["h"] += histogram
    return task


@pytest.mark.parametrize("placement", ["sharded", "replicated"])
@pytest.mark.parametrize("storage", STORAGES)
def test_added_hists_and_fills_equal_one_hist(new_book, storage, placement):
    for seed in range(8):
        rng = np.random.default_rng([seed, STORAGES.index(storage)])
        axes = [random_axis(rng, name) for name in "abc"[: rng.integers(1, 4)]]
        expected = hist.Hist(*axes, storage=storage)
        book = new_book({"h": expected}, placement=placement)
        with book.task("all") as task:
            for form in rng.permutation(4):
                given, plain = random_fill(rng, expected)
                expected.fill(**plain)
                shuffled = [axes[i] for i in rng.permutation(len(axes))]
                if form == 0:
                    task["h"].fill(**given)
                elif form == 1:
                    task["h"] += hist.Hist(*shuffled, storage=storage).fill(**plain)
                elif form == 2:
                    task["h"] += binfleet.Hist(*shuffled, storage=storage).fill(**given)
                else:
                    task["h"] += bh.Histogram(hist.Hist(*axes, storage=storage).fill(**plain))
        assert_same(book["h"].to_hist(), expected)


@pytest.mark.parametrize("storage", ["Double", "Weight", "Int64", "Unlimited", "AtomicInt64"])
def test_unnamed_axes_go_by_position(new_book, storage):
    kind = getattr(bh.storage, storage)
    book = new_book({"h": hist.Hist(X, axis.Boolean(name="b"), storage=kind())})
    added = bh.Histogram(bh.axis.Regular(4, 0, 4), bh.axis.Boolean(), storage=kind())
    add(book, added.fill([-1, 2, 2, 9], [True, False, False, True]))
    assert book["h"].values(flow=True).tolist() == added.values(flow=True).tolist()


def test_labels_keep_their_order_with_or_without_entries(new_book):
    book = new_book({"h": hist.Hist(growing("p"), X, growing("v"))})
    added = hist.Hist(growing("p", "zyx"), X, growing("v", "dcba"))
    added.fill(["x", "z"], 1, ["c", "a"])
    add(book, added, hist.Hist(growing("p"), X, growing("v")))
    assert_same(book["h"].to_hist(), added)


def test_fixed_and_growing_categories_are_matched_by_label(new_book):
    fixed = hist.Hist(axis.StrCategory(["a", "b", "c"], name="p"))
    book = new_book({"h": fixed})
    add(
        book,
        hist.Hist(axis.StrCategory(["c", "a", "b"], name="p")).fill(["c", "other"]),
        hist.Hist(growing("p")).fill(["b", "b", "c"]),
    )
    assert book["h"].values(flow=True).tolist() == [0, 2, 2, 1]
    book = new_book({"h": hist.Hist(growing("p"))})
    add(book, fixed.fill(["c"]))
    assert_same(book["h"].to_hist(), hist.Hist(growing("p", "abc")).fill(["c"]))


def test_a_histogram_with_no_axes_a_slice_and_a_nan_bin(new_book):
    book = new_book({"h": hist.Hist(axis.Regular(3, 0.1, 0.4, name="x"))}, nanflow=["x"])
    wide = hist.Hist(axis.Regular(10, 0, 1, name="x")).fill([0.25, 0.9])
    add(book, wide[1:4], binfleet.Hist(book["h"].spec).fill([np.nan]))
    add(book, book["h"] * 2)
    assert book["h"].values(flow=True).tolist() == [0, 0, 3, 0, 6]
    assert book["h"].nan_bin("x").sum() == 3

    total = hist.Hist()
    book = new_book({"h": total})
    total.view()[...] = 7
    add(book, total)
    assert book["h"].to_hist().sum() == 7


@pytest.mark.parametrize("kind", [hist.Hist, binfleet.Hist])
def test_variances_are_unknown_once_weights_were_added(new_book, kind):
    book = new_book({"h": hist.Hist(X)})
    add(book, kind(X).fill([1, 1]))
    assert book["h"].variances().tolist() == [0, 2, 0, 0]
    add(book, kind(X).fill([1], weight=[2]))
    assert book["h"].variances() is None


@pytest.mark.parametrize("source", [{}, {"max_weight": 1e6}, {"max_weight": 1e9}])
def test_a_reproducible_book_has_the_same_bits_in_any_order(new_book, source):
    template = hist.Hist(X, storage="Weight")
    parts = [
        (binfleet.Hist(template, reproducible=True, **source) if source else template.copy())
        for _ in range(3)
    ]
    for part, weight in zip(parts, [1e6, 0.1, -1e6], strict=True):
        part.fill([0.5], weight=[weight])
    for order in parts, parts[::-1]:
        book = new_book({"h": template}, reproducible=True)
        add(book, *order)
        assert book["h"].sum().value == 0.1
    with pytest.raises(ValueError, match="cannot hold"):
        add(book, template.fill([0.5], weight=[np.nan]))


def test_a_repeat_is_compared_with_the_rows_that_counted(new_book):
    template = hist.Hist(growing("p"), X, storage="Weight")
    x, w = np.random.default_rng(1).uniform(0, 4, (2, 1000))
    book = new_book({"h": template})
    with book.task("a") as task:
        task["h"].fill("tt", x, weight=w)
    assert add(book, template.copy().fill("tt", x, weight=w), key="a").duplicate
    for other in template.copy().fill("tt", x, weight=w * 1.01), template:
        with pytest.raises(binfleet.ConflictError):
            add(book, other, key="a")


P = axis.StrCategory(["a", "b"], name="p")


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (hist.Hist(X, P, storage="Weight"), "storage is Weight, not Double"),
        (hist.Hist(X), r"axes are \['x'\], not \['x', 'p'\]"),
        (hist.Hist(axis.Regular(4, 0, 4, name="y"), P), "axes are"),
        (hist.Hist(axis.Regular(5, 0, 4, name="x"), P), "'x' differs in its number of bins"),
        (hist.Hist(axis.Regular(4, 0, 4.001, name="x"), P), "edges"),
        (hist.Hist(axis.Regular(4, 0, 4, name="x", underflow=False), P), "flow bins"),
        (binfleet.Hist(X, P, nanflow=["x"]), "flow bins"),
        (hist.Hist(axis.Integer(0, 4, name="x"), P), "kind"),
        (hist.Hist(X, growing("p", "ac")), "does not grow, and lacks 'c'"),
        (hist.Hist(X, axis.StrCategory(["a"], name="p")).fill([1], ["b"]), "overflow"),
    ],
)
def test_a_mismatch_is_refused_and_the_task_goes_on(new_book, other, complaint):
    book = new_book({"h": hist.Hist(X, P)})
    with book.task("a") as task:
        with pytest.raises(ValueError, match=f"cannot add this histogram to 'h'.*{complaint}"):
            task["h"] += other
        task["h"] += hist.Hist(X, P).fill([1], ["a"])
    assert book["h"].sum(flow=True) == 1


def test_nothing_but_adding_within_a_task_is_taken(new_book):
    filled = hist.Hist(X).fill([1])
    book = new_book({"h": hist.Hist(X), "g": hist.Hist(X)})
    with book.task() as task:
        with pytest.raises(TypeError, match="not ndarray"):
            task["h"] += np.ones(4)
        for value in filled, task["g"]:
            with pytest.raises(TypeError, match="can only add"):
                task["h"] = value
        with pytest.raises(TypeError):
            book["h"] += filled
    with pytest.raises(binfleet.StateError, match="ended"):
        task["h"] += filled
    assert book["h"].sum() == 0


def test_a_task_keeps_numbers_and_a_refusal_leaves_it_open(new_book):
    book = new_book({"h": hist.Hist(X)})
    with book.task("a") as task:
        task._add_numbers({"n": 2**62 + 1, "w": np.float32(0.5), "pdf": np.eye(2), "cut": True})
        for wrong, complaint in ({"n": 1}, "twice"), ({"big": 2**64}, "64 bits"):
            with pytest.raises(ValueError, match=complaint):
                task._add_numbers(wrong)
    kept = binfleet._ledger.numbers(book._open().core)["a", None, None]
    assert kept.pop("pdf").tolist() == [[1, 0], [0, 1]]
    assert kept == {"n": 2**62 + 1, "w": 0.5, "cut": 1}
    with pytest.raises(ValueError, match="with a key"):
        book.task()._add_numbers({"n": 1})
