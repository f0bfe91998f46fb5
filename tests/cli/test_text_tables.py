"""What np.savetxt writes, and compressed text."""

import bz2
import gzip
import io
import lzma

import hist
import numpy as np
import pyarrow as pa
import pytest
from program import assert_same

RNG = np.random.default_rng(0)
ROWS = np.c_[RNG.normal(size=200), RNG.integers(-1, 6, 200), RNG.integers(1, 9, 200) / 4]

SAVED = {
    "header": {"header": "x n w"},
    "commas": {"header": "x,n,w", "delimiter": ","},
    "commas in the header alone": {"header": "x, n, w"},
    "commas in the data alone": {"header": "x n w", "delimiter": ","},
    "tabs": {"header": "x\tn\tw", "delimiter": "\t"},
    "no mark": {"header": "x n w", "comments": ""},
    "no blank": {"header": "x n w", "comments": "#"},
    "titles": {"header": 'w n x\nRun "3\n\nx n w\nGeV 1 1', "footer": 'the "end\n\n1 2 3'},
    "aligned": {"header": "   x   n   w", "fmt": "%30.18e", "newline": " \r\n"},
}
CODECS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda text: pa.compress(text, "zstd", asbytes=True),
}


def saved(rows=ROWS, **options):
    buffer = io.BytesIO()
    np.savetxt(buffer, rows, **options)
    return buffer.getvalue()


@pytest.fixture
def expected(cli, book):
    template = hist.Hist.new.Reg(10, -2, 2, name="x").Int(0, 5, name="n").Weight()
    cli.book(book, {"h": template})
    return template.fill(ROWS[:, 0], ROWS[:, 1].astype(int), weight=ROWS[:, 2])


@pytest.mark.parametrize("form", SAVED)
def test_savetxt(cli, book, expected, form):
    assert "counted 200 rows" in cli("fill", book, "--weight=w", stdin=saved(**SAVED[form]))
    assert_same(cli.read(book), expected)


@pytest.mark.parametrize("options", [{}, {"delimiter": ";"}, {"header": "a b c", "footer": "end"}])
def test_columns_without_names(cli, book, expected, options):
    fill = "fill", book, "--weight=w", cli.write("rows.txt", saved(**options))
    assert "--columns" in cli.error(*fill)
    assert "does not have the 2 fields" in cli.error(*fill, "--columns=x,n")
    assert "counted 200 rows" in cli(*fill, "--columns=x,n,w")
    assert "skipped" in cli(*fill, "--columns=x,n,w")
    assert "other contents" in cli.error(*fill, "--columns=w,n,x")
    assert_same(cli.read(book), expected)


def test_a_lone_column_needs_no_name_but_must_not_have_another(cli, book):
    cli("book", book, "h=x:10:-2:2")
    assert "the columns are 'pt'" in cli.error("fill", book, stdin=saved(ROWS[:, 0], header="pt"))
    cli("fill", book, stdin=saved(ROWS[:, 0]))
    assert_same(cli.read(book), hist.Hist.new.Reg(10, -2, 2, name="x").Double().fill(ROWS[:, 0]))


@pytest.mark.parametrize(
    "text",
    [
        "# p x\n#mu 1\n# note\ne 1\n#",
        'p x\n"#mu"\t1\n  e 1',
        "p,x\n#mu,1\ne,1",
        "#title\n#p,x\n#mu,1\ne,1",
        "#id,p,x\n#1,#mu,1\n#2,e,1",
        "# x,p\np,x\n#mu,1\ne,1",
    ],
)
def test_a_label_may_start_with_the_mark(cli, book, text):
    cli("book", book, "h=p:strcat,x:1:0:2")
    assert "counted 2 rows" in cli("fill", book, stdin=text.encode())
    assert list(cli.read(book).axes["p"]) == ["#mu", "e"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# a x n w\n1 1 1 1\n#1 1 1 1\n", ":3: the line could be a row or a comment"),
        ("# x n w\n1 1 1\n# n x w\n1 1 1\n", ":3: the comment names the columns in another order"),
        ("# x n w a\n# by n x w\n1 1 1 1\n", "lines 1 and 2 could each be the header"),
        ("# x n w\n1 1 1\n1 1\n", ":3: the row has 2 fields, but the first row has 3"),
        ("# x n w\n1 1.5e+00 1\n", ":2: column 'n'"),
        ("# x m w\n1 1 1\n", "the columns are 'x', 'm', 'w'"),
        ("x m w\n1 1 1\n", "the columns are 'x', 'm', 'w'"),
        ("x,n,w\n1,1,1\n#N/A,1,1\n", "'#N/A' is not a number"),
    ],
)
def test_faults(cli, book, expected, text, cause):
    assert cause in cli.error("fill", book, "--weight=w", stdin=text.encode())
    assert cli("tasks", book) == ""


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_text_counts_as_the_text(cli, installed, book, expected, codec):
    text = saved(header="x n w")
    packed = CODECS[codec](text[:999]) + CODECS[codec](text[999:])
    fill = "fill", book, "--weight=w"
    for damaged in packed[:-3], packed[: len(packed) // 2]:
        assert "cut short" in installed.error(*fill, stdin=damaged)
        assert "cut short" in installed.error(*fill, "--key=k", stdin=damaged)
    assert cli("tasks", book) == ""
    assert "counted 200 rows" in installed(*fill, cli.write("rows", packed))
    assert "skipped" in installed(*fill, stdin=text)
    assert_same(cli.read(book), expected)


def test_gzip_streams_without_python(cli, book, expected):
    packed = gzip.compress(saved(header="x n w") * 300, 1)
    fill = "fill", book, "--weight=w", "--key=k"
    assert "damaged" in cli.error(*fill, stdin=packed + b"1 1 1\n")
    assert "damaged" in cli.error(*fill, stdin=packed[:-8] + bytes(4) + packed[-4:])
    assert "pip install" in cli.error(*fill, stdin=lzma.compress(b"x n w\n"))
    assert "counted 60,000 rows" in cli(*fill, stdin=packed)
    assert np.array_equal(cli.read(book).values(flow=True), 300 * expected.values(flow=True))
