"""A rerun after an edit of the book fills what is missing, and no more."""

import awkward as ak
import dask
import dask.array as da
import numpy as np
import pytest

import binfleet
import binfleet.dask
from binfleet.dask import Summary

X = np.random.default_rng(3).normal(size=400)


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def test_fill_files(book, template, tmp_path):
    for dataset, x in ("tt", X), ("wj", -X):
        ak.to_parquet(ak.Array({"x": x}), tmp_path / f"{dataset}.parquet", row_group_size=200)

    def run(weights, **options):
        summaries = []
        for dataset, weight in weights.items():

            def process(task, events, dataset=dataset, weight=weight):
                for name in task:
                    task[name].fill(process=dataset, x=events.x, weight=weight)

            files = [tmp_path / f"{dataset}.parquet"]
            summaries.append(
                binfleet.dask.fill_files(
                    book, dataset, files, process, chunk_rows=200, progress=False, **options
                )
            )
        expected = template.copy().fill("tt", X, weight=weights["tt"])
        expected.fill("wj", -X, weight=weights["wj"])
        assert book.to_hists() == dict.fromkeys(book, expected)
        return summaries

    done, skipped = Summary(2, 0), Summary(0, 2)
    assert run({"tt": 1, "wj": 1}) == [done, done]
    book.add({"c": template})
    assert run({"tt": 1, "wj": 1}, allow_changes=True) == [done, done]
    book.drop(process="wj")
    assert run({"tt": 1, "wj": 2}, allow_changes=True) == [skipped, done]
    book.reset("a")
    with pytest.raises(binfleet.ConflictError, match="histogram 'b'"):
        run({"tt": 3, "wj": 2})
    assert run({"tt": 1, "wj": 2}) == [done, done]
    book.remove("b")
    assert run({"tt": 1, "wj": 2}) == [skipped, skipped]


def test_fill_minds_only_its_own_histogram(book, template):
    def run(name):
        x = da.from_array(X, chunks=100)
        return binfleet.dask.fill(book[name], "tt", process="tt", x=x, progress=False)

    assert [run("a"), run("b")] == [Summary(4, 0)] * 2
    book.add({"c": template})
    book.reset("b")
    assert [run("a"), run("b"), run("c")] == [Summary(0, 4), Summary(4, 0), Summary(4, 0)]
    assert book.to_hists() == dict.fromkeys("abc", template.fill("tt", X))
