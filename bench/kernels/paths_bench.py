"""Times what analyses do with a binfleet.Hist on a GPU, from Python and CuPy columns.

It fails if a result differs from hist's, and marks each target that is missed.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import hist
import numpy as np
from hist.axis import IntCategory, Integer, Regular, StrCategory, Variable

import binfleet

WEIGHTS = 101
DISTINCT_ROWS = 1 << 18  # Columns repeat so many rows, so that hist can check them all quickly.


def timed(work: Callable[[], Any], runs: int) -> float:
    """The median seconds until the GPU is idle, after one run that is not counted."""
    times = []
    for _ in range(runs + 1):
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        work()
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def repeated(values: Any, rows: int) -> Any:
    return cupy.tile(cupy.asarray(values), (rows // len(values), 1)[: values.ndim])


def check(found: binfleet.Hist, expected: Any, times: int) -> None:
    result = found.to_hist()
    assert result.axes == expected.axes
    view, wanted = result.view(flow=True), expected.view(flow=True)
    for field in view.dtype.names or [...]:
        np.testing.assert_allclose(view[field], wanted[field] * times, rtol=1e-10)


def report(name: str, figure: str, share: float, of: str, target: float | None) -> None:
    goal = "" if target is None else f"{target:g}" + (", missed" if share < target else "")
    print(f"| {name} | {figure} | {share:.3g} {of} | {goal} |", flush=True)


def uneven(bins: int) -> Variable:
    """Over [0, 1), with bins that widen tenfold."""
    edges = np.cumsum([0, *np.linspace(1, 10, bins)])
    return Variable(edges / edges[-1])


def rows_a_second(
    axes: list[Any], columns: list[Any], args: argparse.Namespace, **fill: Any
) -> float:
    weight = fill.get("weight", np.random.default_rng(1).uniform(0.5, 1.5, DISTINCT_ROWS))
    expected = hist.Hist(*axes, storage=fill.get("storage", "Weight"))
    h = binfleet.Hist(expected, device="cuda")
    *on_gpu, gpu_weight = (repeated(one, args.rows) for one in (*columns, weight))
    seconds = timed(lambda: h.fill(*on_gpu, weight=gpu_weight), args.runs)
    check(h, expected.fill(*columns, weight=weight), (args.runs + 1) * args.rows // DISTINCT_ROWS)
    return float(args.rows / seconds)


def kinds_of_axis(args: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    x, y = rng.random((2, DISTINCT_ROWS))
    regular = Regular(100, 0, 1)
    yardstick = rows_a_second([regular], [x], args)

    def row(name: str, rate: float, target: float | None) -> None:
        report(name, f"{rate / 1e9:.3g} G rows/s", rate / yardstick, "of the first", target)

    row("100 regular bins", yardstick, None)
    row("100 variable bins", rows_a_second([uneven(100)], [x], args), 0.75)
    logarithmic = Regular(100, 1, 1000, transform=hist.axis.transform.log)
    row("100 logarithmic bins", rows_a_second([logarithmic], [1000**x], args), 0.75)
    row("100 x 100 variable", rows_a_second([uneven(100), uneven(100)], [x, y], args), 0.4)
    for dtype in np.int32, np.int64:
        k, kind = rng.integers(0, 20, DISTINCT_ROWS, dtype=dtype), np.dtype(dtype).name
        row(
            f"100 x 20 integers, {kind}",
            rows_a_second([regular, Integer(0, 20)], [x, k], args),
            0.6,
        )
        fixed = rows_a_second([regular, IntCategory(range(0, 220, 11))], [x, 11 * k], args)
        row(f"100 x 20 fixed categories, {kind}", fixed, 0.6)
        rate = rows_a_second([regular, IntCategory([], growth=True)], [x, 11 * k], args)
        name = f"100 x 20 growing categories, {kind}"
        report(name, f"{rate / 1e9:.3g} G rows/s", rate / fixed, "of the fixed", 0.5)
    whole = rng.integers(1, 5, DISTINCT_ROWS)
    row(
        "100 regular bins, Int64",
        rows_a_second([regular], [x], args, weight=whole, storage="Int64"),
        None,
    )


def read_rate(args: argparse.Namespace) -> float:
    """In bytes a second, of a plain kernel that reads 4 GiB."""
    kernel = cupy.RawKernel(
        """extern "C" __global__ void read(const uint4* data, int* found) {
             const uint4* own = data + blockIdx.x * 1024ull + threadIdx.x;
             unsigned bits = 0;
             for (int i = 0; i < 1024; i += 256) bits |= own[i].x | own[i].y | own[i].z | own[i].w;
             if (bits != 0) *found = 1;
           }""",
        "read",
    )
    data, found = cupy.zeros(1 << 32, cupy.uint8), cupy.zeros(1, cupy.int32)
    data[-1] = 1
    seconds = timed(lambda: kernel((data.size // 16 // 1024,), (256,), (data, found)), args.runs)
    assert found[0] == 1
    return float(data.size / seconds)


def weight_vectors(args: argparse.Namespace) -> None:
    rng, rows = np.random.default_rng(0), 1 << 20
    bytes_a_second = read_rate(args)
    print(f"| reading memory | {bytes_a_second / 1e12:.3g} TB/s | | |")
    weight = rng.uniform(0.5, 1.5, (DISTINCT_ROWS, WEIGHTS)).astype("f4")
    gpu_weight = repeated(weight, rows)
    for shape, target in ((25,), 0.5), ((48, 36, 10), 0.3):
        columns = list(rng.random((len(shape), DISTINCT_ROWS)))
        on_gpu = [repeated(one, rows) for one in columns]
        axes = [Regular(bins, 0, 1) for bins in shape]
        expected = hist.Hist(*axes, Integer(0, WEIGHTS, flow=False), storage=hist.storage.Weight())
        h = binfleet.Hist(expected, device="cuda")

        def fill(h: binfleet.Hist = h, on_gpu: list[Any] = on_gpu) -> None:
            h.fill(*on_gpu, binfleet.each(), weight=gpu_weight)

        seconds = timed(fill, args.runs)
        for k in range(WEIGHTS):
            expected.fill(*columns, k, weight=weight[:, k])
        check(h, expected, (args.runs + 1) * rows // DISTINCT_ROWS)
        name = f"{WEIGHTS} float32 weights a row, {' x '.join(map(str, shape))} bins"
        figure = f"{gpu_weight.size / seconds / 1e9:.3g} G weights/s"
        report(name, figure, gpu_weight.nbytes / seconds / bytes_a_second, "of that", target)


def small_calls(args: argparse.Namespace) -> None:
    x, weight = np.random.default_rng(0).random((2, 200_000))
    labels = [(f"process {p}", f"variation {v}") for p in range(5) for v in range(20)]
    axes = [StrCategory([], growth=True, name=name) for name in ("process", "variation")]
    expected = hist.Hist(*axes, Regular(25, 0, 1, name="x"), storage=hist.storage.Weight())
    h = binfleet.Hist(expected, device="cuda")

    def fill(into: Any, x: Any, weight: Any, repeats: int) -> None:
        for process, variation in labels * repeats:
            into.fill(process=process, variation=variation, x=x, weight=weight)

    on_gpu = cupy.asarray(x), cupy.asarray(weight)
    seconds = timed(lambda: fill(h, *on_gpu, 5), args.runs) / (5 * len(labels))
    peer = timed(lambda: fill(expected, x, weight, 1), 1) / len(labels)
    check(h, expected, 5 * (args.runs + 1) // 2)
    verdict = "25 us" + (", missed" if seconds > 25e-6 else "")
    name = "a call with 200,000 rows and two scalar labels"
    print(f"| {name} | {seconds * 1e6:.3g} us | {peer / seconds:.3g} times hist | {verdict} |")


def results(args: argparse.Namespace) -> None:
    columns = np.random.default_rng(0).random((2, 1 << 22))
    expected = hist.Hist(
        Regular(3000, 0, 1), Regular(3000, 0, 1), storage=hist.storage.Weight()
    ).fill(*columns)
    h = binfleet.Hist(expected, device="cuda")
    operations: dict[str, Callable[[Any], Any]] = {
        "a + 2 * a": lambda a: a + 2 * a,
        "a[:, ::rebin(2)]": lambda a: a[:, :: hist.rebin(2)],
    }
    for name, operation in operations.items():
        seconds = timed(lambda: operation(h), args.runs)  # noqa: B023
        peer = timed(lambda: operation(expected), 1)  # noqa: B023
        check(operation(h), operation(expected), 1)
        report(
            f"{name}, 9 million cells",
            f"{seconds * 1e3:.3g} ms",
            peer / seconds,
            "times hist",
            None,
        )


def main() -> None:
    parts = {one.__name__: one for one in (kinds_of_axis, weight_vectors, small_calls, results)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, default=1 << 26, help="a multiple of 2^18")
    parser.add_argument("--runs", type=int, default=9, help="an odd number")
    args = parser.parse_args()
    print("| Case | binfleet | Beside its peer | Target |\n|---|--:|--:|---|")
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
