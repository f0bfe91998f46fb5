"""`a - b` adds variances, and `total.without(part)` takes them away."""

import hist
import numpy as np
import pytest

import binfleet


def template(storage="Weight"):
    axes = hist.axis.Regular(50, 0, 1, name="x"), hist.axis.StrCategory([], growth=True, name="s")
    return hist.Hist(*axes, storage=storage)


@pytest.mark.parametrize("reproducible", [False, True])
def test_variances_add_or_go(create, reproducible):
    h = create(template(), reproducible=reproducible)
    h.fill(x=0.5, s=["a", "b", "c"], weight=[5.0, 3.0, 1.0])
    total, a, b = h[:, sum], h[:, "a"], h[:, "b"]
    for result, value, variance in [
        (a - b, 2, 34),
        (a.subtract(b), 2, 34),
        (a.subtract(b, independent=True), 2, 34),
        (a - a, 0, 50),
        (total - a, 4, 60),
        (a - (b - a), 7, 59),
        (total.without(a), 4, 10),
        (total.subtract(a, independent=False), 4, 10),
        (total.without(a + b), 1, 1),
        (total.without(total.without(a)), 5, 25),
        (b - total.without(a), -1, 19),
        ((2 * total).without(2 * a), 8, 40),
    ]:
        assert (result.sum().value, result.sum().variance) == (value, variance)


def test_in_place():
    h = binfleet.Hist(template()).fill(x=0.5, s="a", weight=3)
    h -= h
    assert (h.sum().value, h.sum().variance) == (0, 18)


@pytest.mark.parametrize("storage", ["Int64", "Double"])
def test_counts_have_the_right_variances_or_none(create, storage):
    h = create(template(storage)).fill(x=0.01, s=["a"] * 5 + ["b"] * 3)
    a, b = h[:, "a"], h[:, "b"]
    for result in a - b, 2 * a, -a, (a - b) + b, binfleet.Hist(a - b).copy():
        assert result.variances() is None
    assert (a - b).values()[0] == 2
    assert ((a + b).variances()[0], h[:, sum].without(b).variances()[0]) == (8, 5)
    with pytest.raises(ValueError, match=r"count of -2.*a - b"):
        b.without(a).values()


@pytest.mark.parametrize("reproducible", [False, True])
def test_a_part_that_the_total_lacks_is_refused(create, reproducible):
    h = create(template(), reproducible=reproducible)
    h.fill(x=[0.1, 0.1, 0.9], s=["a", "b", "b"], weight=[5.0, 3.0, 1e-5])
    with pytest.raises(ValueError, match=r"variance of -1e-10.*a - b"):
        h[:, "a"].without(h[:, "b"]).values()


def test_negative_weights_in_double_storage_are_no_counts(create):
    h = create(template("Double")).fill(x=0.5, s=["a", "b"], weight=[-2.0, 1.0])
    assert h[:, sum].without(h[:, "b"]).sum() == -2


def test_rounding_leaves_no_negative_variance(create):
    rng = np.random.default_rng(0)
    x, w = rng.uniform(0, 1, (2, 5000))
    h = create(template()).fill(x=x, s="total", weight=w).fill(x=x[::-1], s="part", weight=w[::-1])
    variances = h.variances()
    assert (variances[:, 0] < variances[:, 1]).any()
    rest = h[:, "total"].without(h[:, "part"]).variances()
    assert ((rest >= 0) & (rest < 1e-12)).all()
