"""Compares the contents of histograms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from binfleet import _operations, _terms
from binfleet._core import OperationKind
from binfleet._hist import Hist
from binfleet._locators import spec_to_match
from binfleet._read import Readable, Selection
from binfleet._spec import is_hist


def allclose(a: Any, b: Any, *, rtol: float = 1e-5, atol: float = 0.0) -> bool:
    """Whether the axes agree, and every bin is within `atol + rtol * abs(b)`, flow bins included.

    It compares values, and variances that both have. The order of growing labels does not matter, a
    label that one lacks is empty there, and NaN equals NaN. It takes handles, selections and hists,
    or two books or dictionaries of them. Two of one fleet are compared where their cells are.
    """
    if not (rtol >= 0 and atol >= 0):
        raise ValueError(f"the tolerances must be 0 or more, not {rtol} and {atol}")
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return set(a) == set(b) and all(allclose(a[k], b[k], rtol=rtol, atol=atol) for k in a)
    for one in (a, b):
        if not isinstance(one, Readable) and not is_hist(one):
            raise TypeError(f"allclose compares histograms, not {type(one).__name__}")
    if a.kind != b.kind or a.ndim != b.ndim:
        return False
    if a.kind == "MEAN":
        pairs = zip(_moments(a), _moments(b), strict=True)
        return all(allclose(x, y, rtol=rtol, atol=atol) for x, y in pairs)
    homes = [isinstance(one, Readable) and _terms.reader(one._terms())._home for one in (a, b)]
    if not homes[0] or homes[0] != homes[1]:
        a, b = Hist(a), Hist(b)
    if not _terms.have_matching_axes(spec_to_match(a._terms()), spec_to_match(b._terms())):
        return False
    mismatch = _operations.bin_by_bin(
        OperationKind.mismatch, a._terms(), b._terms(), tolerances=(rtol, atol)
    )
    return bool(Selection(mismatch).sum(flow=True) == 0)


def _moments(profile: Any) -> list[Any]:
    """The sums of weights, the means and the variances, as histograms that are 0 where empty."""
    import hist

    source = profile.to_hist() if isinstance(profile, Readable) else profile
    view = source.view(flow=True)
    weights = view.count if "count" in view.dtype.names else view.sum_of_weights
    with np.errstate(divide="ignore", invalid="ignore"):
        fields = weights, view.value, view.variance
    moments = []
    for field in fields:
        moments.append(hist.Hist(*source.axes))
        moments[-1].view(flow=True)[...] = np.where(weights == 0, 0, field)
        moments[-1]._variance_known = False
    return moments
