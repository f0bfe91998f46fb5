import json
import os

import h5py
import hist
import numpy as np
import pytest
import uhi.io
import uhi.io.hdf5
from hist.axis import Regular, StrCategory
from program import assert_same, to_hist
from test_axes_and_storages import AXES, ROWS, STORAGES

FORMATS = ["h5", "json"]


def filled(axis, values, storage, seed):
    random = np.random.default_rng(seed)
    sample = random.normal(50, 3, ROWS) if "mean" in storage else None
    histogram = hist.Hist(axis, Regular(3, 0, 1, name="y"), storage=STORAGES[storage]())
    return histogram.fill(values, random.random(ROWS), weight=2, sample=sample)


def refused(cli, *inputs):
    before = set(cli.folder.iterdir())
    message = cli.error("merge", "-o", "out.h5", *inputs)
    assert set(cli.folder.iterdir()) == before
    return message


@pytest.mark.parametrize("output", FORMATS)
def test_every_axis_and_storage_that_hist_writes(cli, output):
    a, b = (
        {
            f"{kind}-{storage}": filled(axis, values, storage, seed)
            for kind, (axis, _, values) in AXES.items()
            for storage in STORAGES
        }
        for seed in (1, 2)
    )
    sparse = {name: uhi.io.to_sparse(one._to_uhi_()) for name, one in b.items()}
    dense_as, sparse_as = FORMATS if output == "h5" else FORMATS[::-1]
    inputs = cli.save(f"a.{dense_as}", a), cli.save(f"b.{sparse_as}", sparse)
    cli("merge", "-o", f"sum.{output}", *inputs)
    merged = cli.load(f"sum.{output}")
    assert merged.keys() == a.keys()
    for name, document in merged.items():
        expected = to_hist(a[name]._to_uhi_()).reset() + a[name] + b[name]
        assert_same(to_hist(document), expected, 1e-9 if "mean" in name else 0)


@pytest.mark.parametrize("bins", [2, 400_000], ids=["small", "chunked"])
def test_labels_line_up(cli, bins):
    def make(fixed, labels):
        axes = StrCategory(fixed), Regular(bins, 0, 1), StrCategory([], growth=True)
        return hist.Hist(*axes).fill(["u", "v", "other"], [0.1, 0.9, 2], labels)

    a = cli.save("a.h5", {"h": make(["u", "v"], ["p", "q", "q"])})
    b = cli.save("b.h5", {"h": make(["v", "u"], ["r", "p", "q"])})
    expected = make(["u", "v"], ["p", "q", "q"])
    expected.fill(["u", "v", "other"], [0.1, 0.9, 2], ["r", "p", "q"])
    cli("merge", "-o", a, a, b)
    cli("merge", "-o", "copy.json", a)
    for name in a, "copy.json":
        assert_same(to_hist(cli.load(name)["h"]), expected)


def test_more_than_fits_in_memory(cli):
    histogram = hist.Hist.new.Reg(3000, 0, 1).Reg(3000, 0, 1).Double()
    histogram.view(flow=True)[...] = np.arange(3002**2).reshape(3002, -1) % 7
    with h5py.File(cli.folder / "0.h5", "w") as file:
        uhi.io.hdf5.write(file, histogram, min_compress_elements=10**9)
    for i in "123":
        (cli.folder / f"{i}.h5").hardlink_to(cli.folder / "0.h5")
    cli("merge", "--count-copies", "-o", "sum.h5", *(f"{i}.h5" for i in "0123"))
    assert np.array_equal(
        cli.load("sum.h5")["histogram"]["storage"]["values"], 4 * histogram.view(flow=True)
    )


def test_names_are_text(cli):
    names = ["z", ".", "..", "a/b", "/", "a%2Fb", "µ \x1b[0m"]
    one = hist.Hist.new.Reg(1, 0, 1).Double()
    cli("merge", "-o", "a.h5", cli.save("a.json", dict.fromkeys(names, one)))
    assert len(cli.load("a.h5")) == len(names)
    cli("merge", "-o", "b.json", "a.h5")
    assert list(cli.load("b.json")) == names


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"h": hist.Hist.new.Reg(2, 0, 2).StrCat(["a"]).Int64()}, "axis 0 differs in its edges"),
        ({"h": hist.Hist.new.Reg(2, 0, 1).StrCat(["b"]).Int64()}, "axis 1 differs in its labels"),
        ({"h": hist.Hist.new.Reg(2, 0, 1).StrCat(["a"]).Double()}, "storage differs"),
        ({"h": hist.Hist.new.Reg(2, 0, 1).Int64()}, "number of axes"),
        (None, "could pass 2^63"),
    ],
)
def test_inputs_that_cannot_be_added(cli, other, cause):
    first = {"h": hist.Hist.new.Reg(2, 0, 1).StrCat(["a"]).Int64()}
    first["h"][0, 0] = 2**62
    message = refused(cli, cli.save("a.h5", first), cli.save("b.json", other or first))
    assert message.startswith("binfleet: b.json: ")
    assert cause in message


@pytest.mark.parametrize(
    ("storage", "cause"),
    [
        ({"values": [1, 2, 3]}, "shape (3), and needs (2)"),
        ({"values": [[1], 2]}, "differing shapes"),
        ({"values": [1, "2"]}, "must hold numbers"),
        ({"values": [1, 0.5]}, "not a 64-bit integer"),
        ({"values": [1], "index": [[2]]}, "bin 2 of axis 0"),
        ({"values": [1, 1], "counts": [1, 1]}, "does not belong"),
    ],
)
def test_bad_arrays(cli, storage, cause):
    bare = {"uhi_schema": 1, "axes": [{"type": "boolean"}], "storage": {"type": "int"} | storage}
    assert cause in refused(cli, cli.write("bad.json", json.dumps(bare)))


def test_ledgers_unite_and_may_not_overlap(cli):
    cli("merge", "-o", "base.json", cli.save("h.json", {"h": hist.Hist.new.Bool().Double()}))

    def with_task(name, start, stop):
        document = cli.load("base.json")
        ledger = json.dumps([{"name": "a.root", "start": start, "stop": stop}])
        document["h"]["writer_info"]["binfleet"]["ledger"] = ledger
        return cli.save(name, document)

    cli("merge", "-o", "ab.h5", with_task("a.json", 0, 5), with_task("b.json", 5, 9))
    ledger = json.loads(cli.load("ab.h5")["h"]["writer_info"]["binfleet"]["ledger"])
    assert [(task["start"], task["stop"]) for task in ledger] == [(0, 5), (5, 9)]
    assert "b.json: skipped" in cli("merge", "-o", "ab.h5", "ab.h5", "b.json")
    cli("merge", "-o", "bd.h5", "b.json", with_task("d.json", 9, 11))
    assert "'a.root' (entries [5, 9)) would count twice" in refused(cli, "ab.h5", "bd.h5")
    assert "overlap" in refused(cli, "ab.h5", with_task("c.json", 8, 12))


def test_damage_is_noticed(cli):
    histogram = hist.Hist.new.Reg(999, 0, 1).StrCat(["needle"]).Double()
    histogram.fill(np.random.default_rng(1).random(999), "needle")
    cli("merge", "-o", "good.h5", cli.save("h.json", {"h": histogram}))
    good = (cli.folder / "good.h5").read_bytes()
    with h5py.File(cli.folder / "good.h5") as file:
        chunk = file["h/storage/values"].id.get_chunk_info(0)
    for at in chunk.byte_offset + chunk.size // 2, good.index(b"needle"), good.index(b"underflow"):
        cli.write("bad.h5", good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        message = refused(cli, "bad.h5")
        assert "bad.h5: " in message
        assert "damaged" in message
    assert "truncated" in refused(cli, cli.write("bad.h5", good[:-9]))
    assert "not JSON" in refused(cli, cli.write("bad.json", '{"h": {"uhi_schema": 1'))


def test_uhi_fixtures(cli, shared_dir):
    folder = shared_dir / "data" / "uhi"
    valid = sorted(folder.glob("valid/*.json"))
    assert valid
    for path in valid:
        cli("merge", "--force", "-o", "out.h5", path)
        ours = cli.load("out.h5")
        for name, theirs in json.loads(path.read_text()).items():
            assert np.allclose(to_hist(ours[name]).values(True), to_hist(theirs).values(True))
    for name, cause in [
        ("metadata_nested", "metadata 'one' must be"),
        ("missing_axis", "'axes' is missing"),
        ("missing_storage", "'storage' is missing"),
    ]:
        assert cause in refused(cli, folder / "invalid" / f"{name}.json")


def test_output_keeps_its_link_and_stays_private(cli):
    histograms = {"h": hist.Hist.new.Bool().Double().fill([True])}
    one = cli.save("one.json", histograms)
    (cli.folder / "store").mkdir()
    stored = cli.folder / cli.save("store/sum.h5", histograms)
    stored.chmod(0o600)
    (cli.folder / "link.h5").symlink_to("store/sum.h5")
    cli("merge", "-o", "link.h5", "link.h5", one)
    assert (cli.folder / "link.h5").is_symlink()
    assert list(cli.load("store/sum.h5")["h"]["storage"]["values"]) == [0, 2]
    assert stored.stat().st_mode & 0o777 == 0o600


def test_pipes_and_folders_are_named_as_such(cli):
    one = cli.save("one.json", {"h": hist.Hist.new.Bool().Double()})
    os.mkfifo(cli.folder / "pipe.json")
    (cli.folder / "folder.h5").mkdir()
    assert "pipe.json: it is a pipe" in refused(cli, one, "pipe.json")
    assert refused(cli, "folder.h5") == "binfleet: folder.h5: Is a directory\n"
    for output in "pipe.json", "folder.h5":
        assert f"{output} exists, and is not a file" in cli.error("merge", "-o", output, one)
