"""coffea processors that begin their own tasks, with chunk_key."""

import pickle
from functools import partial

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema
from dask_samples import assert_same, rows

from binfleet.coffea import chunk_key

X = rows(100).x.to_numpy()


@pytest.fixture
def path(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("Events", {"x": "float64"}).extend({"x": X})
    return str(tmp_path / "a.root")


def run(book, name, fileset, chunksize=25, **options):
    def process(events):
        with book.task(*chunk_key(events, name)) as task:
            task[name].fill(events.metadata["dataset"], events.x)
        return {}

    executor = processor.IterativeExecutor(status=False)
    runner = processor.Runner(executor, schema=BaseSchema, chunksize=chunksize, **options)
    runner(fileset, process, treename="Events")


def test_datasets_and_processors_that_share_a_file_all_count(book, template, path):
    for name in ("a", "b", "a"):
        run(book, name, {"tt": [path], "tt alt": [path]})
    template.fill("tt", X).fill("tt alt", X)
    assert_same(book["a"], template)
    assert_same(book["b"], template)
    assert len(book.tasks()) == 16


def test_random_numbers_may_differ_in_a_retry_but_not_in_another_run(book, fleet, path):
    def process(handle, label, events):
        with handle.task(*chunk_key(events, "a")) as task:
            task["a"].fill(label, np.random.default_rng().normal(size=len(events)))
        return {}

    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=BaseSchema)
    for handle in book, pickle.loads(pickle.dumps(book)):
        runner({"tt": [path]}, partial(process, handle, "tt"), treename="Events")
    for other in partial(process, fleet[book.name], "tt"), partial(process, book, "dy"):
        with pytest.raises(Exception, match="other contents"):
            runner({"tt": [path]}, other, treename="Events")
    assert book["a"].sum(flow=True).value == 100


def test_a_parquet_file_counts_once_however_it_is_spelt(book, template, tmp_path, monkeypatch):
    ak.to_parquet(ak.Array({"x": X}), tmp_path / "a.parquet", extensionarray=False)
    monkeypatch.chdir(tmp_path)
    for file in (str(tmp_path / "a.parquet"), "a.parquet"):
        run(book, "a", {"tt": [file]}, format="parquet")
    assert_same(book["a"], template.fill("tt", X))


def test_another_chunksize_is_refused(book, template, path):
    run(book, "a", {"tt": [path]})
    with pytest.raises(Exception, match="overlap"):
        run(book, "a", {"tt": [path]}, chunksize=50)
    assert_same(book["a"], template.fill("tt", X))


def test_events_from_elsewhere_are_refused():
    with pytest.raises(ValueError, match="lacks dataset, filename"):
        chunk_key(ak.Array({"x": X}), "a")
