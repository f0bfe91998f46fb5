"""CuPy and PyTorch arrays."""

import gc

import hist
import numpy as np
import pytest
from same_hist import assert_same

import binfleet

ROWS = 1 << 24


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.array = self.module.asarray
        self.full = lambda rows, value: self.module.full(rows, value, "f8")
        self.side_stream = lambda: self.module.cuda.Stream(non_blocking=True)
        self.used_bytes = self.module.get_default_memory_pool().used_bytes


class PyTorch:
    def __init__(self):
        torch = self.module = pytest.importorskip("torch")
        self.array = lambda values: torch.as_tensor(values, device="cuda")
        self.full = lambda rows, value: torch.full((rows,), value, dtype=float, device="cuda")
        self.side_stream = lambda: torch.cuda.stream(torch.cuda.Stream())
        self.used_bytes = torch.cuda.memory_allocated


@pytest.fixture(params=[CuPy, PyTorch])
def gpu(request, device):
    if device == "cpu":
        pytest.skip("needs a GPU, and BINFLEET_TEST_DEVICE=cuda")
    return request.param()


def counter(storage="Double"):
    return hist.Hist(hist.axis.Regular(4, 0, 4, name="x"), storage=storage)


@pytest.mark.parametrize("storage", ["Double", "Int64", "Weight", "Mean", "WeightedMean"])
@pytest.mark.parametrize("bins", [5, 100_000])  # A task sends cells, or rows.
def test_columns_of_every_kind(gpu, create, storage, bins):
    rng = np.random.default_rng(0)
    expected = hist.Hist(
        hist.axis.Regular(bins, -2, 2, name="x"),
        hist.axis.IntCategory([], growth=True, name="run"),
        hist.axis.Boolean(name="passed"),
        hist.axis.StrCategory(["a", "b"], name="host"),
        storage=storage,
    )
    actual = create(expected)
    columns = {
        "x": rng.normal(size=5000).astype("f4"),
        "run": rng.integers(0, 2, 5000, dtype="i4"),
        "passed": rng.random(5000) < 0.5,
        "weight": rng.integers(1, 5, 5000).astype("f8"),
    }
    if "Mean" in storage:
        columns["sample"] = rng.normal(size=5000)
    host = rng.choice(["a", "b"], 5000)
    actual.fill(host=host, **{name: gpu.array(values) for name, values in columns.items()})
    assert_same(actual.to_hist(), expected.fill(host=host, **columns))


def test_growing_axes_whose_columns_are_all_on_the_gpu(gpu, create):
    rng = np.random.default_rng(0)
    expected = hist.Hist(
        hist.axis.IntCategory([], growth=True),
        hist.axis.Variable([-1, 0, 0.5, 3]),
        hist.axis.Integer(0, 2, growth=True),
        hist.axis.Regular(4, 0, 1, growth=True),
        hist.axis.IntCategory([3, 1]),
        storage="Weight",
    )
    actual = create(expected)
    for rows in 1, 50_000, 300:
        k = rng.integers(-3, 5, (3, rows))
        columns = k[0] * 11, rng.normal(size=rows), k[1].astype("i1"), rng.normal(size=rows), k[2]
        actual.fill(*map(gpu.array, columns), weight=gpu.array(k[0] + 4.0))
        expected.fill(*columns, weight=k[0] + 4.0)
    assert_same(actual.to_hist(), expected)


def test_strides_halves_scalars_gaps_and_nothing(gpu, create):
    x = np.arange(12).reshape(6, 2) / 4
    actual, expected = create(counter()), counter()
    for on_gpu, on_host in [
        (gpu.array(x)[:, 1], x[:, 1]),
        (gpu.array(x[:, 0].astype("f2"))[1:], x[1:, 0]),
        (gpu.array(x)[2, 1], x[2, 1]),
        (gpu.array(x)[:0, 0], []),
    ]:
        actual.fill(on_gpu)
        expected.fill(on_host)
    actual.fill(gpu.array([1.0, 2.0]), weight=[None, 3]).fill_flattened(gpu.array(x))
    assert_same(actual.to_hist(), expected.fill(2, weight=3).fill(x.ravel()))


def test_a_transposed_weight_matrix(gpu, create):
    weights = np.arange(6, dtype="f4").reshape(2, 3)
    actual = create(hist.Hist.new.Reg(3, 0, 3).StrCat([], growth=True).Double())
    actual.fill(gpu.array([0, 1, 2]), binfleet.each(["a", "b"]), weight=gpu.array(weights).T)
    np.testing.assert_array_equal(actual.to_hist().values(), weights.T)


@pytest.mark.parametrize("bins", [3, 100_000])  # A task sends cells, or rows.
def test_a_permuted_weight_tensor(gpu, create, bins):
    weights = np.arange(24, dtype="f4").reshape(3, 4, 2)
    actual = create(hist.Hist.new.Int(0, 4).Reg(bins, 0, bins).StrCat([], growth=True).Double())
    columns = binfleet.each(), gpu.array([0, 1, 2]), binfleet.each(["a", "b"])
    actual.fill(*columns, weight=gpu.array(weights.T).swapaxes(0, 2))
    actual.fill_flattened(*columns, weight=gpu.array(weights))
    np.testing.assert_array_equal(actual.to_hist().values()[:, :3], 2 * weights.swapaxes(0, 1))


def test_the_array_itself_is_held_and_then_let_go(gpu):
    actual = binfleet.Hist(counter(), device="cuda")
    gc.collect()
    before = gpu.used_bytes()
    x = gpu.full(ROWS, 0.5)
    one_array = gpu.used_bytes()
    actual.fill(x)
    assert gpu.used_bytes() == one_array  # A copy would be held too.
    del x
    assert gpu.used_bytes() == one_array
    assert actual.to_hist().values().tolist() == [ROWS, 0, 0, 0]
    assert gpu.used_bytes() == before


def test_a_fill_waits_for_the_producers_own_stream(gpu, create):
    actual = create(counter())
    with gpu.side_stream():
        for _ in range(3):
            x = gpu.full(ROWS, -199.5)
            for _ in range(200):
                x += 1
            actual.fill(x)
    assert actual.to_hist().values(flow=True).tolist() == [0, 3 * ROWS, 0, 0, 0, 0]


@pytest.mark.parametrize("then", ["freed", "overwritten"])
def test_an_array_may_go_right_after_the_fill(gpu, then):
    # Means are slow to fill, so that the producer would overtake.
    actual = binfleet.Hist(counter("Mean"), device="cuda")
    with gpu.side_stream():
        x = gpu.full(ROWS, 0.5)
        for i in range(4):
            actual.fill(x, sample=x)
            if then == "freed":
                del x
                x = gpu.full(ROWS, i + 1.5)
            else:
                x += 1
    result = actual.to_hist()
    assert result.counts().tolist() == [ROWS] * 4
    assert result.values().tolist() == [0.5, 1.5, 2.5, 3.5]


def test_a_task_bins_on_the_callers_gpu(gpu, new_book):
    book = new_book({"h": counter()})
    with book.task("a") as task:
        task["h"].fill(gpu.full(ROWS, 1.5)).fill([2.5])
    assert task.bytes_sent < 500
    assert book["h"].to_hist().values().tolist() == [0, ROWS, 1, 0]


def test_a_histogram_on_the_cpu_refuses_gpu_arrays(gpu):
    with pytest.raises(ValueError, match="cuda:0"):
        binfleet.Hist(counter()).fill(gpu.array([1.0]))


def test_tensors_on_the_host_and_with_gradients():
    torch = pytest.importorskip("torch")
    x = torch.tensor([0.5, 1.5], dtype=torch.bfloat16, requires_grad=True)
    assert binfleet.Hist(counter()).fill(x).to_hist().values().tolist() == [1, 1, 0, 0]


def test_a_child_forked_after_cuda_raises(device, run_python):
    if device == "cpu":
        pytest.skip("needs a GPU, and BINFLEET_TEST_DEVICE=cuda")
    output = run_python("""
        import os, signal
        import binfleet, hist
        inherited = binfleet.Hist(hist.axis.Boolean(), device="cuda").fill([True])
        if os.fork() == 0:
            signal.alarm(60)
            for call in (
                lambda: inherited.fill([True]),
                inherited.to_hist,
                lambda: binfleet.Hist(hist.axis.Boolean(), device="cuda"),
            ):
                try:
                    call()
                except binfleet.StateError as error:
                    print("spawn" in str(error), flush=True)
            os._exit(0)
        print(os.wait()[1], inherited.to_hist().sum())
    """)
    assert output.split() == ["True", "True", "True", "0", "1.0"]


def test_tiny_weights_in_reproducible_sums(gpu, create):
    h = create(counter("Weight"), reproducible=True)
    weights = np.full(5000, 1e-30)
    with pytest.raises(ValueError, match="too small"):
        h.fill(x=gpu.full(5000, 0.5), weight=gpu.array(weights))
    weights[-1] = 1e-5
    assert h.fill(x=gpu.full(5000, 0.5), weight=gpu.array(weights)).sum().value == 1e-5


def test_large_integer_weights_are_summed_exactly(gpu):
    weights = gpu.array(np.array([2**60, 1, -(2**60)]))
    assert binfleet.histogram(gpu.full(3, 0.5), bins=1, weights=weights)[0].tolist() == [1]
