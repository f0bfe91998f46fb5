"""binfleet.histogram and histogramdd against NumPy's, on data that sit on the edges."""

import numpy as np
import pytest

import binfleet

INF, NAN = np.inf, np.nan
EDGES = {
    "uneven": [-2, -0.7, 0, 0.1, 0.3, 1.1],
    "float32": np.linspace(-2, 2, 41, dtype="f4"),
    "integers": [-2, 0, 1],
    "infinite": [-INF, 0, 0.3, INF],
    "repeated": [-1, -1, 0, 0.3, 0.3, 0.3, 0.7],
    "last repeated": [-1, 0, 1, 1],
    "infinity repeated": [0, INF, INF],
    "no width": [1, 1],
    "no bin": [1],
}
# NumPy's own arithmetic on bins of no width or of infinite width warns.
pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|divide by zero):RuntimeWarning")


@pytest.fixture(params=["numpy", "cupy", "torch"])
def put(request, device):
    """Puts a NumPy array where the test wants it."""
    if request.param == "numpy":
        return np.asarray
    if device == "cpu":
        pytest.skip("needs a GPU, and BINFLEET_TEST_DEVICE=cuda")
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module.asarray
    return lambda values: module.as_tensor(np.asarray(values), device="cuda")


def rounded(shape, dtype="f8"):
    values = np.random.default_rng(0).normal(size=shape)
    return (values.round(1) if np.dtype(dtype).kind == "f" else np.abs(values * 9)).astype(dtype)


def quarters(shape, dtype="f8"):
    """Weights whose sums are exact in any order."""
    return (np.random.default_rng(1).integers(-4, 20, shape) / 4).astype(dtype)


def assert_same(actual, expected):
    if isinstance(expected, list | tuple):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert type(actual) is np.ndarray
        np.testing.assert_array_equal(actual, expected, strict=True)


def check(function, put, data, weights=None, **options):
    expected = getattr(np, function)(data, weights=weights, **options)
    data = [put(column) for column in data] if isinstance(data, list) else put(data)
    weights = None if weights is None else put(weights)
    assert_same(getattr(binfleet, function)(data, weights=weights, **options), expected)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "u1"])
@pytest.mark.parametrize("density", [False, True])
def test_counts_of_bins(put, dtype, density):
    sample = rounded((3000, 3), dtype)
    for bins, limits in [(10, None), (60, (-3, 3)), (11, (-1, 0.1)), (7, (0, 7)), (3, (1, 1))]:
        check("histogram", put, sample, bins=bins, range=limits, density=density)
        ranges = [limits, None, limits]
        check("histogramdd", put, sample, bins=[bins, 4, 5], range=ranges, density=density)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8"])
@pytest.mark.parametrize("edges", EDGES.values(), ids=EDGES)
def test_given_edges(put, dtype, edges):
    sample = rounded((2000, 2), dtype)
    if dtype != "i8":
        sample[:4, 0] = NAN, INF, -INF, -0.0
    check("histogram", put, sample[:, 0], bins=edges)
    check("histogramdd", put, sample, quarters(2000), bins=[edges, 3])


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_every_edge_and_its_neighbours(put, dtype):
    edges = np.linspace(-3, 3, 101).astype(dtype)
    x = np.concatenate([edges, np.nextafter(edges, -9), np.nextafter(edges, 9)])
    check("histogram", put, x, bins=100, range=(-3, 3))
    check("histogramdd", put, x, bins=100, range=[(-3, 3)])


def test_integers_that_doubles_cannot_tell_apart(put):
    x = 2**60 + np.arange(12)
    check("histogram", put, x, bins=x[[1, 2, 5, 9]])
    check("histogramdd", put, x, bins=[x[[1, 2, 5, 9]]])


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4"])
@pytest.mark.parametrize("density", [False, True])
def test_weights(put, dtype, density):
    sample = rounded((2000, 2))
    check("histogram", put, sample, quarters((2000, 2), dtype), density=density)
    check("histogramdd", put, sample, quarters(2000, dtype), density=density)


def test_complex_and_infinite_weights(put):
    check("histogram", put, rounded(100), quarters(100) * (1 + 2j))
    check("histogramdd", put, np.arange(4.0), np.array([1, INF, NAN, 2]), bins=4)


def test_forms_of_a_sample(put):
    x, y = rounded((2, 500))
    check("histogramdd", put, x)
    check("histogramdd", put, [x, y], bins=(3, 4))
    check("histogramdd", put, [x.astype("f4"), y], bins=20)
    check("histogramdd", put, [x.astype("f4"), rounded(500, "i4")], bins=20)


@pytest.mark.parametrize("rows", [0, 1])
def test_no_row_or_one(put, rows):
    check("histogram", put, np.ones(rows))
    check("histogram", put, np.ones(rows, "f4"), np.ones(rows, "f4"), bins=[0, 1, 2])
    check("histogramdd", put, np.ones((rows, 2)), bins=[2, [0, 1]])


def test_edges_and_ranges_from_the_same_library(put):
    x, edges = rounded(500), np.array([-1, 0, 0.3, 2])
    there = put(x)
    assert_same(binfleet.histogram(there, put(edges)), np.histogram(x, edges))
    assert_same(binfleet.histogramdd([there], [put(edges)]), np.histogramdd([x], [edges]))
    assert_same(binfleet.histogram(there, range=(there.min(), there.max())), np.histogram(x))
    assert_same(binfleet.histogram(there, weights=np.ones(500)), np.histogram(x, weights=x * 0 + 1))


@pytest.mark.parametrize(
    ("function", "data", "options", "message"),
    [
        ("histogram", [0, NAN, 1], {}, "autodetected range"),
        ("histogram", [0, INF], {}, "autodetected range"),
        ("histogram", [0.0], {"range": (0, INF)}, "supplied range"),
        ("histogram", [0.0], {"range": (1, 0)}, "max must be larger"),
        ("histogram", [0.0], {"bins": [0, 2, 1]}, "monotonically"),
        ("histogram", [0.0], {"bins": 0}, "positive"),
        ("histogram", [0.0], {"bins": 2.5}, "integer"),
        ("histogram", [0.0], {"weights": [1, 2]}, "weights"),
        ("histogramdd", [[0, 0], [1, NAN]], {}, "autodetected range"),
        ("histogramdd", [[0, 0]], {"bins": [2, [1, 0]]}, r"bins\[1\].*monotonically"),
        ("histogramdd", [[0, 0]], {"bins": [2]}, "dimension of bins"),
        ("histogramdd", [[0, 0]], {"range": [(0, 1)]}, "one entry per dimension"),
        ("histogramdd", [[0, 0]], {"weights": [1, 2]}, "weights"),
        ("histogramdd", [[[0]]], {}, "shape"),
    ],
)
def test_errors(put, function, data, options, message):
    with pytest.raises((ValueError, TypeError)) as expected:
        getattr(np, function)(np.array(data), **options)
    with pytest.raises(expected.type, match=message):
        getattr(binfleet, function)(put(np.array(data)), **options)


def test_an_estimator_needs_the_host(put):
    if put is np.asarray:
        check("histogram", put, rounded(500), bins="auto")
    else:
        with pytest.raises(TypeError, match="on the host"):
            binfleet.histogram(put(rounded(500)), bins="auto")


def test_other_host_input():
    for data in ([1, 2, 2.5], 3, rounded(50, ">f4"), rounded(50, "g"), np.ma.masked_all(0)):
        assert_same(binfleet.histogram(data), np.histogram(data))
    for data in ([1, 2, 2.5], [[1, 2, 3], [4, 5, 7]]):
        assert_same(binfleet.histogramdd(data), np.histogramdd(data))
