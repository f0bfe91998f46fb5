"""What the examples of a page take for granted: a fleet that runs, and files of events."""

import warnings

import pytest
from manual import ROOT
from small_nanoaod import write_nanoaod


def a_fleet(runner):
    runner.sh("binfleet up --device cpu &")


def an_open_and_a_secured_fleet(runner):
    a_fleet(runner)
    runner.sh("binfleet secure keys")
    runner.sh("binfleet up --in-memory --device cpu --listen head:7470 --credentials keys &")


def the_example_analysis(runner):
    runner.enter_context(pytest.MonkeyPatch.context()).syspath_prepend(ROOT / "examples/coffea")
    runner.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", "Missing cross-reference")
    for seed, name in enumerate(["a.root", "b.root"]):
        write_nanoaod(runner.folder / name, seed=seed)


def snapshots(runner):
    a_fleet(runner)
    runner.sh(r"""
        binfleet book zmumu mass=M:120:60:120
        printf 'M\n90.3\n91.2\n' | binfleet fill zmumu
        binfleet snapshot zmumu -o zmumu.h5
        binfleet snapshot zmumu -o zmumu.json
    """)


INPUTS = {
    "docs/tutorial.md": the_example_analysis,
    "docs/formats.md": snapshots,
    "docs/cpp.md": an_open_and_a_secured_fleet,
}
