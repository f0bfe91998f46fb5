"""hist keeps the first axis fastest in memory, and the fleet keeps growing axes slowest."""

import itertools

import hist
import numpy as np
import pytest
from same_hist import assert_same

AXES = {
    "label": hist.axis.IntCategory([], growth=True, name="label"),
    "x": hist.axis.Regular(90, -3, 3, name="x"),
    "y": hist.axis.Regular(70, -3, 3, name="y", underflow=False),
}


@pytest.mark.parametrize("storage", ["Int64", "Weight"])
@pytest.mark.parametrize("rows", [40, 60_000], ids=["sparse", "dense"])
def test_to_hist_places_cells_for_every_order_of_axes(create, storage, rows):
    random = np.random.default_rng(5)
    columns = {
        "label": np.sort(random.integers(0, 3, rows)),
        "x": random.uniform(-3.2, 3.2, rows),
        "y": random.uniform(-3.2, 3.2, rows),
        "weight": random.integers(-3, 4, rows),
    }
    for order in itertools.permutations(AXES):
        expected = hist.Hist(*(AXES[name] for name in order), storage=storage)
        actual = create(expected)
        assert_same(actual.fill(**columns).to_hist(), expected.fill(**columns))
