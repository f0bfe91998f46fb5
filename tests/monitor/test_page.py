"""The page in headless Chromium."""

import re
import shutil
from urllib.parse import parse_qsl, urlencode, urlsplit

import hist
import numpy as np
import pytest
from hist import axis, storage
from monitored import HTTP, Monitored
from playwright.sync_api import expect, sync_playwright

import binfleet

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
expect.set_options(timeout=30_000)

COUNTS = hist.Hist.new.Reg(4, 0, 4, name="x").Double()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # No name resolves, so the browser's own services stay at home too.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a fleet's page, which must then raise nothing and ask no other origin."""
    # test_http_access.py checks the certificate.
    with browser.new_context(ignore_https_errors=True) as context:
        page, faults, origins = context.new_page(), [], []
        page.asked = []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: faults.append(message.text))

        def open_page(monitored, **selection):
            origins.append(monitored.url)
            page.goto(f"{monitored.url}#{urlencode(selection)}")
            return page

        yield open_page
        # Chromium itself logs each refusal.
        assert [fault for fault in faults if "responded with a status" not in str(fault)] == []
        assert [url for url in page.asked if not url.startswith(tuple(origins))] == []
        assert [url for url in page.asked if "bft_" in url] == []


def heights(page):
    """Of the plot's bins, as shares of the highest."""
    outline = page.locator("#plot > .steps").get_attribute("d")
    *tops, base = map(float, re.findall(r"V([\d.]+)", outline))
    return [(base - top) / (base - min(tops)) for top in tops]


def test_names_and_labels_stay_text(open_fleet, visit):
    name = "<img src=x onerror=alert(1)>&amp;#'\""
    histogram = "<script>alert(2)</script>"
    label = "</text><svg onload=alert(3)><b>p</b>"
    category = "<a href=x>&lt;</a>"
    kind = "<i onclick=alert(4)>"
    spec = hist.Hist(
        axis.Regular(4, 0, 4, name="x", label=label), axis.StrCategory([], growth=True, name=kind)
    )
    open_fleet.fleet.book(name, {histogram: spec})[histogram].fill([1, 1, 2], [category, "", ""])
    page = visit(open_fleet, book="<h1>none")
    expect(page.locator("#notice")).to_contain_text("<h1>none")
    page.get_by_role("link").filter(has_text=name).click()
    expect(page.locator("#plot .title").first).to_have_text(label)
    expect(page.locator("select[name=histogram]")).to_have_text(histogram)
    expect(page).to_have_title(f"{name}/{histogram} · binfleet")
    for option, total in (category, 1), ("", 2), ("sum of all", 3):
        page.locator("select[name='1']").select_option(label=option)
        expect(page.locator("#caption")).to_contain_text(f"sum {total}")
    page.locator("select[name=axis]").select_option(label=kind)
    expect(page.locator("#plot text").filter(has_text=category)).to_have_text(category)
    made = page.locator("main :is(img, script, i, h1, [onload], a[href=x], #plot b)")
    assert made.count() == 0


def test_it_shows_the_coordinators_and_the_stores_errors_as_text(programs, visit):
    store = programs.folder / "<b onclick=alert(1)>&amp;"
    lead = Monitored(programs, "--data-dir", "data", "--store", store, in_memory=False)
    lead.fleet.book("b", {"h": binfleet.Spec(axis.Regular(10**6, 0, 1, name="x"))})
    page = visit(lead)
    expect(page.locator("#storage")).to_contain_text(f"store in {store}")
    expect(page.locator("#storage")).to_contain_text(re.compile(r"lag [\d.]+ s to commit, \d+ log"))
    expect(page.locator("#coordinators")).to_be_hidden()

    def fail_a_task(daemon):
        with pytest.raises(binfleet.Error, match="onclick"):
            binfleet.connect(daemon.address, patience=0)["b"]["h"].fill(x=np.linspace(0, 1, 10**5))

    away = store.rename(programs.folder / "away")
    store.touch()
    fail_a_task(lead.coordinator)
    expect(page.locator("#storage .bad").last).to_contain_text(str(store))
    store.unlink()
    away.rename(store)

    joining = "--join", lead.coordinator.address, "--store", store, "--listen=127.0.0.1:0"
    follower = programs.start("binfleetd", "coordinator", *joining, *HTTP)
    page = visit(lead.through(follower))
    first, second = (
        page.locator("#coordinators .entry").first,
        page.locator("#coordinators .entry").nth(1),
    )
    expect(first).to_contain_text(f"{lead.coordinator.address}lead")
    expect(first).to_contain_text(str(store))
    expect(second).to_have_text(f"{follower.address}follower0 B routed0 B staged")
    expect(page.locator("#storage")).to_contain_text("term 1")
    expect(page.locator("#caption")).to_contain_text("sum 0")
    assert page.locator("[onclick]").count() == 0


def test_the_plot_follows_fills_and_the_url_keeps_the_choice(open_fleet, visit):
    book = open_fleet.fleet.book("live", {"first": COUNTS, "second": COUNTS})
    book["second"].fill(x=[0, 1, 1, 1, 1, 2, 2])
    page = visit(open_fleet, book="live")
    page.locator("select[name=histogram]").select_option("second")
    expect(page.locator("#caption")).to_contain_text("sum 7")
    assert heights(page) == pytest.approx([0.25, 1, 0.5, 0])
    expect(page.locator("#workers .entry")).to_contain_text(["of 256 MiB"] * 2)

    book["second"].fill(x=[3] * 8 + [9])
    expect(page.locator("#caption")).to_contain_text("sum 15 · overflow 1")
    assert heights(page) == pytest.approx([0.125, 0.5, 0.25, 1])
    expect(page.locator("#books [aria-current=true]")).to_contain_text("2 tasks")
    page.get_by_label("Log", exact=True).check()
    page.reload()
    expect(page.get_by_label("Log", exact=True)).to_be_checked()
    assert dict(parse_qsl(urlsplit(page.url).fragment)) == {
        "book": "live",
        "histogram": "second",
        "log": "1",
    }
    expect(page.locator("#caption")).to_contain_text("sum 15")
    one, four, two, eight = heights(page)
    assert [four - two, eight - four] == pytest.approx([two - one] * 2)
    page.locator("#canvas").hover(position={"x": 120, "y": 100})
    expect(page.locator("#readout")).to_have_text("[0, 1): 1 ± 1")
    book.reset()
    expect(page.locator("#caption")).to_contain_text("sum 0")


def test_it_reads_only_what_has_changed_and_rests_while_hidden(open_fleet, visit):
    open_fleet.fleet.book("still", {"h": COUNTS})
    page = visit(open_fleet, book="still")
    expect(page.locator("#caption")).to_contain_text("sum 0")
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: "/data/status" in request.url)
    assert sum("/data/plot" in url for url in page.asked) == 1
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    page.wait_for_timeout(200)  # For the report of a request that had begun.
    page.asked.clear()
    page.wait_for_timeout(1500)
    assert page.asked == []


def test_awkward_histograms_are_drawn(open_fleet, visit):
    inf = np.inf
    cases = {
        "odd values": (axis.Regular(4, 4, 0), [0.5, 1.5, 2.5, 3.5], [np.nan, inf, -inf, -2]),
        "extreme values": (axis.Regular(3, 0, 3), [0, 1, 2], [1e308, -1e308, 5e-324]),
        "tiny values": (axis.Regular(3, 0, 3), [0, 1], [1e-300, 5e-324]),
        "one finite edge": (axis.Variable([-inf, 0, inf]), [1], [1]),
        "no finite edge": (axis.Variable([-inf, inf]), [1], [1]),
        "narrow": (axis.Regular(2, 1e15, 1e15 + 1), [1e15], [1]),
        "large integers": (axis.Integer(2**30, 2**30 + 2), [2**30], [1]),
        "logarithmic": (axis.Regular(9, 1e-9, 1e30, transform=axis.transform.log), [1], [1]),
        "no labels": (axis.StrCategory([], growth=True), [], []),
        "many labels": (axis.IntCategory([], growth=True), np.arange(300), np.ones(300)),
    }
    specs = {name: hist.Hist(case[0], storage=storage.Weight()) for name, case in cases.items()}
    specs["means"] = hist.Hist(axis.Boolean(), storage=storage.Mean())
    book = open_fleet.fleet.book("awkward", specs | {"no axes": binfleet.Spec()})
    for name, (_, values, weights) in cases.items():
        if len(values) > 0:
            book[name].fill(values, weight=weights)
    book["means"].fill([True], sample=[3.0])
    page = visit(open_fleet, book="awkward", flow=1)
    for name in [*specs, "no axes"]:
        # Chromium logs an error for a coordinate that is no number, and `visit` fails on it.
        for log in {"log": 1}, {}:
            visit(open_fleet, book="awkward", histogram=name, flow=1, **log)
            expect(page).to_have_title(f"awkward/{name} · binfleet")
            expect(page.locator("#plot .title")).to_have_count(2)
        if name == "odd values":
            expect(page.locator("#plot .odd")).to_have_text(["\u2212∞", "∞", "NaN"], timeout=1)


def test_a_secured_fleet_asks_for_a_token(locked_fleet, visit):
    for name in "a-1", "secret":
        locked_fleet.fleet.book(name, {"h": COUNTS})["h"].fill(x=[1, 2])
    page = visit(locked_fleet)
    assert page.url.startswith("https://")
    token = page.get_by_label("Token")
    token.fill("bft_wrong")
    token.press("Enter")
    expect(page.locator("#refusal")).to_have_text("the token is not known here")
    expect(page.locator("main")).to_be_hidden()
    token.fill(f" {locked_fleet.token('a-read')} ")
    token.press("Enter")
    expect(page.locator("#caption")).to_contain_text("sum 2")
    page.reload()
    expect(page.locator("#books b")).to_have_text(["a-1"])
    assert "bft_" not in page.url + page.content()


def test_the_page_follows_edits_and_marks_what_is_left_to_fill(open_fleet, visit):
    book = open_fleet.fleet.book("edited", {})
    page = visit(open_fleet, book="edited")
    expect(page.locator("#notice")).to_contain_text("no histograms")

    def run():
        with book.task("a") as task:
            for name in task:
                task[name].fill(x=[1, 2])

    book.add({"first": COUNTS})
    run()
    book.add({"second": COUNTS})
    expect(page.locator("#books [aria-current=true]")).to_contain_text("1 histogram not filled")
    page.locator("select[name=histogram]").select_option(label="second *")
    expect(page.locator("#caption")).to_contain_text("sum 0 · filled by 0 of 1 tasks")
    run()
    expect(page.locator("#caption")).to_have_text(re.compile("sum 2$"))
    expect(page.locator("#books [aria-current=true]")).not_to_contain_text("not filled")
