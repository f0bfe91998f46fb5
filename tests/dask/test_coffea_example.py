"""examples/coffea, step by step against plain hist."""

import importlib
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import NanoEventsFactory
from daemons import eventually
from dask_samples import daemons_of, has_ended
from distributed import SchedulerPlugin
from small_nanoaod import write_nanoaod

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning:coffea.nanoevents", "error:the result"
)


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "coffea")
    return importlib.import_module("daily_loop")


@pytest.fixture(params=["small", "CMS"])
def sample(request, tmp_path):
    """A file of 200 events, and into how many chunks to split it. coffea opens CMS's slowly."""
    if request.param == "CMS":
        data = request.getfixturevalue("shared_dir") / "data"
        return str(data / "nanoAOD_2015_CMS_Open_Data_ttbar.root"), 1
    write_nanoaod(tmp_path / "nano.root")
    return str(tmp_path / "nano.root"), 2


def test_each_step_equals_hist_and_runs_only_its_chunks(
    example, sample, fleet, tmp_path, monkeypatch, request
):
    path, chunks = sample
    files = example.fileset(path)
    process, ran = example.Ttbar.process, Counter()

    def counting(self, events):
        ran[events.metadata["dataset"]] += 1
        return process(self, events)

    monkeypatch.setattr(example.Ttbar, "process", counting)
    events = NanoEventsFactory.from_root({path: "Events"}, metadata={}, mode="virtual").events()

    def from_scratch(analysis):
        for dataset, entry in files.items():
            events.metadata.update(entry["metadata"], dataset=dataset)
            yield process(analysis, events)

    book = fleet.book(tmp_path.name, {})
    request.addfinalizer(book.delete)
    executor = processor.IterativeExecutor(status=False, retries=0)
    steps = example.daily_loop(processor.Runner(executor, chunksize=200 // chunks), files, book)
    ttbar = [dataset for dataset in files if dataset.startswith("ttbar")]
    assert (len(files), len(ttbar)) == (9, 5)
    totals = set()
    for step, datasets in zip(steps, [files, files, ["wjets__nominal"], ttbar], strict=True):
        assert ran == dict.fromkeys(datasets, chunks), step.title
        ran.clear()
        expected = processor.accumulate(from_scratch(step.analysis))
        assert set(book) == {f"hists/{name}" for name in step.analysis.observables}
        example.check(step.result, expected)
        totals.add(expected["hists"]["ht"].sum().value)
    assert step.chunks_run == 2 * chunks  # The run that failed did the other three datasets.
    assert len(totals) == 3

    example.write_for_fit(book, tmp_path / "fit.root")
    shapes = {
        f"{name}/{process}_{variation}": h[:, process, variation]
        for name, h in expected["hists"].items()
        for process in h.axes["process"]
        for variation in h.axes["variation"]
        if h[:, process, variation].variances(flow=True).any()
    }
    assert len(shapes) == 3 * (5 * 5 + 4)
    with uproot.open(tmp_path / "fit.root") as file:
        assert set(file.keys(cycle=False, filter_classname="TH1D")) == set(shapes)
        for name, shape in shapes.items():
            np.testing.assert_allclose(file[name].values(), shape.values(), atol=1e-8)
            np.testing.assert_allclose(file[name].variances(), shape.variances())


class KillMidway(SchedulerPlugin):
    """Kills processes once a few chunks count, before the scheduler can hand out another."""

    def __init__(self, book, victims):
        self.book, self.victims, self.counted = book, victims, None

    def transition(self, key, start, finish, *_, **__):
        if finish == "memory" and self.counted is None and len(self.book.tasks()) >= 2:
            for victim in self.victims:
                victim.kill()
            self.counted = len(self.book.tasks())


def test_it_equals_hist_on_a_dask_cluster_that_loses_half_of_its_workers(example, sample, tmp_path):
    path, chunks = sample
    files = example.fileset(path)
    events = NanoEventsFactory.from_root({path: "Events"}, metadata={}, mode="virtual").events()

    def from_scratch(analysis):
        for dataset, entry in files.items():
            events.metadata.update(entry["metadata"], dataset=dataset)
            yield analysis.process(events)

    with example.on_dask(4, tmp_path / "books") as (executor, fleet):
        cluster = executor.client.cluster
        dask_workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
        workers = [daemon for process in dask_workers for daemon in daemons_of(process)]
        assert len(workers) == len(fleet.status().workers) == 4
        book = fleet.book("ttbar", {})
        killer = KillMidway(book, dask_workers[:2] + workers[:2])
        cluster.scheduler.add_plugin(killer)
        runner = processor.Runner(executor, chunksize=200 // chunks)
        for step in example.daily_loop(runner, files, book):
            example.check(step.result, processor.accumulate(from_scratch(step.analysis)))
            assert len(book.tasks()) == len(files) * chunks
        assert 0 < killer.counted < len(files) * chunks
        assert all(map(has_ended, killer.victims))
        eventually(lambda: sum(worker.id > 4 for worker in fleet.status().workers) == 2)


def test_the_script_reports_its_steps(example, tmp_path, capsys):
    write_nanoaod(tmp_path / "nano.root", events=50)
    example.main([str(tmp_path / "nano.root"), "--output", str(tmp_path / "fit.root")])
    assert "correct W+jets: ran 1 of 9 chunks, equals hist" in capsys.readouterr().out
    assert (tmp_path / "fit.root").exists()
