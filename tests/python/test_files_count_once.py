"""No file's cells are added twice, and no output replaces what it does not hold."""

import os
import shutil
import uuid
from pathlib import Path

import h5py
import hist
import pytest
from uhi_files import write_uhi

import binfleet

X = hist.axis.Regular(1, 0, 1, name="x")
V1 = Path(__file__).parents[1] / "cli" / "data" / "snapshot_v1.h5"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def book(new_book):
    return new_book({"h": hist.Hist(X)})


@pytest.fixture
def restore(fleet):
    books = []
    yield lambda path: books.append(fleet.restore(uuid.uuid4().hex, path)) or books[-1]
    for book in books:
        book.delete()


def plain(path, rows, names=("h",)):
    return write_uhi(path, dict.fromkeys(names, hist.Hist(X).fill([0.5] * rows)))


def save(book, path, rows, key=None):
    if key:
        with book.task(key) as task:
            task["h"].fill([0.5] * rows)
    else:
        book["h"].fill([0.5] * rows)
    book.snapshot(path)
    return path


def total(path):
    return binfleet.load(path)["h"].sum()


def assert_kept(path, write):
    before = Path(path).read_bytes(), sorted(Path().iterdir())
    with pytest.raises(FileExistsError, match=f"{path} exists.*force=True"):
        write()
    assert (Path(path).read_bytes(), sorted(Path().iterdir())) == before


@pytest.mark.parametrize("suffix", ["h5", "json", "zip"])
def test_a_copy_is_skipped_and_named(suffix, caplog):
    original = plain(f"a.{suffix}", 3)
    copy = shutil.copy(original, f"copy.{suffix}")
    assert binfleet.merge("sum.h5", [original, copy, original]) == [Path(copy), Path(original)]
    assert total("sum.h5") == 3
    assert copy in caplog.text


def test_jobs_that_wrote_the_same_bytes(fleet, book):
    jobs = [plain(f"{i}.json", 1) for i in range(3)]
    binfleet.merge("sum.h5", jobs[:2], count_copies=True)
    for _ in range(2):
        binfleet.merge("sum.h5", ["sum.h5", *jobs], count_copies=True)
        assert total("sum.h5") == 3
    for job in jobs * 2:
        fleet.restore(book.name, job, add=True, count_copies=True)
    assert book["h"].sum() == 3


def test_a_glob_that_takes_in_its_output():
    for rows in 1, 2, 4:
        plain(f"part{rows}.json", rows)
        binfleet.merge("total.json", sorted(Path().glob("*.json")))
        assert total("total.json") == 2 * rows - 1
    plain("part2.json", 20)
    with pytest.raises(ValueError, match=r"part2\.json: .* before it changed"):
        binfleet.merge("total.json", sorted(Path().glob("*.json")))
    assert total("total.json") == 7


def test_a_running_total():
    plain("total.h5", 1)
    for rows in 2, 4, 4:
        binfleet.merge("total.h5", ["total.h5", plain("new.h5", rows)])
    assert total("total.h5") == 7


def test_totals_that_share_a_part():
    a, b, c = (plain(f"{rows}.json", rows) for rows in (1, 2, 4))
    binfleet.merge("ab.h5", [a, b])
    binfleet.merge("bc.h5", [b, c])
    with pytest.raises(ValueError, match=r"bc\.h5: .*'file:.* would count twice"):
        binfleet.merge("sum.h5", ["ab.h5", "bc.h5"])


def test_snapshots_of_one_book(book):
    first, second = save(book, "1.h5", 1), save(book, "2.h5", 2)
    with pytest.raises(ValueError, match="latest snapshot of each book"):
        binfleet.merge("sum.h5", [first, second])
    book.snapshot("2.json")
    assert binfleet.merge("sum.h5", [second, "2.json"]) == [Path("2.json")]
    third = save(book, "3.h5", 4, key="task")
    assert binfleet.merge("sum.h5", [first, third, second]) == [Path(first), Path(second)]
    assert total("sum.h5") == 7
    book.reset()
    binfleet.merge("sum.h5", ["sum.h5", save(book, "4.h5", 8)])
    assert total("sum.h5") == 15


def test_restored_books_inherit_their_sources(fleet, book, restore):
    parent = save(book, "parent.h5", 1)
    child, sibling = restore(parent), restore(parent)
    assert child.tasks() == []
    save(child, "child.h5", 2)
    save(sibling, "sibling.h5", 4)
    assert binfleet.merge("sum.h5", [parent, "child.h5"]) == [Path(parent)]
    assert total("sum.h5") == 3
    with pytest.raises(ValueError, match="would count twice"):
        binfleet.merge("other.h5", ["child.h5", "sibling.h5"])
    for into in book, sibling:
        with pytest.raises(ValueError, match="holds a part of it"):
            fleet.restore(into.name, "child.h5", add=True)
    for into in book, child:
        fleet.restore(into.name, parent, add=True)
    assert [one["h"].sum() for one in (book, child, sibling)] == [1, 3, 5]


def test_a_plain_file_that_was_restored(fleet, restore):
    book = restore(plain("a.json", 3))
    fleet.restore(book.name, "a.json", add=True)
    binfleet.merge("sum.h5", ["a.json", save(book, "b.h5", 1)])
    assert total("sum.h5") == 4


def test_books_that_start_from_one_empty_file(book, restore):
    book.snapshot("empty.h5")
    starts = ["empty.h5", plain("empty.json", 0)] * 2
    parts = [save(restore(start), f"{i}.h5", 1) for i, start in enumerate(starts)]
    assert binfleet.merge("sum.h5", parts) == []
    assert total("sum.h5") == 4


def test_a_histogram_that_some_files_lack(fleet, restore):
    data, simulation = plain("data.json", 1), plain("mc.h5", 2, names=("truth", "h"))
    binfleet.merge("sum.h5", [data, simulation])
    assert {name: h.sum() for name, h in binfleet.load("sum.h5").items()} == {"h": 3, "truth": 2}
    book = fleet.restore(restore(simulation).name, data, add=True)
    assert (book["h"].sum(), book["truth"].sum()) == (3, 2)
    with pytest.raises(ValueError, match="has histogram 'truth'"):
        fleet.restore(restore(data).name, simulation, add=True)


@pytest.mark.parametrize("suffix", ["h5", "json"])
def test_a_restored_ledger_still_compares_repeats(new_book, restore, suffix):
    labels = hist.axis.StrCategory([], name="s", growth=True)
    book = new_book({"h": hist.Hist(X, labels, hist.axis.IntCategory([], name="i", growth=True))})

    def run(into, weight):
        with into.task("a.root", 0, 2) as task:
            task["h"].fill(x=[0.5, 0.5], s=["é", '"'], i=[-1, 2**60], weight=weight)

    run(book, 1)
    book.snapshot(f"a.{suffix}")
    binfleet.merge(f"b.{suffix}", [f"a.{suffix}"])
    copy = restore(f"b.{suffix}")
    run(copy, 1)
    with pytest.raises(ValueError, match=r"a\.root"):
        run(copy, 2)
    assert copy["h"].sum() == 2


def test_a_snapshot_replaces_only_what_its_book_holds(book, restore):
    Path("a.h5").touch()
    save(book, "a.h5", 1)
    save(book, "a.h5", 2)
    child = restore("a.h5")
    save(book, "later.h5", 4)
    assert_kept("later.h5", lambda: child.snapshot("later.h5"))
    save(child, "a.h5", 8)
    assert_kept("a.h5", lambda: book.snapshot("a.h5"))
    book.reset()
    assert_kept("later.h5", lambda: book.snapshot("later.h5"))
    book.snapshot("later.h5", force=True)
    assert (total("a.h5"), total("later.h5")) == (11, 0)


def test_a_snapshot_replaces_version_1_after_a_restore(book, restore):
    shutil.copy(V1, "old.h5")
    assert_kept("old.h5", lambda: book.snapshot("old.h5"))
    restore("old.h5").snapshot("old.h5")


def test_files_of_other_programs_are_kept(book):
    with h5py.File("events.h5", "w") as file:
        file["events"] = [1, 2, 3]
    with h5py.File(save(book, "scaled.h5", 1), "r+") as file:
        file["h/storage/values"][1] *= 2
    parts = plain("1.json", 1), plain("2.json", 2)
    for path in "events.h5", "scaled.h5", parts[0]:
        assert_kept(path, lambda path=path: book.snapshot(path))
        assert_kept(path, lambda path=path: binfleet.merge(path, parts[1:]))


def test_a_merge_replaces_only_what_it_holds():
    a, b, c = (plain(f"{rows}.json", rows) for rows in (1, 2, 4))
    binfleet.merge("sum.h5", [a])
    binfleet.merge("sum.h5", [b, a])
    assert_kept("sum.h5", lambda: binfleet.merge("sum.h5", [b, c]))
    binfleet.merge("sum.h5", [b, c], force=True)
    assert total("sum.h5") == 6


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o440], ids=oct)
def test_a_replaced_file_keeps_its_mode(book, mode):
    path = Path(save(book, "a.h5", 1))
    path.chmod(mode)
    umask = os.umask(0o077)
    try:
        save(book, path, 1)
    finally:
        os.umask(umask)
    assert (total(path), path.stat().st_mode & 0o777) == (2, mode)
