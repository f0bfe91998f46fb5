"""Rows whose sums are exact in any order, so that results can be compared for equality."""

import numpy as np
import pandas as pd
import psutil


def rows(count, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame({"x": random.normal(size=count), "w": random.integers(1, 9, count) / 4})


def assert_same(histogram, expected):
    """Labels come in the order of their first commit, so they are matched by name."""
    result = histogram.to_hist()
    assert sorted(result.axes["process"]) == sorted(expected.axes["process"])
    for label in expected.axes["process"]:
        assert result[{"process": label}] == expected[{"process": label}]


def daemons_of(process):
    return [child for child in process.children() if child.name() == "binfleetd"]


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
