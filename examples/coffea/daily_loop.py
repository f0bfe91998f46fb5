"""Takes the analysis in ttbar.py through a day's work, with its histograms in a book.

    python examples/coffea/daily_loop.py NANOAOD.root [--dask-workers N]

After each step it runs the analysis from scratch with plain hist, and fails unless the two agree.
"""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from coffea import processor
from distributed import Client
from ttbar import CROSS_SECTIONS, Ttbar, fileset

import binfleet
import binfleet.dask
from binfleet.coffea import Processor, missing


class Step(NamedTuple):
    title: str
    analysis: Ttbar
    result: dict[str, Any]  # As the analysis returns it, with handles in place of the hists.
    chunks_run: int


class Interrupted(Ttbar):
    """Stands in for a storage system that goes down in the middle of a run."""

    def process(self, events: Any) -> dict[str, Any]:
        if events.metadata["dataset"] == "ttbar__ME_var":
            raise OSError("the file server does not answer")
        return super().process(events)


def daily_loop(runner: Any, files: dict[str, Any], book: binfleet.Book) -> Iterator[Step]:
    def run(title: str, analysis: Ttbar, work: Any = files, allow_changes: bool = False) -> Step:
        wrapped = Processor(analysis, book, "ttbar", allow_changes=allow_changes)
        return Step(title, analysis, runner(work, wrapped), wrapped.chunks_run)

    yield run("first run", Ttbar())

    # Each chunk is compared with what counted, and adds only the new histogram.
    observables = ("ht", "mass", "met")
    yield run("add a histogram", Ttbar(observables))

    # allow_changes keeps the other datasets as they are, although the processor has changed.
    corrected = CROSS_SECTIONS | {"wjets": 15_487.0}
    book.drop(process="wjets")
    yield run("correct W+jets", Ttbar(observables, corrected), allow_changes=True)

    corrected |= {"ttbar": 831.8}
    book.drop(process="ttbar")
    try:
        run("fail", Interrupted(observables, corrected), allow_changes=True)
    except Exception as error:  # coffea wraps the processor's error.
        if not isinstance(error.__cause__, OSError):
            raise
    left = missing(book, runner.preprocess(files), "ttbar")
    yield run("resume after a failure", Ttbar(observables, corrected), left, allow_changes=True)


def write_for_fit(book: binfleet.Book, path: Path) -> None:
    def name(histogram: str, process: str, variation: str) -> str:
        return f"{histogram.removeprefix('hists/')}/{process}_{variation}"

    binfleet.to_root(book, path, name=name, skip_empty=True)


def check(result: dict[str, Any], expected: dict[str, Any]) -> None:
    """Sums differ only in their order, and so do labels."""
    assert result["cutflow"] == expected["cutflow"]
    for dataset, total in expected["sum of weights"].items():
        np.testing.assert_allclose(result["sum of weights"][dataset], total, rtol=1e-12)
    assert result["hists"].keys() == expected["hists"].keys()
    for name, wanted in expected["hists"].items():
        got = result["hists"][name].to_hist()
        labels = {axis: list(wanted.axes[axis]) for axis in ("process", "variation")}
        assert all(set(got.axes[axis]) == set(labels[axis]) for axis in labels)
        for field in ("value", "variance"):
            ours, theirs = (np.asarray(h[labels].view(flow=True))[field] for h in (got, wanted))
            np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-9)


@contextlib.contextmanager
def on_dask(workers: int, data_dir: Path) -> Iterator[tuple[Any, binfleet.Fleet]]:
    """An executor and a fleet. The client of any other cluster would do as well."""
    with (
        Client(n_workers=workers, threads_per_worker=1, dashboard_address=None) as client,
        binfleet.dask.fleet(client, data_dir=data_dir) as fleet,
    ):
        yield processor.DaskExecutor(client=client, status=False, retries=0), fleet


def main(command_line: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Runs a day's work on one coffea analysis.")
    parser.add_argument("file", help="simulated NanoAOD")
    parser.add_argument("--chunksize", type=int, default=100, help="events in a chunk")
    parser.add_argument("--output", type=Path, default="fit.root", help="the ROOT file to write")
    parser.add_argument("--dask-workers", type=int, help="run on a LocalCluster of this size")
    arguments = parser.parse_args(command_line)
    files = fileset(arguments.file)
    executor = processor.IterativeExecutor(status=False, retries=0)
    runner = processor.Runner(executor, chunksize=arguments.chunksize)

    with contextlib.ExitStack() as stack:
        if arguments.dask_workers:
            data_dir = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            executor, fleet = stack.enter_context(on_dask(arguments.dask_workers, data_dir))
        else:
            fleet = stack.enter_context(binfleet.local())
        book = fleet.book("ttbar", {})
        with_book = processor.Runner(executor, chunksize=arguments.chunksize)
        for step in daily_loop(with_book, files, book):
            check(step.result, runner(files, step.analysis))
            print(f"{step.title}: ran {step.chunks_run} of {len(book.tasks())} chunks, equals hist")
        write_for_fit(book, arguments.output)
        print(f"wrote {arguments.output}")


if __name__ == "__main__":
    main()
