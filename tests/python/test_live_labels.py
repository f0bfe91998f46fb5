"""Indices of a growing axis are resolved at each read, on the same cut as the cells."""

import pickle

import hist
import numpy as np
import pytest
from same_hist import assert_same

import binfleet

pytestmark = pytest.mark.filterwarnings("ignore:List indexing selection is experimental")


def template():
    return hist.Hist.new.Reg(2, 0, 2, name="x").StrCat([], growth=True, name="s").Weight()


def last(axis):
    return len(axis) - 1


def test_patterns_match_as_in_hist():
    rng = np.random.default_rng(0)

    def text(characters, length):
        return "".join(rng.choice(list(characters), rng.integers(length)))

    labels = list(dict.fromkeys(text("abé𝜏-]![^\\\n", 4) for _ in range(400)))
    expected = template().fill(0.5, labels, weight=np.arange(len(labels)))
    actual = binfleet.Hist(expected)
    patterns = [text("aaé𝜏**?[[]]-!^\\", 7) + "*" * (i % 2) for i in range(600)]
    patterns += ["[a-é]*", "[!a-b]?", "[]-a]*", "[a-]*", "[b-a]*", "[!]]*", "[a-b-é]*", "*[!]"]
    patterns += [["?", "a*", "a"], ["b*", "[a]"], ["a*", "missing"], ["none*", "a"]]
    for pattern in filter(lambda one: set("*?") & set("".join(one)), patterns):
        try:
            wanted = expected[:, pattern]
        except (KeyError, ValueError) as refusal:
            with pytest.raises(type(refusal)):
                actual[:, pattern]
        else:
            assert_same(actual[:, pattern].to_hist(), wanted)


@pytest.mark.parametrize(
    "select",
    [
        lambda a, b, c: a[:, "tt*"],
        lambda a, b, c: a[:, "tt*"][:, 1:][:, sum],
        lambda a, b, c: a[:, "tt*"][:, sum] + 2 * b[:, ["w*", "ttZ"]][:, sum],
        lambda a, b, c: (a + b)[:, ["w*", "tt*"]],
        lambda a, b, c: (a + b)[:, -1],
        lambda a, b, c: (a + b)[:, 1::sum],
        lambda a, b, c: (c + (b + a)[:, 1:])[:, 2:],
        lambda a, b, c: ((a + b)[:, "tt*"] + (b + c)[:, "w*"])[:, -2],
        lambda a, b, c: a[:, last],
        lambda a, b, c: (a + b)[:, :last][:, last] + c[:, last],
    ],
)
def test_a_selection_follows_new_labels(new_book, select):
    book = new_book(dict.fromkeys("abc", template()))
    copies = {name: template() for name in book}
    selection = select(*book.values())
    for round_, labels in enumerate(
        [
            {"a": ["ttH", "data", "ttW"], "b": ["wjets", "ttZ"], "c": ["qcd", "ww"]},
            {"a": ["ttH", "tttt", "ww"], "b": ["wz", "ttH", "ttbar"], "c": ["ttH", "wg"]},
        ]
    ):
        for i, (name, new) in enumerate(labels.items()):
            for h in book[name], copies[name]:
                h.fill(0.5, new, weight=np.arange(len(new)) + 10 * i + 100 * round_ + 1)
        for one in selection, pickle.loads(pickle.dumps(selection)):
            assert_same(one.to_hist(), select(*copies.values()))
            assert list(one.axes) == list(select(*copies.values()).axes)
        assert binfleet.Hist(selection) == select(*map(binfleet.Hist, copies.values()))


def test_positions_in_a_reproducible_sum_follow_its_sorted_labels(new_book):
    book = new_book(dict.fromkeys("ab", template()), reproducible=True)
    first = (book["a"] + book["b"])[:, 0]
    book["a"].fill(0.5, "m", weight=1)
    book["b"].fill(0.5, "d", weight=2)
    assert first.sum().value == 2


def test_a_pattern_raises_until_a_label_matches(new_book):
    h = new_book({"h": template()})["h"]
    top = h[:, "tt*"]
    with pytest.raises(ValueError, match="no label matches 'tt\\*'"):
        top.sum()
    h.fill(0.5, "ttH")
    assert top.sum().value == 1
    with pytest.raises(ValueError, match="string labels"):
        h["*", :].sum()


def test_a_label_that_comes_during_a_read_is_given_to_the_locator(new_book):
    h = new_book({"h": template()})["h"].fill(0.5, "first")

    def overtaken(axis):
        if len(axis) == 1:
            h.fill(0.5, ["first", "second"], weight=[10, 100])
        return last(axis)

    def always_overtaken(axis):
        h.fill(0.5, f"label {len(axis)}")
        return 0

    assert h[sum, overtaken].value == 100
    with pytest.raises(binfleet.UnavailableError, match="new labels"):
        h[sum, always_overtaken]


def test_a_locator_assigns():
    h = binfleet.Hist(template()).fill(0.5, ["a", "b"])
    h[1, last] = (3, 4)
    assert h.values().tolist() == [[1, 1], [0, 3]]
