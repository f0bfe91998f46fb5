"""A file counts once wherever it is, and different files count apart whatever they are called."""

import http.server
import shutil
import threading
import traceback
import uuid
from functools import partial
from pathlib import Path

import format_1_work
import numpy as np
import pandas as pd
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema
from dask_samples import rows

import binfleet
from binfleet.coffea import chunk_key
from binfleet.dask import fill_files


def write(path, seed=0, count=50, nil_uuid=False):
    path.parent.mkdir(exist_ok=True)
    table = rows(count, seed)
    if path.suffix == ".parquet":
        table.to_parquet(path, row_group_size=50)
        return path
    options = {"uuid_function": lambda: uuid.UUID(int=0)} if nil_uuid else {}
    with uproot.recreate(path, **options) as file:
        file.mktree("Events", {"x": "float64"}).extend({"x": table.x.to_numpy()})
    return path


def fill_a(task, events):
    task["a"].fill("tt", events.x)


def through_coffea(book, paths, parquet):
    def process(events):
        with book.task(*chunk_key(events, "mc")) as task:
            if not task.counted:
                fill_a(task, events)
        return {}

    executor = processor.IterativeExecutor(status=False)
    options = {"format": "parquet" if parquet else "root", "metadata_cache": {}}
    runner = processor.Runner(executor, schema=BaseSchema, chunksize=50, **options)
    try:
        runner({"tt": list(map(str, paths))}, process, treename="Events")
    except Exception as error:  # coffea wraps it.
        raise error.__cause__ or error from None


def through_fill_files(book, paths, parquet):
    fill_files(book, "mc", paths, fill_a, tree=None if parquet else "Events", chunk_rows=50)


@pytest.fixture(params=["root", "nil", "parquet"])
def kind(request):
    return request.param


@pytest.fixture
def make(kind, tmp_path):
    suffix = ".parquet" if kind == "parquet" else ".root"
    return lambda stem, **options: write(
        tmp_path / (stem + suffix), nil_uuid=kind == "nil", **options
    )


@pytest.fixture(params=[through_coffea, through_fill_files])
def fill(request, book, kind):
    def run(*paths):
        request.param(book, paths, kind == "parquet")
        return book["a"].sum(flow=True).value

    return run


def test_replicas_and_moved_files_count_once(make, fill):
    path = make("site_a/data")
    replica = shutil.copy(path, path.with_name(f"copy{path.suffix}.1"))
    assert fill(path, replica) == 50
    assert fill(path.rename(path.parent.parent / path.name)) == 50


def test_files_of_one_name_count_apart(make, fill):
    paths = [make(f"job{seed}/out", seed=seed) for seed in range(3)]
    assert fill(*paths[:2]) == 100
    assert fill(paths[2]) == 150


@pytest.mark.parametrize("change", [{"seed": 1}, {"count": 100}], ids=["rewritten", "grown"])
def test_a_file_that_changed_at_its_path_is_refused(book, make, fill, change):
    fill(make("skim"))
    with pytest.raises(binfleet.ConflictError, match="rewritten or has grown"):
        fill(make("skim", **change))
    assert book["a"].sum(flow=True).value == 50


@pytest.mark.parametrize("together", [False, True])
def test_a_copy_that_grows_at_its_own_path_is_refused(book, make, fill, together):
    first, copy = make("first"), make("copy")
    shutil.copy(first, copy)
    assert (fill(first, copy) if together else (fill(first) and fill(copy))) == 50
    with pytest.raises(binfleet.ConflictError, match="rewritten or has grown"):
        fill(make("copy", count=100))
    assert (book["a"].sum(flow=True).value, len(book.tasks())) == (50, 1)


def test_a_changed_correction_of_any_dataset_is_noticed(book, tmp_path):
    paths = [write(tmp_path / f"{count}.parquet", count=count) for count in (50, 40)]
    table = tmp_path / "cross_sections.txt"

    def weighted(task, events):
        process = "tt" if len(events) == 50 else "dy"
        weight = float(table.read_text()) if process == "dy" else 1.0
        task["a"].fill(process, events.x, weight=weight)

    table.write_text("1")
    fill_files(book, "mc", paths, weighted)
    table.write_text("5")
    with pytest.raises(binfleet.ConflictError):
        fill_files(book, "mc", paths, weighted)


def test_a_large_file_is_known_by_samples_of_it(book, tmp_path):
    for seed in range(2):
        x = np.random.default_rng(seed).uniform(size=4_500_000)
        options = {"compression": None, "use_dictionary": False, "write_statistics": False}
        pd.DataFrame({"x": x}).to_parquet(tmp_path / f"{seed}.parquet", **options)
    shutil.copy(tmp_path / "0.parquet", tmp_path / "2.parquet")
    fill_files(book, "mc", sorted(tmp_path.iterdir()), fill_a)
    assert book["a"].sum().value == 9_000_000


class RangeHandler(http.server.SimpleHTTPRequestHandler):
    """Serves one range of a file, as storage does."""

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        if "Range" not in self.headers or not path.exists():
            return super().do_GET()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        content = path.read_bytes()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def test_a_signed_url_is_its_file_and_leaks_nowhere(book, tmp_path):
    write(tmp_path / "a.parquet")
    handler = partial(RangeHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://me:SECRET@127.0.0.1:{server.server_port}/{{}}.parquet?authz=SECRET{{}}"
        try:
            for token in 1, 2:
                fill_files(book, "mc", [url.format("a", token)], fill_a)
            with pytest.raises(FileNotFoundError, match=r"b\.parquet") as raised:
                fill_files(book, "mc", [url.format("b", 3)], fill_a)
        finally:
            server.shutdown()
    fill_files(book, "mc", [tmp_path / "a.parquet"], fill_a)
    assert book["a"].sum(flow=True).value == 50
    book.snapshot(tmp_path / "book.json")
    assert raised.value.__context__ is None
    said = "".join(traceback.format_exception(raised.value)) + (tmp_path / "book.json").read_text()
    assert "SECRET" not in said


def test_work_that_a_ledger_of_format_1_holds_is_not_counted_again(fleet, bin_dir, tmp_path):
    book = fleet.restore(uuid.uuid4().hex, Path(__file__).with_name("ledger_v1.json"))
    keys = book.tasks()
    # Dask's token of the function, which those names end in, differs between installations.
    format_1_work.run(book, fleet.address, bin_dir / "binfleet", tmp_path, allow_changes=True)
    assert (book["h"].sum(), book.tasks()) == (1111, keys)
