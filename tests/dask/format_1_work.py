"""The work that ledger_v1.json holds. Release 0.1.0 ran it, and took that snapshot."""

import subprocess
import uuid
from types import SimpleNamespace

import numpy as np
import uproot

from binfleet.coffea import chunk_key
from binfleet.dask import fill_files


def fill_x(task, events):
    task["h"].fill(x=events.x)


def run(book, address, program, folder, **options):
    """Each way fills 1, 10, 100 or 1,000 rows."""
    (folder / "rows.csv").write_text("x,w\n0.5,1\n")
    command = [program, "fill", book.name, folder / "rows.csv", "--weight=w", "--address", address]
    subprocess.run(command, check=True)

    with book.task("https://storage.invalid/a.root?token=1") as task:
        task["h"].fill(x=[0.5] * 10)

    metadata = {"dataset": "tt", "filename": "/store/a.root", "fileuuid": "1-2", "treename": "T"}
    events = SimpleNamespace(metadata=metadata | {"entrystart": 0, "entrystop": 100})
    with book.task(*chunk_key(events, "coffea")) as task:
        task["h"].fill(x=[0.5] * 100)

    with uproot.recreate(folder / "b.root", uuid_function=lambda: uuid.UUID(int=7)) as file:
        file.mktree("T", {"x": "float64"}).extend({"x": np.full(1000, 0.5)})
    fill_files(book, "files", [folder / "b.root"], fill_x, tree="T", **options)
