"""Between boost-histogram and the messages of binfleet.v1, by what the .proto files say."""

import boost_histogram as bh
import numpy as np
from binfleet_v1 import fleet_pb2 as api
from binfleet_v1 import histogram_pb2 as specs
from binfleet_v1.batch_pb2 import Array, Batch, Block, Column, Events, Label, Strings
from binfleet_v1.selection_pb2 import Selection

TIMEOUT_SECONDS = 60
STORAGES = {
    bh.storage.Double: specs.STORAGE_DOUBLE,
    bh.storage.Int64: specs.STORAGE_INT64,
    bh.storage.Weight: specs.STORAGE_WEIGHT,
}


def kind_of(axis):
    if isinstance(axis, bh.axis.Regular):
        return {"regular": {"bins": len(axis), "start": axis.edges[0], "stop": axis.edges[-1]}}
    if isinstance(axis, bh.axis.Variable):
        return {"variable": {"edges": axis.edges}}
    if isinstance(axis, bh.axis.Integer):
        return {"integer": {"start": axis[0], "stop": axis[0] + len(axis)}}
    if isinstance(axis, bh.axis.Boolean):
        return {"boolean": {}}
    name = "str_category" if isinstance(axis, bh.axis.StrCategory) else "int_category"
    return {name: {"labels": list(axis)}}


def spec_of(histogram, **fields):
    """An axis takes its name from its metadata."""
    spec = specs.Spec(storage=STORAGES[histogram.storage_type], **fields)
    for axis in histogram.axes:
        flags = {
            f: getattr(axis.traits, f) for f in ("underflow", "overflow", "circular", "growth")
        }
        spec.axes.add(name=axis.metadata, **flags, **kind_of(axis))
    return spec


def array(values):
    values = np.asarray(values)
    return Array(type=f"TYPE_{values.dtype.name.upper()}", data=values.tobytes())


def column(values, **fields):
    """A Column of an array, of strings or of a scalar. A Column passes through."""
    if isinstance(values, Column):
        return Column(**{f.name: value for f, value in values.ListFields()}, **fields)
    scalar = {float: "number", int: "integer", str: "text"}.get(type(values))
    if scalar:
        return Column(**{scalar: values}, **fields)
    if np.asarray(values).dtype.kind == "U":
        return Column(strings=Strings(values=values), **fields)
    return Column(array=array(values), **fields)


def events(histogram="h", /, weight=None, **columns):
    rows = Events(
        columns=[column(values, axis=name) for name, values in columns.items()],
        weight=None if weight is None else column(weight),
    )
    return Batch(histogram=histogram, events=rows)


def block(*labels):
    return Block(labels=[Label(text=x) if isinstance(x, str) else Label(integer=x) for x in labels])


def labels_of(axis):
    return list(getattr(axis, axis.WhichOneof("kind")).labels)


def assemble(spec, batches, expected):
    """A read's cells, laid out as `expected.view(flow=True)`. Growing axes match by label."""
    growing = [i for i, axis in enumerate(expected.axes) if axis.traits.growth]
    for i in growing:
        assert sorted(labels_of(spec.axes[i])) == sorted(expected.axes[i])
    result = np.zeros(expected.axes.extent, np.asarray(expected.view()).dtype)
    by_block = np.moveaxis(result, growing, range(len(growing)))

    blocks = [
        [getattr(label, label.WhichOneof("value")) for label in declared.labels]
        for batch in batches
        for declared in batch.new_blocks
    ]
    cells = np.zeros((len(blocks) if growing else 1, *by_block.shape[len(growing) :]), result.dtype)
    for batch in batches:
        run = np.frombuffer(batch.dense.cells, result.dtype)
        cells.reshape(-1)[batch.dense.first : batch.dense.first + len(run)] = run
        indices = np.frombuffer(batch.sparse.indices.data, np.uint64)
        cells.reshape(-1)[indices] = np.frombuffer(batch.sparse.cells, result.dtype)
    for labels, block_cells in zip(blocks if growing else [[]], cells, strict=True):
        bins = [expected.axes[i].index(label) for i, label in zip(growing, labels, strict=True)]
        by_block[tuple(bins)] = block_cells
    return result


class Book:
    def __init__(self, fleet, name, histograms, placement, **fields):
        bookings = [
            api.Booking(name=key, spec=spec_of(histogram, **fields), placement=placement)
            for key, histogram in histograms.items()
        ]
        self.fleet = fleet
        self.ref = fleet.CreateBook(api.CreateBookRequest(name=name, histograms=bookings)).ref

    def opening(self, key=None):
        return api.FillRequest(task=api.Task(book=self.ref, key=key))

    def send(self, *requests):
        return self.fleet.Fill(iter(requests), timeout=TIMEOUT_SECONDS)

    def fill(self, *batches, key=None):
        """One task, with a message for each batch."""
        middle = [api.FillRequest(batches=[batch]) for batch in batches]
        return self.send(self.opening(key), *middle, api.FillRequest(commit=True))

    def read(self, **fields):
        request = api.ReadRequest(book=self.ref, **fields)
        return list(self.fleet.Read(request, timeout=TIMEOUT_SECONDS))

    def assert_equals(self, expected, histogram="h", project=None):
        first, *rest = self.read(selections=[Selection(histogram=histogram, project=project)])
        assert first.header.histogram == histogram
        cells = assemble(first.header.spec, [response.batch for response in rest], expected)
        np.testing.assert_array_equal(cells, np.asarray(expected.view(flow=True)))

    def keys(self):
        parts = self.fleet.ListTasks(api.ListTasksRequest(book=self.ref))
        return [key.name for part in parts for key in part.keys]

    def delete(self):
        self.fleet.DeleteBook(api.DeleteBookRequest(book={"name": self.ref.name}))
