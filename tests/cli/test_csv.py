"""CSV as people save it, and CSV that is wrong."""

import hist
import numpy as np
import pytest
from program import assert_same

CLEAN = "x,n,tag,note\n0.5,1,a,-\n2.25,2,b,-\n-1e-3,2,a,-\n1.125,7,b c,-\n"
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, BODY = CLEAN.split("\n", 1)

FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"')
    .replace("2.25", '"2,25"')
    .replace("1.125", '"1,125"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and quotes": '\ufeff"x","n","tag","note"\n' + BODY,
    "padded": CLEAN.replace(",", " , "),
    "padded within quotes": '" x ","n ",tag,note\n' + BODY,
    "upper case": HEADER.upper() + "\n" + BODY,
    "exact case wins": "x,n,tag,X\n" + BODY,
    "titles": 'Run 3, "good" events\n\nx\nmade today,,,\n' + CLEAN,
    "excel hint": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "wrapped header": 'x,n,tag,"a\nnote"\n' + BODY,
    "whole floats": CLEAN.replace(",2,", ",2.0,").replace(",7,", ",+7e0,"),
}

# The file, the line that the error names, and its cause.
FAULTS = {
    "empty": ("", 1, "the file is empty"),
    "unknown column": ("y,n,tag,note\n" + BODY, 1, "no column 'x' for an axis of histogram 'h'"),
    "below a title": ("Title\nx;m;tag\n", 2, "the columns are 'x', 'm', 'tag'"),
    "no header": (BODY, 1, "no column 'x'"),
    "twice": ("x,n,tag,x\n" + BODY, 1, "ambiguous: it could be column 1 or column 4"),
    "two cases": ("x,n,Tag,TAG\n" + BODY, 1, "column 'tag' is ambiguous"),
    "two separators": ("x,n,tag,;x;n;tag\n", 1, "the separator is ambiguous"),
    "word": (CLEAN + "abc,1,a,-\n", 6, "'abc' is not a number"),
    "unit": (CLEAN + "1.5 GeV,1,a,-\n", 6, "'1.5 GeV' is not a number"),
    "gap": (CLEAN + ",1,a,-\n", 6, "is empty"),
    "short": (CLEAN + "1,1,a\n", 6, "the row has 3 fields, but the header on line 1 has 4"),
    "long": (CLEAN + "1,5,1,a,-\n", 6, "the row has 5 fields"),
    "open quote": (CLEAN + '1,1,"a,-\n2,2,b,-\n', 6, "a quote is not closed"),
    "open quote, then another": (CLEAN + '1,1,"a,-\n2,2,"b",-\n', 6, "a quote is not closed"),
    "open quote in the header": ('"x,n,tag,note\n' + BODY, 1, "a quote is not closed"),
    "open quote in a large file": (CLEAN + '"' + BODY * 200_000, 6, "or the row is longer"),
    "fraction": (CLEAN + "1,1.5,a,-\n", 6, "'1.5' is not an integer"),
    "huge integer": (CLEAN + f"1,{2**63},a,-\n", 6, "too large"),
    "thousands": (SEMICOLONS + "1.234,5;1;a;-\n", 6, "thousands separators"),
    "two marks": (SEMICOLONS + "1,234;1;a;-\n", 6, "has a comma, but '0.5' on line 2 has a point"),
    "comma or thousands": ("x;n;tag\n12;1;a\n1,234;1;a\n", 3, "'1,234' is ambiguous"),
    "point or thousands": ("x;n;tag\n1.234;1;a\n", 2, "'1.234' is ambiguous"),
    "points beside commas": ("x\tn\ttag\ty\n1.234\t1\ta\t0,5\n", 2, "'1.234' is ambiguous"),
    "joined files": (CLEAN + CLEAN, 6, "repeats the header"),
    "sorted with its header": (BODY + CLEAN, 1, "a row of data stands above the header"),
    "crlf lines": ((CLEAN + "\nabc,1,a,-\n").replace("\n", "\r\n"), 7, "not a number"),
    "cr lines": ((CLEAN + "\nabc,1,a,-\n").replace("\n", "\r"), 7, "not a number"),
    "lines within a field": (CLEAN + '1,1,a,"\n\r\n"\nabc,1,a,-\n', 9, "not a number"),
    "latin-1": ((CLEAN + "1,1,é,-\n").encode("latin-1"), 6, r"'\xe9' is a label that is not UTF-8"),
    "utf-16": (CLEAN.encode("utf-16"), 1, "not UTF-8"),
    "late": (CLEAN + BODY * 100_000 + "abc,1,a,-\n", 400_006, "not a number"),
}


@pytest.fixture
def empty(cli, book):
    template = hist.Hist.new.Reg(24, -1, 2.5, name="x").Int(0, 5, name="n")
    template = template.StrCat([], name="tag", growth=True).Int64()
    cli.book(book, {"h": template})
    return template


@pytest.mark.parametrize("form", FORMS)
def test_form(cli, book, empty, form):
    assert "counted 4 rows" in cli("fill", book, cli.write("rows.csv", FORMS[form]))
    expected = empty.fill([0.5, 2.25, -1e-3, 1.125], [1, 2, 2, 7], ["a", "b", "a", "b c"])
    assert_same(cli.read(book), expected)


@pytest.mark.parametrize("fault", FAULTS)
def test_fault(cli, book, empty, fault):
    content, line, cause = FAULTS[fault]
    message = cli.error("fill", book, cli.write("rows.csv", content))
    assert message.startswith(f"binfleet: rows.csv:{line}: ")
    assert cause in message
    assert_same(cli.read(book), empty)
    assert cli("tasks", book) == ""


def read_weights(cli, book, content, *options):
    """The weights of a file's rows, which are numbered in its column i."""
    cli("book", book, "h=i:intcat")
    cli("fill", book, "--weight", "w", *options, stdin=content.encode())
    return cli.json("show", book)["storage"]["values"]


def test_numbers_are_pythons(cli, book):
    texts = ["+1.5", ".5", "5.", "1E3", "1_000.2_5", "inf", "-Infinity", "+NaN", "1e400", "-1e400"]
    texts += ["1e-400", "4.9e-324", "2.2250738585072011e-308", "9007199254740993", "007"]
    texts += ["1.00000000000000011102230246251565404236316680908203125001"]
    texts += [repr(x) for x in np.exp(np.random.default_rng(4).normal(0, 99, 500)).tolist()]
    content = "i,w\n" + "".join(f"{i},{text}\n" for i, text in enumerate(texts))
    np.testing.assert_array_equal(read_weights(cli, book, content), [float(t) for t in texts])


@pytest.mark.parametrize("text", ["0x10", "1e", "+-1", "++1", "nan(1)", "1__0", "_1", "1 2", "."])
def test_what_python_refuses_is_refused(cli, book, text):
    with pytest.raises(ValueError, match="could not convert"):
        float(text)
    cli("book", book, "h=x:1:0:1")
    assert "is not a number" in cli.error("fill", book, stdin=f"x\n{text}\n".encode())


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("i,w\n0,1.234\n", []),
        ("i\tw\n0\t1.234\n", []),
        ("i;w;other\n0;1,234;0,5\n", []),
        ("i;w\n0;1,234\n", ["--decimal", "comma"]),
        ("i;w\n0;1.234\n", ["--decimal", "point"]),
        ("i,w,;i;w\n0,1.234,\n", ["--separator", "comma"]),
    ],
)
def test_doubt_is_settled(cli, book, content, options):
    assert read_weights(cli, book, content, *options) == [1.234]


def test_one_column_of_decimal_commas(cli, book):
    cli("book", book, "h=x:2:0:1:noflow")
    assert "pass --decimal comma" in cli.error("fill", book, stdin=b"x\n0,75\n")
    cli("fill", book, "--decimal", "comma", stdin=b"x\n0,75\n")
    assert cli.json("show", book)["storage"]["values"] == [0, 1]


def test_one_column_cannot_serve_two_names(cli, book):
    cli("book", book, "h=m:2:0:1,M:2:0:1")
    assert "it could be 'm' or 'M'" in cli.error("fill", book, stdin=b"M\n0.5\n")


def test_fractional_weight_for_int64(cli, book):
    cli("book", book, "h=x:2:0:1", "--storage", "int64")
    message = cli.error("fill", book, "--weight", "w", stdin=b"x,w\n0,1\n0,0.5\n")
    assert "stdin:3: column 'w', for the weight of int64 histogram 'h'" in message
    assert "'0.5' is not an integer" in message
    assert "0 entries" in cli("show", book)


def test_a_missing_value_in_a_file_of_one_column_is_no_empty_row(cli, book):
    cli("book", book, "h=x:2:0:2")
    assert ":3: column 'x'" in cli.error("fill", book, stdin=b'x\n0.5\n""\n1.5\n')
    assert "counted 2 rows" in cli("fill", book, stdin=b"x\n0.5\n\n1.5\n")
