"""A coffea job with no fleet."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from coffea import processor
from dask_samples import assert_same
from test_coffea_processor import Analysis, Bench, ByDataset, filled

import binfleet
from binfleet.coffea import Processor, chunk_key, missing


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def run(bench, analysis, **options):
    return bench.runner(**options)(bench.files, processor_instance=analysis)


@pytest.mark.parametrize("compression", [1, None])
def test_a_job_resumes_and_a_fleet_takes_its_chunks(bench, fleet, book, compression):
    path, flag = bench.folder / "job.h5", bench.folder / "fail tt 50"
    expected = run(bench, ByDataset())
    flag.touch()
    with pytest.raises(Exception, match=r"a\.root"), binfleet.offline(path, {}) as job:
        run(bench, Processor(ByDataset(), job, "jets"), processor_compression=compression)
    flag.unlink()
    with binfleet.offline(path, {}) as job:
        left = missing(job, bench.runner().preprocess(bench.files), "jets")
        wrapper = Processor(ByDataset(), job, "jets")
        result = run(bench, wrapper, processor_compression=compression)
    assert (len(left), wrapper.chunks_run) == (6, 8)  # With two samples.

    book.delete()
    again = Processor(ByDataset(), fleet.restore(book.name, path), "jets")
    for output in result, run(bench, again):
        for dataset, wanted in expected.items():
            assert_same(output[dataset]["h"]["a"], wanted["h"]["a"])
            assert output[dataset]["n"] == wanted["n"]
            assert output[dataset]["sumw"] == pytest.approx(wanted["sumw"])
    assert again.chunks_run == 4  # Two samples of each dataset.


class Filler(processor.ProcessorABC):
    def __init__(self, book):
        self.book = book

    def process(self, events):
        with self.book.task(*chunk_key(events, "jets")) as task:
            task["a"] += filled(events)
        return {}

    def postprocess(self, accumulator):
        return accumulator


def test_a_processor_that_holds_the_book(bench, template):
    with binfleet.offline(bench.folder / "job.h5", {"a": template}) as job:
        run(bench, Filler(job))
    assert_same(job["a"], run(bench, Analysis())["h"]["a"])


def test_a_pool_of_processes_is_refused(bench, template):
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
        binfleet.offline(bench.folder / "job.h5", {"a": template}) as job,
    ):
        executor = processor.FuturesExecutor(pool=pool, status=False, retries=0)
        with pytest.raises(binfleet.StateError, match="one process"):
            run(bench, Processor(Analysis(), job, "jets"), executor=executor)
