"""A book to fill heavily, through stock gRPC or the library, with the sums of NumPy beside it."""

import queue
import threading

import daemons
import hist
import numpy as np

MESSAGE_ROWS = 1 << 13
MESSAGE_BYTES = 12 * MESSAGE_ROWS


class Grid:
    """Its histograms are `wide` and `small`. Weights are whole numbers, so sums are exact."""

    def __init__(self, fleet, name="grid", cells=1 << 18):
        self.name = name
        self.expected = {"wide": np.zeros(cells), "small": np.zeros(8)}
        templates = {
            key: hist.Hist(hist.axis.Integer(0, len(sums), underflow=False, overflow=False))
            for key, sums in self.expected.items()
        }
        self.book = fleet.book(name, templates, placement="sharded")
        self.random = np.random.default_rng(list(name.encode()))
        self.lock = threading.Lock()

    def rows(self, count, histogram="wide"):
        with self.lock:
            x = self.random.integers(0, len(self.expected[histogram]), count, np.int32)
            return x, self.random.integers(1, 1 << 30, count).astype(np.float64)

    def expect(self, x, weight, histogram="wide"):
        with self.lock:
            np.add.at(self.expected[histogram], x, weight)

    def fill(self, count, histogram="wide"):
        x, weight = self.rows(count, histogram)
        self.book[histogram].fill(x, weight=weight)
        self.expect(x, weight, histogram)
        return self

    def fill_every_cell(self):
        x = np.arange(len(self.expected["wide"]))
        self.book["wide"].fill(x, weight=x + 1)
        self.expect(x, x + 1.0)
        return self

    def check(self, *histograms):
        for name in histograms or self.expected:
            np.testing.assert_array_equal(self.book[name].to_hist().values(), self.expected[name])


class OpenFill:
    """A task on a stock channel. Nothing sends it again, so any refusal shows."""

    def __init__(self, channel, grid, messages=0, rows=MESSAGE_ROWS):
        self.grid, self.sent, self.requests = grid, [], queue.SimpleQueue()
        self.requests.put({"task": {"book": {"name": grid.name}}})
        self.call = daemons.start(channel, "Fill", iter(self.requests.get, None))
        self.call.add_done_callback(lambda _: self.requests.put(None))
        self.send(messages, rows)

    def send(self, messages, rows=MESSAGE_ROWS):
        for _ in range(messages):
            x, weight = self.grid.rows(rows)
            self.sent.append((x, weight))
            events = {
                "columns": [{"array": {"type": "TYPE_INT32", "data": x.tobytes()}}],
                "weight": {"array": {"type": "TYPE_FLOAT64", "data": weight.tobytes()}},
            }
            self.requests.put({"batches": [{"histogram": "wide", "events": events}]})

    def commit(self):
        """Does not wait for the answer."""
        self.requests.put({"commit": True})
        self.requests.put(None)
        return self

    def wait(self):
        assert [answer.duplicate for answer in self.call] == [False]
        for x, weight in self.sent:
            self.grid.expect(x, weight)


def commit_all(fills):
    for fill in fills:
        fill.commit()
    for fill in fills:
        fill.wait()


def assemble(answers, cells, words=1):
    """The cells of one result, from the answers to a Read."""
    result = np.zeros((cells, words))
    for batch in (answer.batch for answer in answers):
        run = np.frombuffer(batch.dense.cells).reshape(-1, words)
        result[batch.dense.first : batch.dense.first + len(run)] = run
        indices = np.frombuffer(batch.sparse.indices.data, np.uint64)
        result[indices] = np.frombuffer(batch.sparse.cells).reshape(-1, words)
    return result


class Download:
    """A read of `wide` whose client takes nothing until it is told to."""

    def __init__(self, channel, grid):
        self.expected = grid.expected["wide"].copy()
        request = {"book": {"name": grid.name}, "selections": [{"histogram": "wide"}]}
        self.call = daemons.start(channel, "Read", [request])

    def begin(self):
        """Takes the header, by when the read has its cut."""
        assert next(self.call).header.histogram == "wide"
        return self

    def finish(self):
        np.testing.assert_array_equal(assemble(self.call, len(self.expected))[:, 0], self.expected)
