"""What users' code and their pickles rely on. A later version may add to it, but not change it."""

import pickle
import pickletools

import hist
import pytest

import binfleet

READS = "axes counts density kind nan_bin ndim poisson_nll project subtract sum to_hist values "
READS += "to_coo variances without dot group max min rss scale show stack "
READS += "plot plot1d plot2d plot2d_full plot_pie plot_pull plot_ratio"
FILLS = "fill fill_flattened"
FLEET = "address book books drain restore retire status"
BOOK = "delete get items keys missing name reset snapshot task tasks to_hists values"
MEMBERS = {
    "Book": f"{BOOK} add coverage drop remove",
    "Coo": "axes cells count index indices shape",
    "Fleet": FLEET,
    "Hist": f"{READS} {FILLS} copy device spec synchronize",
    "Histogram": f"{READS} {FILLS} book name spec",
    "LocalFleet": f"{FLEET} close",
    "OfflineBook": f"{BOOK} add close coverage drop remove save",
    "Selection": READS,
    "Spec": "axes label max_weight metadata name nanflow reproducible storage_type",
    "Task": "abandon bytes_sent commit counted duplicate key",
    "TaskHistogram": FILLS,
}

# `book["h"][2j:, "a"] * 2` in the form of version 0.1.0, with ADDRESS, NAME and ID to fill in.
SELECTION = (
    b"cbinfleet\nSelection\n)\x81(l("
    b"cbinfleet\nHistogram\n(cbinfleet\nBook\n("
    b"cbinfleet._connection\n_unpickle\n(VADDRESS\nF30.0\nV\nV\ntR"
    b"(VNAME\nIID\nI1\nttRVh\ntR"
    b"(I0\nt"
    b"((I1\nVpick\n((Vat\nVa\nI0\ntlI1\nt(I0\nVslice\n((Vat\nI2\nI0\ntNlI1\ntl"
    b"F2.0\nI00\ntab."
)


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_package_shows_only_what_it_lists():
    assert public(binfleet) - {"coffea", "dask"} == set(binfleet.__all__)


@pytest.mark.parametrize("name", MEMBERS)
def test_the_members_of_a_class(name):
    assert public(getattr(binfleet, name)) == set(MEMBERS[name].split())


def test_handles_are_not_made_by_hand():
    with pytest.raises(TypeError, match="connect"):
        binfleet.Fleet("127.0.0.1:7460")
    with pytest.raises(TypeError, match="Hist takes axes"):
        binfleet.Histogram(hist.axis.Boolean(), hist.axis.Boolean())


@pytest.fixture
def histogram(new_book):
    template = hist.Hist.new.Reg(4, 0, 4, name="x").StrCat([], growth=True, name="s").Double()
    return new_book({"h": template})["h"].fill([0.5, 2.5], "a")


def test_pickles_name_one_private_module(fleet, histogram):
    things = [fleet, fleet.status(), fleet.books(), histogram[::2j, ["a"]], histogram.spec]
    things += [binfleet.Hist(histogram), binfleet.TaskKey("a"), binfleet.OutOfRangeError("a")]
    operations = pickletools.genops(pickle.dumps(things, protocol=2))
    named = {argument for operation, argument, _ in operations if operation.name == "GLOBAL"}
    private = {name for name in named if name.startswith("binfleet.")}
    assert private == {"binfleet._connection _unpickle"}


def test_a_selection_of_the_first_version_loads(fleet, histogram):
    name, book_id, _ = histogram.book._ref
    pickled = SELECTION.replace(b"IID", b"I%d" % book_id).replace(b"NAME", name.encode())
    selection = pickle.loads(pickled.replace(b"ADDRESS", fleet.address.encode()))
    assert selection.values().tolist() == [2, 0]
