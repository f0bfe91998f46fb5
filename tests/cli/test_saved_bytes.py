"""`binfleet up --store`, and what `binfleet status` says of the store."""

import json
import re

import binfleet


def test_cells_wait_in_the_store_until_they_are_used(programs, tmp_path):
    flags = "--workers", "1", "--device", "cpu", "--listen", "127.0.0.1:0", "--data-dir", "books"

    def cli(*words):
        return programs.cli(*words, "--address", up.address)

    up = programs.start("binfleet", "up", *flags, "--store", "the store")
    cli("book", "b", "h=x:10:0:1")
    binfleet.connect(up.address)["b"]["h"].fill(x=[0.5])
    up.process.terminate()
    assert up.process.wait() == 0
    assert len(list((tmp_path / "the store").iterdir())) > 1
    assert not (tmp_path / "books/coordinator/store").exists()

    up = programs.start("binfleet", "up", *flags, "--store", "the store")
    fleet = binfleet.connect(up.address)
    status, shown = fleet.status(), json.loads(cli("status", "--json"))
    assert status.checkpoint_bytes == shown["checkpoint_bytes"] > 0
    assert status.unloaded_bytes == shown["unloaded_bytes"] > 0
    assert re.search(r"saved +[1-9].* in checkpoints\nunloaded +[1-9]", cli("status"))
    assert fleet["b"]["h"].sum() == 1
    assert fleet.status().unloaded_bytes == 0
