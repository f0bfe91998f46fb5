"""/metrics against fills whose numbers are known."""

import json
import re
import signal
import urllib.parse
import urllib.request
from pathlib import Path

import hist
import numpy as np
import pytest
from daemons import METHODS, booking, call, eventually, outcome, start
from google.protobuf import message_factory
from monitored import HTTP, Monitored
from prometheus_client.parser import text_string_to_metric_families

import binfleet

SMALL = hist.Hist.new.Reg(10, 0, 1, name="x").Double()
LARGE = binfleet.Spec(hist.axis.Regular(10**7, 0, 1, name="x"))


def tasks(metrics):
    return [metrics["binfleet_tasks_total", one] for one in ("counted", "duplicate", "failed")]


def test_a_local_fleet_serves_them_on_request():
    with binfleet.local(1, "cpu", http_listen="127.0.0.1:0") as fleet:
        fleet.book("b", {"h": SMALL})["h"].fill(x=[0.1, 0.2, 0.3])
        url = urllib.parse.urljoin(fleet.status().http_url, "/metrics")
        with urllib.request.urlopen(url) as answer:
            assert "\nbinfleet_filled_rows_total 3\n" in answer.read().decode()


def test_rows_count_once_in_whatever_form_they_travel(programs):
    monitored = Monitored(programs, workers=2)
    book = monitored.fleet.book("b", {"summed": SMALL, "sparse": LARGE})
    x = np.random.default_rng(1).uniform(-0.5, 1.5, 400_000)
    for _ in range(3):
        with book.task("a.root") as task:
            task["summed"].fill(x=x[:5000])
            task["sparse"].fill(x=x)  # In several messages.
            with pytest.raises(ValueError, match="length"):
                task["summed"].fill(x=x, weight=[1, 2])
    book["summed"].fill(x=0.5)

    assert book["summed"].to_hist().sum(flow=True) + book["sparse"][sum] == 405_001
    metrics = monitored.metrics()
    assert tasks(metrics) == [2, 2, 0]
    assert metrics["binfleet_filled_rows_total"] == 405_001
    assert metrics["binfleet_commit_duration_seconds_count"] == 2
    assert metrics["binfleet_book_tasks", "b"] == 2
    status = monitored.fleet.status()
    assert (status.fills.tasks, status.fills.rows, status.fills.duplicates) == (2, 405_001, 2)
    assert metrics["binfleet_merges_total", "grpc"] == status.merges.grpc > 0
    assert metrics["binfleet_merges_total", "nccl"] == 0
    for worker in status.workers:
        number = str(worker.id)
        assert metrics["binfleet_worker_up", number] == 1
        assert metrics["binfleet_worker_memory_used_bytes", number] == worker.memory_used > 0
        assert metrics["binfleet_worker_memory_budget_bytes", number] == 256 << 20
        assert metrics["binfleet_worker_info", number, worker.address, "cpu", worker.model] == 1
    assert metrics["binfleet_book_memory_bytes", "b"] == sum(w.memory_used for w in status.workers)
    assert metrics["binfleet_build_info", status.version] == 1


def test_a_plain_clients_events_bytes_failures_and_reads(programs):
    monitored = Monitored(programs, "--staging-limit", "3MiB")
    events = {"columns": [{"numbers": {"values": [0.1, 0.2, 0.7]}}]}
    fill = {
        "task": {"book": {"name": "b"}, "nonce": bytes(range(16))},
        "batches": [{"histogram": "h", "events": events}],
        "commit": True,
    }
    with monitored.coordinator.channel() as channel:
        call(channel, "CreateBook", booking("b"))
        call(channel, "Fill", fill)
        call(channel, "Fill", fill)  # As after an answer that was lost.
        abandoned = fill | {"task": {"book": {"name": "b"}}, "commit": False}
        assert outcome(channel, "Fill", abandoned)[0] == "INVALID_ARGUMENT"
        assert list(start(channel, "Read", [{"book": {"name": "b"}}]))
        assert outcome(channel, "Read", {"book": {"name": "none"}})[0] == "NOT_FOUND"

    metrics = monitored.metrics()
    request = message_factory.GetMessageClass(METHODS["binfleet.v1.Fleet/Fill"].input_type)
    assert tasks(metrics) == [1, 1, 1]
    assert metrics["binfleet_filled_rows_total"] == 3
    assert metrics["binfleet_filled_bytes_total"] == request(**fill).ByteSize()
    assert metrics["binfleet_read_failures_total"] == 1
    assert metrics["binfleet_staged_bytes"] == 0
    assert metrics["binfleet_staged_limit_bytes"] == 3 << 20
    for name in "binfleet_commit_duration_seconds", "binfleet_read_duration_seconds":
        buckets = {float(key[1]): n for key, n in metrics.items() if key[0] == f"{name}_bucket"}
        seconds = metrics[f"{name}_sum"]
        assert 0 < seconds < metrics["binfleet_uptime_seconds"]
        assert buckets == {bound: int(seconds <= bound) for bound in buckets}
        assert buckets[np.inf] == metrics[f"{name}_count"] == 1


def test_a_follower_has_its_own_few_and_the_leads_page_data(programs):
    lead = Monitored(programs, "--data-dir=data", "--store=store", secured=True, in_memory=False)
    flags = "--store=store", "--listen=127.0.0.1:0", "--credentials", lead.keys, *HTTP
    daemon = programs.start("binfleetd", "coordinator", "--join", lead.coordinator.address, *flags)
    follower, token = lead.through(daemon), lead.token("read")
    fleet = binfleet.connect(daemon.address, tls_ca=lead.keys / "ca.crt", token=lead.token("fill"))
    fleet.book("b", {"h": LARGE})["h"].fill(
        x=np.linspace(0, 0.01, 50_000), weight=np.arange(50_000.0)
    )

    of_lead = lead.metrics(token)
    assert [of_lead[f"binfleet_{name}"] for name in ("lead", "coordinators", "term")] == [1, 2, 1]
    assert of_lead["binfleet_routed_bytes_total"] == 0
    own = {
        ("binfleet_build_info", fleet.status().version): 1,
        "binfleet_lead": 0,
        "binfleet_staged_bytes": 0,
        "binfleet_routed_bytes_total": of_lead["binfleet_filled_bytes_total"],
        "binfleet_store_errors_total": 0,
    }
    eventually(lambda: follower.metrics(token) == own)
    assert follower.get("/metrics").status == follower.get("/data/status").status == 401
    for name, books in ("read", ["b"]), ("a-read", []):
        status = follower.json("/data/status", token=lead.token(name))
        assert [book["name"] for book in status["books"]] == books
        assert [one["lead"] for one in status["coordinators"]] == [True, False]


def test_a_lost_worker_shows_as_away_and_then_as_damage(programs):
    monitored = Monitored(programs)
    monitored.fleet.book("filled", {"h": SMALL})["h"].fill(x=0.5)
    with monitored.coordinator.channel() as channel:
        call(channel, "CreateBook", booking("restoring") | {"restore": True, "exist_ok": False})
    programs.callback(monitored.workers[0].process.kill)
    monitored.workers[0].process.send_signal(signal.SIGSTOP)
    eventually(lambda: monitored.metrics()["binfleet_worker_up", "1"] == 0)
    monitored.fleet.retire(1)
    metrics = monitored.metrics()
    assert ("binfleet_worker_up", "1") not in metrics
    assert [metrics["binfleet_book_damaged", book] for book in ("filled", "restoring")] == [1, 0]
    assert monitored.get("/data/plot", {"book": "filled", "histogram": "h"}).status == 409


@pytest.mark.parametrize("name", ['a"} 1\nbinfleet_up{b="', "back\\slash\\", "\\n", "μ\r\t#{}"])
def test_a_books_name_stays_text(open_fleet, name):
    before = open_fleet.metrics().keys()
    open_fleet.fleet.book(name, {"h": SMALL})
    families = "binfleet_book_tasks", "binfleet_book_memory_bytes", "binfleet_book_damaged"
    assert open_fleet.metrics().keys() - before == {(family, name) for family in families}
    open_fleet.fleet[name].delete()
    assert open_fleet.metrics().keys() == before


def test_the_manual_lists_every_metric_with_its_type(open_fleet):
    open_fleet.fleet.book("listed", {"h": SMALL})
    text = open_fleet.get("/metrics").text
    assert all(family.documentation for family in text_string_to_metric_families(text))
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    listed = re.findall(r"^\| `(binfleet_\w+)\S*` \| (\w+) \|", manual, re.MULTILINE)
    assert sorted(listed) == sorted(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.MULTILINE))


def test_up_serves_http_only_when_asked(programs):
    up = "binfleet", "up", "--workers", "1", "--device", "cpu", "--listen", "127.0.0.1:0"
    for flags in (), HTTP:
        fleet = programs.start(*up, "--in-memory", *flags)
        url = json.loads(programs.cli("status", "--json", "--address", fleet.address))["http_url"]
        if not flags:
            assert url == ""
            continue
        assert re.fullmatch(r"http://127\.0\.0\.1:[1-9]\d+/", url)
        assert url in fleet.log()
        assert url in programs.cli("status", "--address", fleet.address)
