"""Several each() in one fill, against loops of hist's fills."""

import awkward as ak
import hist
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from random_hists import STORAGES, random_axis, random_column
from same_hist import assert_same

import binfleet
from binfleet import each


def random_labels(rng, along):
    """An argument for each(), and the values that it stands for."""
    if along.traits.growth or rng.random() < 0.5:
        labels = random_column(rng, along, rng.integers(1, 4)).tolist()
        return labels, labels
    if along.traits.continuous:
        return None, along.centers.tolist()
    return None, [along.value(i) for i in range(len(along))]


@pytest.mark.parametrize("storage", STORAGES)
def test_random_tensors(create, storage):
    for seed in range(20):
        rng = np.random.default_rng([seed, STORAGES.index(storage)])
        names = ["a", "b", "c", "d"][: rng.integers(2, 5)]
        expected = hist.Hist(*(random_axis(rng, name) for name in names), storage=storage)
        actual = create(expected)
        for _ in range(2):
            rows = int(rng.choice([1, 5, 300]))
            spread = rng.permutation(names)[: rng.integers(2, 4)].tolist()
            labels = {name: random_labels(rng, expected.axes[name]) for name in spread}
            columns = {
                n: random_column(rng, expected.axes[n], rows) for n in names if n not in spread
            }
            if "Mean" in storage:
                columns["sample"] = rng.normal(5, 2, rows)
            shape = [len(values) for _, values in labels.values()]
            weight = rng.integers(1, 9, (rows, *shape)).astype(rng.choice(["f4", "f8", "i2"]))
            given = {name: each(argument) for name, (argument, _) in labels.items()}
            actual.fill(**given, **columns, weight=np.asarray(weight, order=rng.choice(["C", "F"])))
            plain = {name: column.tolist() for name, column in columns.items()}
            for index in np.ndindex(*shape):
                at = {n: [labels[n][1][k]] * rows for n, k in zip(spread, index, strict=True)}
                expected.fill(**at, **plain, weight=weight[:, *index].astype(float))
        assert_same(actual.to_hist(), expected)


def template(bins=4):
    builder = hist.Hist.new.Int(0, 3, name="pdf").Reg(bins, 0, 4, name="pt")
    return builder.StrCat([], growth=True, name="scale").Weight()


SCALES = ["up", "down"]
WEIGHTS = np.arange(1.0, 19).reshape(3, 3, 2)


def looped(pt, weights, bins=4):
    expected = template(bins)
    for i, k in np.ndindex(3, 2):
        expected.fill(pdf=np.full(len(pt), i), pt=pt, scale=SCALES[k], weight=weights[:, i, k])
    return expected


def test_dimensions_follow_the_call():
    pt = [0.5, 1.5, 2.5]
    swapped = WEIGHTS.swapaxes(1, 2)
    frame = pd.DataFrame({"pdf": 0, "pt": pt, "scale": "unused"})
    for fill in [
        lambda h: h.fill(each(), pt, each(SCALES), weight=WEIGHTS),
        lambda h: h.fill(each(), scale=each(SCALES), pt=pt, weight=WEIGHTS),
        lambda h: h.fill(scale=each(SCALES), weight=swapped, pt=pt, pdf=each()),
        lambda h: h.fill_flattened(frame, scale=each(SCALES), pdf=each(), weight=swapped),
    ]:
        assert_same(fill(binfleet.Hist(template())).to_hist(), looped(pt, WEIGHTS))


@pytest.mark.parametrize(
    "wrap", [list, ak.Array, lambda rows: ak.to_regular(rows, axis=None), pa.array]
)
@pytest.mark.parametrize("method", ["fill", "fill_flattened"])
def test_missing_entries(wrap, method):
    gaps, zeros = WEIGHTS.tolist(), WEIGHTS.copy()
    gaps[0][1][0], zeros[0, 1, 0] = None, 0
    actual = binfleet.Hist(template())
    getattr(actual, method)(each(), [0.5, None, 2.5], each(SCALES), weight=wrap(gaps))
    assert_same(actual.to_hist(), looped([0.5, 2.5], zeros[::2]))


@pytest.mark.parametrize("wrap", [np.asarray, ak.from_numpy, lambda w: ak.Array(w.tolist())])
def test_flattened_weights_of_events_or_of_objects(wrap):
    for counts, jets in [
        ([2, 0, 1], ak.Array([[0.5, 1.5], [], [2.5]])),
        ([2, 2, 2], np.arange(6).reshape(3, 2) / 2),
    ]:
        per_jet = WEIGHTS.repeat(counts, axis=0)
        expected = looped(np.asarray(ak.ravel(jets)), per_jet)
        nested = per_jet.reshape(3, 2, 3, 2) if 0 not in counts else None
        for weight in (
            wrap(WEIGHTS),
            ak.unflatten(per_jet, counts) if nested is None else wrap(nested),
        ):
            actual = binfleet.Hist(template())
            actual.fill_flattened(each(), jets, each(SCALES), weight=weight)
            assert_same(actual.to_hist(), expected)


def test_a_task_sends_the_coordinates_once(new_book):
    rng, rows, bins = np.random.default_rng(0), 5000, 100_000
    pt, weights = rng.uniform(0, 4, rows), rng.integers(1, 9, (rows, 3, 2)).astype("f4")
    book = new_book({"h": template(bins)})
    with book.task("a") as task:
        task["h"].fill(each(), pt, each(SCALES), weight=weights)
    assert task.bytes_sent < weights.nbytes + 4 * rows + 1000
    assert_same(book["h"].to_hist(), looped(pt, weights, bins))
    with book.task("a") as task:
        for i, k in np.ndindex(3, 2):
            task["h"].fill(i, pt, SCALES[k], weight=weights[:, i, k])
    assert task.duplicate


def test_errors_name_the_shapes():
    h = binfleet.Hist(template())
    columns = {"pdf": each(), "pt": [1, 2, 3], "scale": each(SCALES)}
    for weight, message in [
        (np.ones((3, 2, 3)), r"\(rows, 3, 2\) for axis 'pdf', then axis 'scale', not \(3, 2, 3\)"),
        (np.ones((3, 6)), r"\(rows, 3, 2\) .* not \(3, 6\)"),
        (np.ones((4, 3, 2)), r"length 24, .* shape \(3, 3, 2\)"),
        (None, r"shape \(rows, 3, 2\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            h.fill(**columns, weight=weight)
    with pytest.raises(ValueError, match=r"3 dimensions, not one of shape \(3,\)"):
        h.fill_flattened(**columns, weight=np.ones(3))
    h.fill(each(), [], each(SCALES), weight=np.ones((0, 3, 2)))
    h.fill(each(), [1], each([]), weight=np.ones((1, 3, 0)))
    assert_same(h.to_hist(), template())
