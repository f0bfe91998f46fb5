"""Growing Regular and Integer axes, against hist."""

import math
import pickle
import uuid

import hist
import numpy as np
import pytest
from hist import loc, rebin
from hist.axis import Integer, Regular, StrCategory
from uhi_files import write_uhi

import binfleet

X = Regular(10, 0, 1, growth=True, name="x")
N = Integer(0, 2, growth=True, name="n")
Y = Regular(3, 0, 3, name="y", overflow=False)
S = StrCategory([], growth=True, name="s")
NOT_FINITE = [np.nan, np.inf, -np.inf]


def rows(seed, centre=0.0, size=300):
    rng = np.random.default_rng(seed)
    return {
        "x": np.append(rng.normal(centre, 1, size - 3), NOT_FINITE),
        "n": rng.integers(-2, 3, size) + round(3 * centre),
        "y": rng.uniform(-1, 4, size),
        "s": rng.choice([f"s{seed}", "all"], size),
        "weight": rng.integers(1, 4, size),
        "sample": rng.normal(5, 1, size),
    }


def fill(h, columns, like=None):
    """`like` has the axes of a task's histogram."""
    like = h if like is None else like
    names = [axis.name for axis in like.axes] + ["weight"] + ["sample"] * (like.kind == "MEAN")
    return h.fill(**{name: columns[name] for name in names})


def by_hist(template, *parts, over=()):
    """Over the ranges of `over` too. It grows first, since hist misplaces NaN while it grows."""
    result = template.copy()
    for part in *parts, *over:
        fill(result, part)
    result.reset()
    for part in parts:
        fill(result, part)
    return result


def assert_like(actual, expected):
    """hist's own edges depend on the order of its fills, in their last bits."""
    if not isinstance(expected, hist.Hist):
        assert actual == expected
        return
    actual = actual if isinstance(actual, hist.Hist) else actual.to_hist()
    for ours, theirs in zip(actual.axes, expected.axes, strict=True):
        assert (type(ours), ours.name, ours.traits) == (type(theirs), theirs.name, theirs.traits)
        np.testing.assert_allclose(ours.edges, theirs.edges, rtol=0, atol=1e-12)
        assert ours.traits.ordered or list(ours) == list(theirs)
    got, wanted = np.asarray(actual.view(flow=True)), np.asarray(expected.view(flow=True))
    for field in wanted.dtype.names or [...]:
        np.testing.assert_allclose(got[field], wanted[field], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("storage", ["Double", "Int64", "Weight", "Mean", "WeightedMean"])
def test_fills(create, storage):
    template = hist.Hist(X, Y, S, N, storage=storage)
    h = create(template)
    assert_like(h, template)
    parts = [rows(0), rows(1, 4), rows(2, -3)]
    for part in parts:
        fill(h, part)
    assert_like(h, by_hist(template, *parts))


@pytest.mark.parametrize("booked", [(10, 0, 1), (7, -3, 0.1), (5, 2.5, -1), (20, 0, 100)])
def test_each_edge_lands_where_hist_puts_a_first_value(create, booked):
    axis = Regular(*booked, growth=True)
    bins, start, stop = booked
    width = (stop - start) / bins
    edges = np.append(start + width * np.arange(-40, bins + 40), axis.edges)
    values = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
    wanted = []
    for value in values:
        alone = hist.Hist(axis).fill([value])
        wanted.append(alone.values().argmax() + round((alone.axes[0].edges[0] - start) / width))
    h = create(hist.Hist(axis, Integer(0, len(values), flow=False)))
    for part in np.array_split(np.random.default_rng(0).permutation(len(values)), 3):
        h.fill(values[part], part)
    result = h.to_hist()
    first = round((result.axes[0].edges[0] - start) / width)
    assert (result.values().argmax(axis=0) + first).tolist() == wanted
    assert (first, first + result.axes[0].size - 1) == (min(wanted), max(wanted))
    for row in range(0, len(values), 17):
        assert h[loc(values[row]), row] == 1


def test_the_result_does_not_depend_on_the_order(create):
    template = hist.Hist(X, N, storage="Weight")
    parts = [rows(seed, centre) for seed, centre in enumerate([0, 5, -4])]
    for part in parts:
        part["weight"] = part["sample"]
    forward, backward = (create(template, reproducible=True) for _ in range(2))
    for first, last in zip(parts, reversed(parts), strict=True):
        fill(forward, first)
        fill(backward, last)
    assert forward.to_hist() == backward.to_hist()
    assert_like(forward, by_hist(template, *parts))


def test_every_row_grows_the_axis_and_any_number_type_will_do(create):
    h, expected = create(hist.Hist(X, N, Y)), hist.Hist(X, N, Y)
    for one in h, expected:
        one.fill([2.55], [4], [99.0])  # Y drops it.
        one.fill([-1.25], [-3], [1.0], weight=[0.0])
        one.fill(np.float32([0.75]), np.int8([-5]), 1.0)
        one.fill(0.35, 1, 1.0)
    assert_like(h, expected)
    h.fill(np.uint8([1]), np.uint64([7]), 1)
    assert h[loc(1), loc(7), loc(1)] == 1


def test_nanflow_and_each(create):
    h = create(hist.Hist(X, N), nanflow="x")
    h.fill(x=[np.nan, np.inf, 1.25], n=binfleet.each([5, -1]), weight=[[1, 2], [4, 8], [16, 32]])
    assert h.nan_bin("x").values().tolist() == [2, 0, 0, 0, 0, 0, 1]
    assert h[hist.overflow, loc(5)] == 5
    assert h[loc(1.25), loc(-1)] == 32


def test_a_stray_value_is_refused_and_changes_nothing(create):
    h = create(hist.Hist(X, N))
    h.fill([1.55], [3])
    before = h.to_hist()
    for x, n, message in [
        (1e30, 0, r"'x'.*cannot grow to 1e\+30"),
        (-np.finfo(float).max, 0, "'x'.*cannot grow"),
        (0.5, 2**63 - 1, "'n'.*cannot grow to 9223372036854775807"),
        (0.5, -(2**63), "'n'.*cannot grow"),
        (0.5, 2 + 2**20, "'n'.*more than 1048576 bins"),
        (-9999.0, -9999, "would stretch the histogram"),
    ]:
        with pytest.raises(ValueError, match=message):
            h.fill([7.5, x], [9, n])
    with pytest.raises(ValueError, match="cannot grow to 18446744073709551615"):
        h.fill([0.5], np.uint64([2**64 - 1]))
    assert h.to_hist() == before
    h.fill([0.5], [1 + 2**20])
    assert h[sum, -1] == 1


@pytest.mark.parametrize("axes", [(X, Y, N), (Y, N, X)], ids=["first", "last"])
def test_selections(create, axes):
    template = hist.Hist(*axes, storage="Weight")
    h, expected = fill(create(template), rows(0)), by_hist(template, rows(0))
    for index in [
        {"x": loc(-1.25)},
        {"x": 0, "n": -1},
        {"x": hist.underflow},
        {"x": loc(99)},
        {"x": slice(loc(-0.55), loc(1.55)), "n": slice(loc(-1), None)},
        {"x": slice(3, -2, rebin(4))},
        {"x": slice(loc(-0.55), None, sum), "n": slice(1, 3, sum)},
        {"x": slice(0, len, sum), "y": loc(1)},
        {"n": rebin(groups=[2, 3])},
        {"x": rebin(groups=[5, expected.axes["x"].size - 5]), "n": rebin(groups=[1, 4])},
    ]:
        assert_like(h[index], expected[index])
    assert_like(h.project("n", "x"), expected.project("n", "x"))
    assert (h.sum(), h.sum(flow=True)) == (expected.sum(), expected.sum(flow=True))
    position = [axis.name for axis in axes].index("x")
    np.testing.assert_array_equal(h.max("x").values(), expected.values().max(axis=position))
    with pytest.raises(IndexError):
        h[{"n": loc(3)}].to_hist()

    # Rebinned by edges, the axis is a fixed one.
    coarse = h[{"x": rebin(edges=[-1, 0, 2])}]
    values = coarse.values()
    assert values.sum() == expected[{"x": slice(loc(-0.95), loc(2.05))}].values().sum()
    np.testing.assert_array_equal((coarse * coarse).values(), values**2)
    np.testing.assert_array_equal(coarse.min("x").values(), values.min(axis=position))
    along_y = [axis.name for axis in axes].index("y")
    np.testing.assert_array_equal(coarse.max("y").values(), values.max(axis=along_y))
    fixed = create(hist.Hist(*coarse.axes, storage="Weight"))
    np.testing.assert_array_equal((coarse + fixed)[{"x": 1}].values(), values.take(1, position))
    np.testing.assert_array_equal((fixed + coarse).values(), values)


@pytest.mark.parametrize("booked", [X, Regular(3, 0.4, 0.7, growth=True, name="x")])
def test_arithmetic_on_histograms_that_grew_differently(create, booked):
    template, low, high = hist.Hist(X, Y, N), rows(0, -2), rows(1, 3)
    a, b = fill(create(template), low), fill(create(hist.Hist(booked, Y, N)), high)
    ha, hb = by_hist(template, low, over=[high]), by_hist(template, high, over=[low])
    assert_like(a + b, ha + hb)
    assert_like((b + a).without(a), hb)
    assert_like(b * a, ha * hb)
    assert_like(a / b, ha / hb)
    for index in {"x": slice(2, -3, rebin(3))}, {"x": loc(3.55), "n": 0}:
        assert_like((b + a)[index], (ha + hb)[index])
    shape = b.project("x")
    np.testing.assert_array_equal(
        (a * shape).project("x").values(), ha.project("x").values() * hb.project("x").values()
    )
    for flow in False, True:
        pairs = zip(hb.values(flow).flat, (ha + hb).values(flow).flat, strict=True)
        wanted = sum(mu - n * math.log(mu) + math.lgamma(n + 1) for n, mu in pairs if mu)
        assert b.poisson_nll(a + b, flow=flow) == pytest.approx(wanted)
    assert binfleet.allclose(a, ha)
    assert not binfleet.allclose(a, b)
    assert not binfleet.allclose(a, a[{"x": rebin(2)}])

    factors = (ha + hb).project("x")
    scaled = ha.project("x").values() * factors.values()
    for given in factors, (a + b).project("x"):
        values = a.scale("x", given).project("x").values()
        np.testing.assert_array_equal(values, scaled[: len(values)])
    for narrow in shape, shape.to_hist():
        with pytest.raises(KeyError, match="factors"):
            a.scale("x", narrow).to_hist()
    with pytest.raises(ValueError, match="differ in axis 'x'"):
        a + create(hist.Hist(Regular(10, 0.05, 1.05, growth=True, name="x"), Y, N))


def test_a_local_histogram_keeps_its_booking(device):
    template = hist.Hist(X, N)
    h = fill(binfleet.Hist(template, device=device), rows(0))
    copies = [h.copy(), pickle.loads(pickle.dumps(h))]
    edges = np.arange(-90, 90) / 10
    for one in h, *copies:
        one.fill(edges, 1)
    assert copies == [h, h]
    assert h == h.to_hist()

    expected = by_hist(template, rows(0), rows(1, 3))
    h = fill(binfleet.Hist(by_hist(template, rows(0)), device=device), rows(1, 3))
    for one in h, expected:
        one[loc(-1.25), loc(4)] = 7
    assert_like(h, expected)


def test_adding_hists(new_book):
    template = hist.Hist(S, X, Y, N, storage="Weight")
    parts = [rows(0, -2), rows(1, 3), rows(2)]
    parts[2]["x"][0], parts[2]["n"][0], parts[2]["y"][0] = -9.55, 30, 99  # Empty outer bins.
    book = new_book({"h": template, "x": hist.Hist(X)})
    for i, part in enumerate(parts):
        with book.task(str(i)) as task:
            added = by_hist(template, part)
            task["h"] += binfleet.Hist(added) if i == 1 else added
    with book.task("0") as task:  # The ledger finds the same contents in rows.
        fill(task["h"], parts[0], template)
    with pytest.raises(binfleet.ConflictError), book.task("0") as task:
        fill(task["h"], parts[0] | {"x": parts[0]["x"] + 0.1}, template)
    assert_like(book["h"], by_hist(template, *parts))

    fixed = hist.Hist(Regular(2, 1.5, 1.7, name="x")).fill([1.65])
    with book.task() as task:
        task["x"] += fixed
        with pytest.raises(ValueError, match="flow bins have no place"):
            task["x"] += fixed.fill([5])
        with pytest.raises(ValueError, match="edges"):
            task["x"] += hist.Hist(Regular(10, 0, 2, growth=True, name="x"))
    assert_like(book["x"], hist.Hist(X).fill([1.65]))


def test_a_drop_takes_the_range_with_it(new_book):
    template = hist.Hist(X, S, N)
    book = new_book({"h": template})
    parts = {"a": rows(0) | {"s": "a"}, "b": rows(1, 5) | {"s": "b"}}
    for name, part in parts.items():
        with book.task(name) as task:
            fill(task["h"], part, template)
    assert book["h"][{"s": "a"}].axes["x"] == book["h"].axes["x"]
    with pytest.raises(ValueError, match="not a growing category axis"):
        book.drop(n=1)
    book.drop(s="b")
    assert_like(book["h"], by_hist(template, parts["a"]))


@pytest.mark.parametrize(("suffix", "storage"), [("h5", "Weight"), ("json", "WeightedMean")])
def test_files(fleet, new_book, tmp_path, suffix, storage):
    template = hist.Hist(X, S, Y, N, storage=storage)
    parts = [rows(0, -2), rows(1, 3), rows(2, 1)]
    parts[0]["x"][0], parts[0]["n"][0], parts[0]["y"][0] = -9.55, -30, 99  # Empty outer bins.
    paths = [str(tmp_path / f"{name}.{suffix}") for name in ("fleet", "offline", "plain", "all")]
    book = new_book({"h": template})
    with book.task("0") as task:
        fill(task["h"], parts[0], template)
    book.snapshot(paths[0])
    for _ in range(2):  # The second resumes from the file.
        with binfleet.offline(paths[1], {"h": template}) as job, job.task("1") as task:
            fill(task["h"], parts[1], template)
    write_uhi(paths[2], {"h": by_hist(template, parts[2])})
    for path, part in zip(paths, parts, strict=False):
        assert_like(binfleet.load(path)["h"], by_hist(template, part))

    expected = by_hist(template, *parts)
    binfleet.merge(paths[3], paths[:3])
    assert_like(binfleet.load(paths[3])["h"], expected)
    name = uuid.uuid4().hex
    restored = fleet.restore(name, paths[3])
    assert restored["h"].spec == book["h"].spec
    with restored.task("1") as task:
        fill(task["h"], parts[1], template)
    assert_like(restored["h"], expected)
    restored.delete()
    for path in paths[1:3]:
        fleet.restore(book.name, path, add=True)
    assert_like(book["h"], expected)

    other = Regular(10, 0, 1.5, growth=True, name="x")
    write_uhi(paths[2], {"h": hist.Hist(other, S, Y, N, storage=storage)})
    with pytest.raises(ValueError, match="axis 'x' differs in its edges"):
        binfleet.merge(tmp_path / "refused.h5", paths[1:3])


def test_a_task_from_a_file_of_another_booking_counts_once(fleet, new_book, tmp_path):
    template, path = hist.Hist(X), tmp_path / "job.h5"
    shifted = hist.Hist(Regular(3, 0.4, 0.7, growth=True, name="x"))
    with binfleet.offline(path, {"h": shifted}) as job, job.task("0") as task:
        fill(task["h"], rows(0), template)
    book = new_book({"h": template})
    fleet.restore(book.name, path, add=True)
    with book.task("0") as task:
        fill(task["h"], rows(0), template)
    assert_like(book["h"], by_hist(template, rows(0)))


def test_root_files(fleet, new_book, tmp_path):
    uproot = pytest.importorskip("uproot")
    template = hist.Hist(X, N, storage="Weight")
    book, other = new_book({"h": template}), new_book({"h": template})
    fill(book["h"], rows(0))
    expected = by_hist(template, rows(0))
    binfleet.to_root(book, tmp_path / "h.root")
    with uproot.open(tmp_path / "h.root") as file:
        np.testing.assert_array_equal(file["h"].values(), expected.values())
        np.testing.assert_allclose(file["h"].axis(0).edges(), expected.axes[0].edges, atol=1e-12)
    fleet.restore(other.name, tmp_path / "h.root", add=True)
    assert_like(other["h"], expected)


def test_a_book_is_opened_again_only_with_its_range(fleet, new_book):
    book = new_book({"h": hist.Hist(X)})
    book["h"].fill([5])
    fleet.book(book.name, {"h": hist.Hist(X)}, exist_ok=True)
    with pytest.raises(binfleet.ExistsError):
        fleet.book(book.name, {"h": binfleet.Spec(*book["h"].axes)}, exist_ok=True)


def random_step(rng, h):
    """Something to do to a histogram with the axes of `h`."""
    axis = h.axes[rng.integers(h.ndim)]
    name, size = axis.name, axis.size
    begin = int(rng.integers(size))
    end = int(rng.integers(begin, size)) + 1
    factors = rng.integers(1, 4, size)
    steps = [
        lambda one: one[{name: slice(begin, end)}],
        lambda one: one[{name: slice(begin, end, sum)}],
        lambda one: one[{name: begin}],
        lambda one: one[{name: rebin(groups=[n for n in (begin, size - begin) if n])}],
        lambda one: one.scale(name, factors),
        lambda one: one.min(name),
        lambda one: one * one.project(name),
        lambda one: one + one,
    ]
    if axis.traits.continuous:
        steps.append(lambda one: one[{name: slice(begin, None, rebin(end - begin))}])
    return steps[rng.integers(len(steps))]


def test_chains_of_steps_act_as_on_fixed_axes(create):
    template = hist.Hist(Regular(2, 0, 1, growth=True, name="x"), Y, N, storage="Weight")
    parts = rows(0, -1), rows(1, 1)
    a, b = (fill(create(template), part) for part in parts)
    x, _, n = (a + b).axes
    axes = (
        Regular(x.size, x.edges[0], x.edges[-1], name="x"),
        Y,
        Integer(n[0], n[0] + n.size, flow=False, name="n"),
    )
    fixed = binfleet.Hist(*axes, storage="Weight")
    for part in parts:
        fill(fixed, part)
    rng = np.random.default_rng(0)
    for _ in range(40):
        actual, expected = a + b, fixed
        for _ in range(3):
            step = random_step(rng, expected)
            actual, expected = step(actual), step(expected)
            if not hasattr(expected, "axes"):
                break
        else:
            actual, expected = actual.values(flow=True), expected.values(flow=True)
        np.testing.assert_array_equal(actual, expected)
