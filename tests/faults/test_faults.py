"""Short storms, and proof that their model notices wrong answers."""

import subprocess
import sys
from pathlib import Path

import fault_clients as clients
import fault_model as model
import pytest
import servers
from failover_storm import FAULTS

import binfleet

CAPACITY = 300
KEYLESS, KEYED, ABANDONED = 15, 12, 30  # All are tasks of the book "auto".


@pytest.fixture
def run_storm(bin_dir, device, tmp_path):
    def run(script, length):
        command = [sys.executable, Path(__file__).with_name(script), "--seed=1", length]
        command += [f"--bin-dir={bin_dir}", f"--device={device}", f"--folder={tmp_path}"]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        print(done.stdout)
        assert done.returncode == 0
        return done.stdout

    return run


@pytest.mark.parametrize("length", ["--faults=10", "--kills=12"])
def test_storm(run_storm, length):
    report = run_storm("storm.py", length)
    if report.startswith("SKIPPED"):
        pytest.skip(f"the other faults passed; {report.splitlines()[0]}")


def test_failover_storm(run_storm):
    servers.postgres_programs()  # These two skip if the server is not installed.
    servers.weed_program()
    report = run_storm("failover_storm.py", f"--faults={len(FAULTS)}")
    assert all(f"\n{kind} {target} " in report for kind, target in FAULTS)


@pytest.fixture(scope="module")
def fleet():
    with binfleet.local(workers=2, device="cpu", memory=1 << 28) as fleet:
        yield fleet


@pytest.fixture
def client(fleet, tmp_path):
    books = clients.make_books(fleet, CAPACITY)
    client = clients.Client(0, clients.Board(tmp_path, CAPACITY), books, fleet, 0)
    for number in 0, 3, 6, KEYLESS, ABANDONED:
        client.run_task(number)
    yield client
    for book in books.values():
        book.delete()


def sent_twice(client, book):
    with book.task() as task:
        clients.fill(task, KEYLESS)


def lost(client, book):
    client.board.offered[KEYED] = client.board.acknowledged[KEYED] = 1


def in_one_histogram(client, book):
    client.board.offered[KEYED] = 1
    with book.task(*model.key_of(KEYED)) as task:
        clients.fill(task, KEYED, ["counts"])


def never_committed(client, book):
    client.run_task(KEYED)
    client.board.offered[KEYED] = 0


def one_row_more(client, book):
    book["wide"].fill(cell=5, side="odd")


def one_sample_more(client, book):
    book["profile"].fill(cell=5, side="odd", sample=1)


def label_left(client, book):
    book["labels"].fill(cell="100", side="odd", weight=0)


def key_without_cells(client, book):
    book.task(*model.key_of(KEYED)).commit()


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (sent_twice, r"tasks \[15\] .* count other than once"),
        (lost, r"tasks \[12\] .* are lost"),
        (in_one_histogram, r"tasks \[12\] .* count in part"),
        (never_committed, r"tasks \[12\] .* never committed"),
        (one_row_more, r"wrong in auto/wide, in cells \[5\]"),
        (one_sample_more, r"wrong in auto/profile, in cells \[5\]"),
        (label_left, r"labels \['100'\] .* are stray"),
        (key_without_cells, "the ledger of book auto and its cells differ"),
    ],
)
def test_model_catches(client, tmp_path, plant, complaint):
    book = client.books["auto"]

    def check():
        seen = clients.observe(client.board, book, clients.snapshot, tmp_path / "book.h5")
        return model.Model(CAPACITY).check(seen)

    assert check() == {0, 3, 6, KEYLESS}
    plant(client, book)
    with pytest.raises(model.WrongAnswerError, match=complaint):
        check()
