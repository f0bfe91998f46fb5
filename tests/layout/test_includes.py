"""Includes point one way: no module or folder depends on itself through others."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest
from cpp_sources import FOLDERS, ROOT, sources


def includes():
    """Pairs of a source file and a header of the project that it includes."""
    for path, text in sources():
        for header in re.findall(r'^#include "(.+?)"', text, re.MULTILINE):
            if (ROOT / header).exists():
                yield path, Path(header)


def module(path):
    """A header and its source file are one module."""
    return path.with_suffix("").as_posix()


def folder(path):
    return path.parent.as_posix()


@pytest.mark.parametrize("unit", [module, folder])
def test_includes_form_no_cycle(unit):
    graph = defaultdict(set)
    for source, header in includes():
        if unit(source) != unit(header):
            graph[unit(source)].add(unit(header))
    assert len(graph) > len(FOLDERS)
    graphlib.TopologicalSorter(graph).prepare()  # Its CycleError lists the cycle.


def test_the_client_and_the_server_do_not_include_each_other():
    pairs = {(source.parts[0], header.parts[0]) for source, header in includes()}
    assert ("client", "core") in pairs
    assert pairs.isdisjoint({("client", "server"), ("server", "client")})
