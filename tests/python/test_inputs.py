"""Every form of column gives what plain arrays give."""

import tracemalloc

import awkward as ak
import hist
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from same_hist import assert_same

import binfleet

NUMBERS = [1, 0, 3, 1]
LABELS = ["b", "é", "a", "b"]
WEIGHTS = np.array([1.0, 2, 4, 8])
GAP = [False, True, False, False]


def numbers_template():
    return hist.Hist.new.Reg(4, 0, 4, name="x").Weight()


def labels_template():
    return hist.Hist.new.StrCat([], growth=True, name="x").Weight()


def with_gap(items):
    return [None if gap else item for item, gap in zip(items, GAP, strict=True)]


def unaligned(items):
    return np.frombuffer(b"\0" + np.array(items, float).tobytes(), offset=1)


def awkward_categorical(items):
    return ak.from_arrow(pa.array(items).dictionary_encode())


# These take None for a missing entry.
ANY_FORMS = {
    "list": list,
    "tuple": tuple,
    "objects": lambda items: np.array(items, object),
    "masked": lambda items: np.ma.array(
        [items[0] if item is None else item for item in items], mask=[i is None for i in items]
    ),
    "pandas nullable": lambda items: pd.Series(pd.array(items), index=[9, 8, 7, 6]),
    "pandas objects": lambda items: pd.Series(items, dtype=object),
    "pandas categorical": lambda items: pd.Series(items, dtype="category"),
    "pandas arrow": lambda items: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(items))),
    "pandas index": lambda items: pd.Index(pd.array(items)),
    "arrow": pa.array,
    "arrow slice": lambda items: pa.array([items[2], *items])[1:],
    "arrow chunks": lambda items: pa.chunked_array([items[:3], items[3:]]),
    "arrow dictionary": lambda items: pa.array(items).dictionary_encode(),
    "arrow null in dictionary": lambda items: pa.array(items).dictionary_encode("encode"),
    "arrow dictionaries": lambda items: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (items[:2], items[2:])]
    ),
    "awkward": ak.Array,
    "awkward categorical": awkward_categorical,
}
NUMBER_FORMS = {
    **{
        dtype: lambda items, dtype=dtype: np.array(items, dtype)
        for dtype in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "g", ">f8", ">i2"]
    },
    "reversed": lambda items: np.array(items[::-1], float)[::-1],
    "field": lambda items: np.array([(0, item) for item in items], "i1,f8")["f1"],
    "unaligned": unaligned,
    "buffer": lambda items: memoryview(np.array(items, "f4")),
    "pandas": pd.Series,
}
LABEL_FORMS = {
    "unicode": np.array,
    "strided": lambda items: np.repeat(items, 2)[::2],
    "big-endian": lambda items: np.array(items, ">U3"),
    "bytes": lambda items: np.array([item.encode() for item in items]),
    "pandas": pd.Series,
    "arrow large": lambda items: pa.array(items, pa.large_string()),
}


@pytest.mark.parametrize("form", ANY_FORMS | NUMBER_FORMS)
def test_numbers(form):
    column = (ANY_FORMS | NUMBER_FORMS)[form](NUMBERS)
    actual = binfleet.Hist(numbers_template()).fill(column, weight=column)
    assert_same(actual.to_hist(), numbers_template().fill(NUMBERS, weight=NUMBERS))


@pytest.mark.parametrize("form", ANY_FORMS | LABEL_FORMS)
def test_labels(form):
    column = (ANY_FORMS | LABEL_FORMS)[form](LABELS)
    actual = binfleet.Hist(labels_template()).fill(x=column, weight=WEIGHTS)
    assert_same(actual.to_hist(), labels_template().fill(LABELS, weight=WEIGHTS))


@pytest.mark.parametrize("form", ANY_FORMS)
@pytest.mark.parametrize(
    ("template", "items"), [(numbers_template, NUMBERS), (labels_template, LABELS)]
)
def test_a_missing_entry_skips_its_row(form, template, items):
    kept = np.logical_not(GAP)
    expected = template().fill(np.array(items)[kept], weight=WEIGHTS[kept])
    make = ANY_FORMS[form]
    for x, weight in [(make(with_gap(items)), WEIGHTS), (items, make(with_gap(WEIGHTS.tolist())))]:
        assert_same(binfleet.Hist(template()).fill(x, weight=weight).to_hist(), expected)


@pytest.mark.parametrize("template", [numbers_template, labels_template])
def test_columns_with_no_entries_fill_nothing(template):
    actual = binfleet.Hist(template())
    for column in (
        [],
        [None],
        np.array([], str),
        np.ma.masked,
        pd.NA,
        pa.nulls(2),
        pa.array([None], pa.string()),
        pa.chunked_array([], pa.float32()),
        pd.Categorical([None]),
        ak.Array([]),
        ak.Array([None]),
    ):
        actual.fill(column, weight=2)
    assert_same(actual.to_hist(), template())


def test_a_missing_scalar_skips_every_row():
    actual = binfleet.Hist(numbers_template()).fill([1, 2], weight=np.ma.masked)
    assert_same(actual.to_hist(), numbers_template())


def test_nan_is_a_value_and_not_a_gap():
    for column in ([np.nan, None], pd.Series([np.nan]), pa.array([np.nan, None])):
        assert binfleet.Hist(numbers_template()).fill(column).to_hist()[hist.overflow].value == 1


@pytest.mark.parametrize("one", [1, 1.0, True, np.True_, np.float32(1), np.array(1), pa.scalar(1)])
def test_scalars_broadcast(one):
    template = hist.Hist.new.Reg(4, 0, 4).StrCat(["a"]).Reg(4, 0, 4).Weight()
    actual = binfleet.Hist(template).fill(one, np.str_("a"), NUMBERS, weight=one)
    assert_same(actual.to_hist(), template.fill([1] * 4, ["a"] * 4, NUMBERS))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: x.astype("f4"),
        lambda x: pd.Series(x),
        lambda x: pa.chunked_array([x]),
        lambda x: ak.Array(x),
    ],
)
def test_contiguous_floats_are_not_copied(wrap):
    column = wrap(np.zeros(1_000_000))
    actual = binfleet.Hist(numbers_template())
    assert peak_bytes(lambda: actual.fill(column, weight=column)) < 500_000


@pytest.mark.parametrize("wrap", [pd.Categorical.from_codes, pa.DictionaryArray.from_arrays])
def test_dictionaries_are_not_expanded(wrap):
    column = wrap(np.arange(1_000_000).astype("i1") % 2, ["a" * 100, "b" * 100])
    actual = binfleet.Hist(labels_template())
    assert peak_bytes(lambda: actual.fill(column)) < 2_000_000
    assert actual.to_hist().values().tolist() == [500_000, 500_000]


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_wrong_input_names_its_cause_and_changes_nothing(create):
    template = hist.Hist.new.Reg(4, 0, 4, name="x").StrCat([], growth=True, name="s").Weight()
    actual = create(template)
    two = binfleet.each(["a", "b"])
    for fill, error, message in [
        ({"x": [1]}, ValueError, "no values for axis 's'"),
        ({"x": [1], "s": "a", "y": 1}, ValueError, "unknown axis 'y'"),
        ({"x": [1], "s": ["a", "b"]}, ValueError, "length"),
        ({"x": [1, None, 2], "s": ["a", "b"]}, ValueError, "length"),
        ({"x": ["1"], "s": "a"}, ValueError, "not strings"),
        ({"x": [1, 2], "s": ["a", 1]}, TypeError, "axis 's'.*both strings and 1"),
        ({"x": 1, "s": "\udc80"}, ValueError, "UTF-8"),
        ({"x": 1, "s": np.array([b"\xff"])}, ValueError, "UTF-8"),
        ({"x": None, "s": "a"}, TypeError, "None"),
        ({"x": [1j], "s": "a"}, TypeError, "complex"),
        ({"x": np.array([1], "M8[s]"), "s": "a"}, TypeError, "datetime"),
        ({"x": pd.Timestamp(0), "s": "a"}, TypeError, "real numbers"),
        ({"x": object(), "s": "a"}, TypeError, "real numbers"),
        ({"x": [[1], [2]], "s": "a"}, ValueError, "fill_flattened"),
        ({"x": [[1], [2, 3]], "s": "a"}, ValueError, "fill_flattened"),
        ({"x": ak.Array([[1], []]), "s": "a"}, ValueError, "fill_flattened"),
        ({"x": 1, "s": "a", "weight": "1"}, TypeError, "weight"),
        ({"x": 1, "s": "a", "sample": 1}, ValueError, "sample"),
        ({"x": [1, 2, 3], "s": two, "weight": np.ones((2, 3))}, ValueError, r"\(rows, 2\)"),
        ({"x": [1, 2, 3], "s": two, "weight": np.ones((4, 2))}, ValueError, "length"),
        ({"x": [1], "s": two}, ValueError, "weight matrix"),
        ({"x": [1], "s": binfleet.each(), "weight": [[1]]}, ValueError, "needs labels"),
    ]:
        with pytest.raises(error, match=message):
            actual.fill(**fill)
    assert_same(actual.to_hist(), template)


@pytest.mark.parametrize("wrap", [list, ak.Array, pa.array])
def test_a_gap_in_a_weight_matrix_skips_one_entry(wrap):
    actual = binfleet.Hist(hist.Hist.new.Bool().Int(0, 2).Double())
    actual.fill([0, 1], binfleet.each(range(2)), weight=wrap([[1.0, None], [2.0, 4.0]]))
    assert actual.to_hist().values().tolist() == [[1, 0], [2, 4]]


def test_each_refuses_labels_that_have_no_order():
    with pytest.raises(TypeError, match="order"):
        binfleet.each({"up", "down"})


def jets_template():
    builder = hist.Hist.new.Reg(4, 0, 4, name="pt").StrCat([], growth=True, name="s")
    return builder.Weight()


@pytest.mark.parametrize("wrap", [ak.Array, list, pa.array])
def test_fill_flattened_broadcasts_events_over_jets(create, wrap):
    pt = wrap([[1.0, 2.0], [], None, [3.0, None], [0.0]])
    labels = pd.Categorical(["a", "b", "c", "d", None])
    actual = create(jets_template()).fill_flattened(pt=pt, s=labels, weight=np.arange(1.0, 6))
    assert_same(actual.to_hist(), jets_template().fill([1, 2, 3], list("aad"), weight=[1, 1, 4]))


@pytest.mark.parametrize(
    "columns",
    [
        {"pt": ak.Array([[[1, 2], []], [[3]]]), "weight": ak.Array([[2, 3], [4]])},
        {"pt": ak.Array([[1, 2], [3], [0]])[[2, 0]], "weight": np.array([2, 3])},
        {"pt": np.array([[1, 2], [3, 0]]), "weight": np.array([2, 3])},
        {"pt": ak.Array(np.array([[1, 2], [3, 0]])), "weight": np.array([2, 3])},
        {"pt": ak.Array([1, 2]), "weight": ak.Array([[1, 2], [3]])},
        {"pt": np.array([1, 2])},
    ],
)
def test_fill_flattened_equals_that_of_hist(columns):
    actual = binfleet.Hist(jets_template()).fill_flattened(s="a", **columns)
    assert_same(actual.to_hist(), jets_template().fill_flattened(s="a", **columns))


@pytest.mark.parametrize(
    "rows",
    [
        [np.array([0.5, 1.5]), np.array([1.5])],
        ((0.5, 1.5), (1.5,)),
        np.array([np.array([0.5, 1.5]), np.array([1.5])], object),
        pd.Series([[0.5, 1.5], [1.5]]),
        pa.table({"x": [[0.5, 1.5], [1.5]]}),
    ],
)
def test_fill_flattened_takes_other_jagged_forms(rows):
    histogram = binfleet.Hist(hist.axis.Regular(2, 0, 2, name="x"))
    histogram.fill_flattened(rows)
    assert list(histogram.to_hist().values()) == [1, 2]


def test_fill_flattened_takes_records_apart():
    expected = jets_template().fill([1, 2], ["a", "b"])
    fields = {"pt": [1, 2], "s": ["a", "b"], "unused": [0, 0]}
    for records in (pd.DataFrame(fields), ak.unflatten(ak.Array(fields), [0, 2])):
        assert_same(binfleet.Hist(jets_template()).fill_flattened(records).to_hist(), expected)
        labelled = binfleet.Hist(jets_template()).fill_flattened(records, s="c")
        assert_same(labelled.to_hist(), jets_template().fill([1, 2], "c"))


@pytest.mark.parametrize(
    ("pt", "weight"),
    [
        (ak.Array([[1, 2], [], [3]]), np.array([[1, 2], [9, 9], [3, 4]])),
        (ak.Array([[1, 2], [], [3]]), ak.Array([[1, 2], [9, 9], [3, 4]])),
        (ak.Array([[1, 2], [], [3]]), ak.Array([[[1, 2], [1, 2]], [], [[3, 4]]])),
        (ak.Array([[1, 2], [], [3]]), pd.DataFrame([[1, 2], [9, 9], [3, 4]])),
        (np.ma.masked_equal([[1, 2], [3, 9]], 9), np.array([[1, 2], [3, 4]])),
        (np.array([1, 2, 3]), np.array([[1, 2], [1, 2], [3, 4]])),
    ],
)
def test_fill_flattened_spreads_weights_of_events_or_of_jets(pt, weight):
    actual = binfleet.Hist(jets_template())
    actual.fill_flattened(pt, binfleet.each(["a", "b"]), weight=weight)
    expected = jets_template().fill([1, 2, 3] * 2, list("aaabbb"), weight=[1, 1, 3, 2, 2, 4])
    assert_same(actual.to_hist(), expected)


def test_fill_flattened_takes_scalars_and_empty_selections():
    pt, weight = ak.Array([[1.0, 2.0], []]), ak.Array([[1.0, 2.0], [3.0, 4.0]])
    actual = binfleet.Hist(jets_template()).fill_flattened(pt, "a", weight=2)
    actual.fill_flattened(pt, "b", weight=pd.NA)
    for rows in (slice(0), [False, False], [False, True]):
        actual.fill_flattened(pt[rows], binfleet.each(["b", "c"]), weight=weight[rows])
    actual.fill([], binfleet.each(["b", "c"]), weight=weight[:0])
    assert_same(actual.to_hist(), jets_template().fill([1, 2], "a", weight=2))


def test_fill_flattened_refuses_lengths_that_differ():
    with pytest.raises(ValueError, match="length"):
        binfleet.Hist(jets_template()).fill_flattened(ak.Array([[1], []]), "a", weight=[1, 2, 3])
