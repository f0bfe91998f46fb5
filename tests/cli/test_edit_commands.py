"""add, remove, reset, drop and coverage."""

import hist


def test_fill_does_only_what_an_edit_left_to_do(cli, book):
    cli.write("a.csv", "x,y\n0.1,0.9\n0.2,0.8\n")
    cli("book", book, "x=x:2:0:1")
    cli("fill", book, "a.csv")
    assert cli("add", book, "x=x:2:0:1", "y=y:2:0:1") == f"added 1 histogram to {book}\n"
    assert "histogram 'y'" in cli.error("add", book, "y=y:3:0:1")
    assert cli.json("coverage", book) == {"x": 1, "y": 0}
    assert cli("coverage", book).splitlines()[2].split() == ["y", "0", "of", "1"]
    marked = [line.split()[0] for line in cli("ls").splitlines() if line.endswith("0 of 1")]
    assert [name for name in marked if name.startswith(book)] == [f"{book}/y"]
    assert cli("show", f"{book}/y").endswith("filled by 0 of 1 task\n")

    for edit in (), ("reset", book, "x"):
        if edit:
            assert cli(*edit) == f"reset x in {book}\n"
        assert "counted 2 rows" in cli("fill", book, "a.csv")
        assert "skipped" in cli("fill", book, "a.csv")
        assert [cli.read(f"{book}/{name}").values().tolist() for name in "xy"] == [[2, 0], [0, 2]]
    assert "filled by" not in cli("show", f"{book}/y")

    assert cli("remove", book, "x") == f"removed x from {book}\n"
    assert "skipped" in cli("fill", book, "a.csv")
    assert "no histogram 'x'" in cli.error("reset", book, "x")
    cli("remove", book, "y")
    assert f"{book}/ " in cli("ls")
    assert "has no histograms" in cli.error("snapshot", book, "-o", "empty.h5")


def test_a_dropped_file_may_be_rewritten(cli, book):
    template = hist.Hist.new.StrCat([], name="p", growth=True).IntCat([], name="year", growth=True)
    cli.book(book, {"h": template.Double()})
    cli.write("a.csv", "p,year\na=b,17\n")
    cli.write("b.csv", "p,year\n17,18\n")
    cli("fill", book, "a.csv", "b.csv")
    cli.write("a.csv", "p,year\na=b,17\na=b,17\n")
    assert "drop its labels" in cli.error("fill", book, "a.csv")
    dropped = cli("drop", book, "p=a=b", "year=17")
    assert dropped == f"dropped p='a=b', year=17 from {book}, which keeps 1 task\n"
    cli("fill", book, "a.csv", "b.csv")
    assert cli.read(book).values().tolist() == [[2, 0], [0, 1]]
    assert "AXIS=LABEL" in cli.error("drop", book, "p")
    assert "label 'c'" in cli.error("drop", book, "p=c")
