"""What the examples of a page take for granted: a fleet that runs, and files of events."""

import awkward as ak
import numpy as np
import uproot


def a_fleet(runner):
    runner.sh("binfleet up --device cpu &")


def an_open_and_a_secured_fleet(runner):
    a_fleet(runner)
    runner.sh("binfleet secure keys")
    runner.sh("binfleet up --in-memory --device cpu --listen head:7470 --credentials keys &")


def nanoaod_files(runner):
    for name in "a.root", "b.root":
        with uproot.recreate(runner.folder / name) as file:
            columns = {"Muon_pt": ak.Array([[30.0, 55.0], [], [80.0]]), "genWeight": np.ones(3)}
            types = {"Muon_pt": "var * float64", "genWeight": "float64"}
            file.mktree("Events", types).extend(columns)


def snapshots(runner):
    a_fleet(runner)
    runner.sh(r"""
        binfleet book zmumu mass=M:120:60:120
        printf 'M\n90.3\n91.2\n' | binfleet fill zmumu
        binfleet snapshot zmumu -o zmumu.h5
        binfleet snapshot zmumu -o zmumu.json
    """)


INPUTS = {
    "docs/tutorial.md": nanoaod_files,
    "docs/formats.md": snapshots,
    "docs/cpp.md": an_open_and_a_secured_fleet,
}
