"""What the status says of coordinators, the database and the store."""

import dataclasses
import json
import re

from daemons import FLEET, METHODS
from google.protobuf import message_factory
from relays import grpc_server

import binfleet

LEAD = {
    "address": "a.example:7460",
    "lead": True,
    "staged_bytes": 1024,
    "routed_bytes": 2048,
    "store_errors": 0,
    "store_error": "",
}
FOLLOWER = LEAD | {"address": "b:1", "lead": False, "store_errors": 3, "store_error": "\x1b[2J503"}
SEVERAL = {
    "coordinators": [LEAD, FOLLOWER],
    "database": "postgresql://db/books",
    "store": "s3://bucket/\x07",
    "term": 4,
    "commit_lag_seconds": 0.25,
    "fold_lag_entries": 1200,
}


def answering(**fields):
    status = message_factory.GetMessageClass(METHODS[f"{FLEET}/GetStatus"].output_type)
    return grpc_server(lambda *_: iter([status(durable=True, **fields).SerializeToString()]))


def test_several_coordinators(programs):
    with answering(**SEVERAL, http_url="http://0.0.0.0:7461") as address:
        shown = json.loads(programs.cli("status", "--json", "--address", address))
        text = programs.cli("status", "--address", address)
        in_python = dataclasses.asdict(binfleet.connect(address).status())
    for status in shown, in_python:
        assert {name: status[name] for name in SEVERAL} == SEVERAL
        assert status["http_url"] == "http://a.example:7461"
    assert {
        "database postgresql://db/books, term 4",
        r"store s3://bucket/\x07",
        "lag 0.250 s to commit, 1,200 log records to fold",
        "a.example:7460 lead 1.0 KiB 2.0 KiB 0",
        "b:1 follower 1.0 KiB 2.0 KiB 3",
        r"the store has failed coordinator b:1: \x1b[2J503",
    } <= set(re.sub(" +", " ", text).splitlines())


def test_an_embedded_fleet_shows_them_only_in_trouble(programs):
    embedded = {"database": "/data/log.db", "store": "/data/store"}
    with answering(**embedded, coordinators=[LEAD]) as address:
        assert not re.search("/data|lag|lead", programs.cli("status", "--address", address))
    failing = LEAD | {"store_error": "no space"}
    with answering(**embedded, coordinators=[failing], commit_lag_seconds=2) as address:
        assert re.search("(?s)2.000 s.*no space", programs.cli("status", "--address", address))
