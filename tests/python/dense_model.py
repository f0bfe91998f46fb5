"""Post-processing in plain NumPy, on arrays that include the flow bins."""

from dataclasses import dataclass, replace

import hist
import numpy as np


def inner(axis):
    return slice(int(axis.traits.underflow), int(axis.traits.underflow) + axis.size)


def with_labels(axis, labels):
    kind = hist.axis.StrCategory if isinstance(labels[0], str) else hist.axis.IntCategory
    flow = {"growth": True} if axis.traits.growth else {"overflow": axis.traits.overflow}
    return kind(labels, name=axis.name, **flow)


@dataclass(frozen=True)
class Dense:
    axes: tuple
    values: np.ndarray
    variances: np.ndarray | None  # None if they cannot be known.
    keeps_variances: bool  # Whether binfleet must have them.

    @classmethod
    def of(cls, filled):
        weighted = filled.storage_type is hist.storage.Weight
        return cls(tuple(filled.axes), filled.values(True) * 1.0, filled.variances(True), weighted)

    @property
    def names(self):
        return [axis.name for axis in self.axes]

    def mapped(self, name, axis, rows):
        """Each row is a new bin's list of (old bin, factor). With no `axis`, there is one row."""
        position = self.names.index(name)

        def apply(cells, power):
            old = np.moveaxis(cells, position, 0)
            zero = np.zeros(old.shape[1:])
            new = [sum((old[i] * factor**power for i, factor in row), zero) for row in rows]
            return new[0] if axis is None else np.stack(new, position)

        return replace(
            self,
            axes=(*self.axes[:position], *[axis] * (axis is not None), *self.axes[position + 1 :]),
            values=apply(self.values, 1),
            variances=None if self.variances is None else apply(self.variances, 2),
        )

    def reduced(self, name, function):
        position = self.names.index(name)
        cells = np.moveaxis(self.values, position, 0)[inner(self.axes[position])]
        return Dense(self.axes[:position] + self.axes[position + 1 :], function(cells), None, False)

    def ordered(self, names):
        order = [self.names.index(name) for name in names]
        variances = None if self.variances is None else self.variances.transpose(order)
        axes = tuple(self.axes[i] for i in order)
        return replace(self, axes=axes, values=self.values.transpose(order), variances=variances)

    def broadcast(self, axes):
        """Onto these axes, whose growing ones may have further labels."""
        wide = self
        for axis in axes:
            if axis.name not in wide.names:
                variances = None if wide.variances is None else wide.variances[..., None]
                wide = replace(
                    wide,
                    axes=(*wide.axes, axis),
                    values=wide.values[..., None],
                    variances=variances,
                )
            elif axis.traits.growth:
                own = list(wide.axes[wide.names.index(axis.name)])
                rows = [[(own.index(label), 1)] if label in own else [] for label in axis]
                wide = wide.mapped(axis.name, axis, rows)
        return wide.ordered([axis.name for axis in axes])

    def combined(self, other, sign):
        """Bin by bin: a product for the sign "*", a quotient for "/", or a sum for "+"."""
        first, second = (other, self) if len(other.axes) > len(self.axes) else (self, other)
        axes = {axis.name: axis for axis in first.axes}
        for axis in second.axes:
            if axes.setdefault(axis.name, axis).traits.growth:
                axes[axis.name] = with_labels(axis, list(dict.fromkeys([*axes[axis.name], *axis])))
        x, y = (one.broadcast(list(axes.values())) for one in (self, other))
        a, b, va, vb = x.values, y.values, x.variances, y.variances
        values = {"*": np.multiply, "/": np.divide, "+": np.add}[sign](a, b)
        correlated = min(len(self.axes), len(other.axes)) < len(axes)  # By a broadcast.
        if va is None or vb is None or correlated:
            variances = None
        elif sign == "*":
            variances = va * b**2 + vb * a**2
        else:
            variances = va + vb if sign == "+" else (va + vb * values**2) / b**2
        return Dense(x.axes, values, variances, x.keeps_variances and y.keeps_variances)


def assert_matches(actual, expected):
    """`actual` is a selection, or the number or accumulator that is left of one."""
    if expected.axes:
        result = actual.to_hist()
        assert list(result.axes) == list(actual.axes) == list(expected.axes)
        values, variances = result.values(True), result.variances(True)
    else:
        values, variances = getattr(actual, "value", actual), getattr(actual, "variance", None)
    np.testing.assert_allclose(values, expected.values, rtol=1e-11, atol=1e-11)
    if expected.variances is None:
        assert variances is None
    elif expected.keeps_variances or variances is not None:
        np.testing.assert_allclose(variances, expected.variances, rtol=1e-11, atol=1e-11)
