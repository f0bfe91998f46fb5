import json

import hist
import pytest
import uhi.io.json

AXIS = {"type": "regular", "bins": 2, "lower": 0, "upper": 1}
AXIS |= {"underflow": False, "overflow": False, "circular": False}


def spec(axis=None, **members):
    histogram = {"uhi_schema": 1, "axes": [AXIS | (axis or {})], "storage": {"type": "int"}}
    return json.dumps({"h": histogram | members})


def names(cli):
    return [entry["name"] for entry in cli.json("ls")]


BAD_SPECS = {
    "not JSON: parse error at line 2": '{"h":\n{]',
    "expected histograms by name": json.dumps(json.loads(spec())["h"]),
    "expected an object": '{"h": [1, [2, [3]]]}',
    "two histograms are named 'h'": f"{spec()[:-1]}, {spec()[1:]}",
    "'uhi_schema' is 2": spec(uhi_schema=2),
    "'axes' must be a list": spec(axes=3),
    "axis 0: unknown type 'hexagonal'": spec({"type": "hexagonal"}),
    "'bins' must be a 64-bit integer": spec({"bins": 2.5}),
    "'lower' must be a number": spec({"lower": "0"}),
    "'edges' is missing": spec({"type": "variable"}),
    "unknown key 'growth'": spec({"growth": True}),
    "metadata 'a' must be": spec(metadata={"a": {"b": 1}}),
    "unknown storage 'float'": spec(storage={"type": "float"}),
    "needs at least one bin": spec({"bins": 0}),
    "a growing axis is neither circular": spec(
        {"circular": True, "writer_info": {"boost-histogram": {"growth": True}}}
    ),
    "'h' is filled": spec(storage={"type": "int", "index": [[1]], "values": [3]}),
}


@pytest.mark.parametrize("cause", BAD_SPECS)
def test_bad_spec(cli, book, cause):
    assert cause in cli.error("book", book, "--spec", cli.write("bad.json", BAD_SPECS[cause]))
    assert book not in names(cli)


def test_filled_template_is_refused(cli, book):
    filled = hist.Hist.new.Reg(3, 0, 1).Reg(2, 0, 1).Weight().fill([0.5], [0.5])
    cli.write("filled.json", json.dumps({"h": filled}, default=uhi.io.json.default))
    assert "filled.json: histogram 'h' is filled" in cli.error("book", book, "--spec=filled.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "needs --spec"),
        (["--spec", "absent.json"], "absent.json: No such file"),
        (["x:1:0:1:pow=2"], "NAME=AXIS"),
        (["h=x"], "expected NAME:BINS:START:STOP"),
        (["h=x:1.5:0:1"], "'1.5' is not an integer"),
        (["h=x:2:0:one"], "'one' is not a number"),
        (["h=x:2:1:9:log:sqrt"], "'sqrt' is not an option"),
        (["h=x:2:0:1:log"], "after the transform"),
        (["h=x:edges:1:0"], "ascending"),
        (["h=x:bool,x:bool"], "two axes are named 'x'"),
    ],
)
def test_bad_arguments(cli, book, arguments, cause):
    assert cause in cli.error("book", book, *arguments)
    assert book not in names(cli)


def test_exist_ok_compares_and_keeps(cli, book):
    cli("book", book, "h=x:2:1:9:log,c:strcat")
    cli("fill", book, stdin=b"x,c\n2,a\n")
    assert "exists" in cli.error("book", book, "h=x:2:1:9:log,c:strcat")
    cli("book", book, "h=x:2:1:9:log,c:strcat", "--exist-ok")
    assert book in cli.error("book", book, "h=x:3:1:9:log,c:strcat", "--exist-ok")
    assert cli.read(book).sum() == 1


def test_uhi_fixtures(cli, book, shared_dir):
    folder = shared_dir / "data" / "uhi"
    for name, cause in [
        ("invalid/metadata_nested", "metadata 'one' must be"),
        ("invalid/missing_axis", "'axes' is missing"),
        ("invalid/missing_storage", "'storage' is missing"),
        ("valid/sparse", "is filled"),
        ("valid/mean", "is filled"),
    ]:
        assert cause in cli.error("book", book, "--spec", folder / f"{name}.json")
    assert "5 histograms" in cli("book", book, "--spec", folder / "valid/empty_storage.json")


def test_too_many_transformed_bins_are_refused(cli, book):
    histograms = [f"h{i}=x:800000:1:10:log" for i in range(3)]
    assert "transformed axes have 2400000 bins" in cli.error("book", book, *histograms)


def test_the_most_cells_that_a_histogram_may_have(cli, book):
    axes = "h=x:65536:0:1:noflow,y:65536:0:1:noflow,z:65535:0:1:noflow,t:{}:0:1:noflow"
    assert "span more cells" in cli.error("book", book, axes.format(65538))
    cli("book", book, axes.format(65537))
    assert f"{2**64 - 2**32:,}" in cli("ls")
    assert "to_coo()" in cli.error("show", book, "--json")
