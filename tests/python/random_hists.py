"""Seeded axes and fills of every kind."""

import hist
import numpy as np
from hist import axis

STORAGES = ["Double", "Int64", "Weight", "Mean", "WeightedMean"]
WORDS = np.array(["a", "bb", "", "é", "日本", "last"])


def random_axis(rng, name):
    bins = int(rng.integers(1, 7))
    low, high = np.sort(rng.uniform(0.01, 1, 2) * 10.0 ** rng.integers(-3, 4, 2))
    edges = np.cumsum(rng.uniform(0.1, 1, bins + 1)) - 1
    flow = {"underflow": rng.random() < 0.7, "overflow": rng.random() < 0.7, "name": name}
    transform = [axis.transform.log, axis.transform.sqrt, axis.transform.Pow(rng.uniform(0.2, 3))]
    makers = [
        lambda: axis.Regular(bins, -low, high, **flow),
        lambda: axis.Regular(bins, high, low, **flow),
        lambda: axis.Regular(bins, low, high, circular=True, name=name),
        lambda: axis.Regular(bins, low, high, transform=transform[rng.integers(3)], name=name),
        lambda: axis.Variable(edges, **flow),
        lambda: axis.Integer(-2, bins, **flow),
        lambda: axis.Integer(-2, bins, circular=True, name=name),
        lambda: axis.Boolean(name=name),
        lambda: axis.IntCategory([3, -1, 0][:bins], overflow=flow["overflow"], name=name),
        lambda: axis.IntCategory([3][: bins % 2], growth=True, name=name),
        lambda: axis.StrCategory(WORDS[:bins].tolist(), overflow=flow["overflow"], name=name),
        lambda: axis.StrCategory(["z"][: bins % 2], growth=True, name=name),
    ]
    return makers[rng.integers(len(makers))]()


def random_column(rng, along, rows):
    if isinstance(along, axis.StrCategory):
        return rng.choice(WORDS, rows)
    if not along.traits.continuous:
        return rng.integers(-4, 9, rows).astype(rng.choice(["i1", "i2", "i4", "i8"]))
    edges = along.edges
    near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), along.centers]
    pool = np.concatenate([*near, [np.nan, np.inf, -np.inf, 0, -1e4, 1e4]])
    return rng.choice(pool, rows).astype(rng.choice(["f4", "f8"]))


def random_fill(rng, template):
    """Arguments for binfleet, and the same in the plain form that boost-histogram reads right."""
    rows = int(rng.choice([1, 7, 3000]))
    given, plain = {}, {}
    for along in template.axes:
        column = random_column(rng, along, rows)
        form = rng.integers(5)
        if form == 0 and given:
            column = np.full(rows, column[0])
            given[along.name] = column[0]
        else:
            swapped = column.astype(column.dtype.newbyteorder())
            forms = [column, column, column.tolist(), swapped, column.repeat(2)[::2]]
            given[along.name] = forms[form]
        plain[along.name] = column.tolist()
    if rng.random() < 0.7:
        # Sums of these are exact in any order. Boost's means need positive ones.
        whole = rng.integers(1 if template.kind == "MEAN" else -3, 9, rows)
        weight = whole if template.storage_type is hist.storage.Int64 else whole / 4
        given["weight"], plain["weight"] = weight.astype(rng.choice(["f4", "f8"])), weight
    if template.kind == "MEAN":
        given["sample"] = plain["sample"] = rng.normal(5, 2, rows)
    return given, plain
