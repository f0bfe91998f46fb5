"""What each task holds, and what a read may therefore show. It uses NumPy alone.

Task n goes to book n % 3. In each histogram it marks a witness cell of its own, so a read says
which tasks it holds, and the other cells must then be the sum of exactly those.
"""

from dataclasses import dataclass

import numpy as np

BOOKS = ("auto", "sharded", "replicated")  # Each is named for its placement.
# The cells that tasks share. The witnesses follow them.
SHARED_CELLS = {"wide": 1 << 17, "counts": 64, "profile": 16, "labels": 8}
SIDES = ("even", "odd")
BULKY_ROWS = 100_000  # More than a client holds back, so a part is sent before the commit.


class WrongAnswerError(AssertionError):
    pass


def require(condition, message):
    if not condition:
        raise WrongAnswerError(message)


def book_of(task):
    return BOOKS[task % len(BOOKS)]


def has_key(task):
    return task % 5 != 0


def is_abandoned(task):
    return task % 23 == 7


def is_bulky(task):
    return task % 17 == 3 or is_abandoned(task)


def key_of(task):
    return f"file{task // 10}", task % 10 * 100, task % 10 * 100 + 100


def rows_of(task, name):
    """Cells, sides and whole numbers, which are the weights or a mean's samples."""
    shared = SHARED_CELLS[name]
    random = np.random.default_rng([task, shared])
    rows = BULKY_ROWS if name == "wide" and is_bulky(task) else random.integers(2, 200)
    # The reach grows, so that later tasks still touch new tiles.
    cells = random.integers(0, min(shared, 1000 + 64 * task), rows)
    sides, numbers = random.integers(0, 2, rows), random.integers(1, 1000, rows)
    cells[0], numbers[0] = shared + task // len(BOOKS), 1
    return cells, sides, numbers


@dataclass
class Seen:
    """A histogram as it was read: its labels, if any, and the fields of its storage."""

    cells: list | None
    sides: list | None  # None if they were summed.
    fields: dict


@dataclass
class Observation:
    book: str
    histograms: dict
    must: np.ndarray  # By task: it was acknowledged, or seen in a read, before this one began.
    may: np.ndarray  # By task: its commit had been asked for when this read ended.
    ledger: list | None = None


class Sums:
    """The entries, the sum and the sum of squares in each cell, over a set of tasks."""

    def __init__(self, name, capacity):
        self.name, self.tasks = name, set()
        self.sums = np.zeros((3, SHARED_CELLS[name] + capacity // len(BOOKS), len(SIDES)), np.int64)

    def of(self, tasks):
        for task in self.tasks ^ tasks:
            cells, sides, numbers = rows_of(task, self.name)
            for power, plane in enumerate(self.sums):
                np.add.at(plane, (cells, sides), numbers**power * (1 if task in tasks else -1))
        self.tasks = tasks
        return self.sums


class Model:
    def __init__(self, capacity):
        self.sums = {(book, name): Sums(name, capacity) for book in BOOKS for name in SHARED_CELLS}

    def check(self, observation):
        """Returns the tasks that the observation holds, if it is right."""
        book = observation.book
        found = [self._check(book, *item) for item in observation.histograms.items()]
        tasks = found[0]
        for other in found[1:]:
            require(other == tasks, f"tasks {few(other ^ tasks)} count in part of book {book}")
        must = {task for task in np.flatnonzero(observation.must).tolist() if book_of(task) == book}
        require(must <= tasks, f"tasks {few(must - tasks)} are lost from book {book}")
        early = {task for task in tasks if not observation.may[task]}
        require(not early, f"tasks {few(early)} count but were never committed")
        if observation.ledger is not None:
            keys = {key_of(task) for task in tasks if has_key(task)}
            odd = keys ^ set(observation.ledger)
            require(not odd, f"the ledger of book {book} and its cells differ in {few(odd)}")
            require(len(keys) == len(observation.ledger), f"a key repeats in book {book}")
        return tasks

    def _check(self, book, name, seen):
        where, sums = f"{book}/{name}", self.sums[book, name]
        fields = {key: spread(seen, field, sums, where) for key, field in seen.fields.items()}
        marks = fields.get("count", fields["value"]).sum(axis=1)[SHARED_CELLS[name] :]
        numbers = np.arange(len(marks)) * len(BOOKS) + BOOKS.index(book)
        wrong = numbers[(marks != 0) & (marks != 1)]
        require(not len(wrong), f"tasks {few(wrong.tolist())} count other than once in {where}")
        tasks = set(numbers[marks == 1].tolist())

        expected = sums.of(tasks)
        if seen.cells is not None:
            odd = set(seen.cells) ^ set(map(str, np.flatnonzero(expected[0].any(axis=1))))
            require(not odd, f"labels {few(odd)} are stray or missing in {where}")
        entries, total, squares = expected if seen.sides is not None else expected.sum(2)[..., None]
        exact, near = {"value": total, "variance": squares}, {}
        if "count" in fields:
            mean = total / np.maximum(entries, 1)
            exact = {"count": entries}
            near = {"value": mean, "_sum_of_deltas_squared": squares - total * mean}
        for key, field in fields.items():
            right = (
                field == exact[key] if key in exact else np.isclose(field, near[key], 1e-9, 1e-6)
            )
            cells = np.flatnonzero(~right.all(axis=1)).tolist()
            require(not cells, f"the {key} is wrong in {where}, in cells {few(cells)}")
        return tasks


def spread(seen, field, sums, where):
    """Puts a field in the model's order of cells and sides."""
    if seen.sides is None:
        by_side = field[:, None]
    else:
        stray = set(seen.sides) - set(SIDES)
        require(not stray, f"labels {few(stray)} are stray or missing in {where}")
        by_side = np.zeros((len(field), len(SIDES)))
        by_side[:, [SIDES.index(side) for side in seen.sides]] = field
    if seen.cells is None:
        return by_side
    whole = np.zeros((sums.sums.shape[1], by_side.shape[1]))
    whole[[int(label) for label in seen.cells]] = by_side
    return whole


def few(items):
    return f"{sorted(items)[:8]} ({len(items)} in all)"
