"""Breaks the rules of exactly-once one at a time, and reports which the simulation catches.

It builds a copy of the sources in which the variable BROKEN_RULE switches each mistake on.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SWITCH = """#include <cstdlib>
#undef BROKEN
#define BROKEN(n) (std::atoi(std::getenv("BROKEN_RULE")) == (n))
"""


class Mistake(NamedTuple):
    what: str
    file: str
    # Pairs of the right text and the wrong one, where `@` is true while this mistake is on.
    edits: list[tuple[str, str]]


LOG = "coordinator/log/sql_log.cc"
GARBAGE = "coordinator/log/garbage_collector.cc"
QUEUES = "coordinator/delivery/delivery_queues.cc"
SAVES = "coordinator/shards/shard_table_saves.cc"
REMOTE = "coordinator/follower/remote_committer.cc"
SHARD = "worker/book_shard.cc"
MISTAKES = [
    Mistake(
        "answer before the entry is durable",
        LOG,
        [
            (
                "is_synced = synced >= position_ && !shared()",
                "is_synced = @ || (synced >= position_ && !shared())",
            )
        ],
    ),
    Mistake(
        "feed workers before the append returns",
        QUEUES,
        [("std::min({synced_, pins_", "std::min({@ ? kNoLimit : synced_, pins_")],
    ),
    Mistake(
        "let changes pass a read's pin",
        QUEUES,
        [("synced_, pins_.Oldest(key.book),", "synced_, @ ? kNoLimit : pins_.Oldest(key.book),")],
    ),
    Mistake(
        "apply the changes of a duplicate",
        "coordinator/books/commit.cc",
        [
            ("&& !changes_ledger) return", "&& !changes_ledger && !@) return"),
            ("if (!decision.Counts(", "if (!@ && !decision.Counts("),
        ],
    ),
    Mistake(
        "sweep objects whose entry has not been appended yet",
        GARBAGE,
        [
            (
                "  return Pin(Name(prefix_, {starts_.back().incarnation, synced_}, ++sequence_));",
                "auto name = Name(prefix_, {starts_.back().incarnation, synced_}, ++sequence_);\n"
                "return @ ? std::make_shared<std::string>(name) : Pin(name);",
            )
        ],
    ),
    Mistake(
        "collect on the strength of an entry that is not yet durable",
        LOG,
        [
            (
                "const absl::Status written = row ==",
                "auto early = @ && row ? index_->AddRow(row->group) : nullptr;\n"
                "const absl::Status written = row ==",
            ),
            ("pin = written.ok() &&", "pin = early ? early : written.ok() &&"),
        ],
    ),
    Mistake(
        "give an object's name again after a restart",
        GARBAGE,
        [
            (
                "ObjectPin GarbageCollector::NewName() {",
                "ObjectPin GarbageCollector::NewName() {\n"
                "if (@) return Pin(Name(prefix_, {starts_.front().incarnation, 1}, ++sequence_));",
            )
        ],
    ),
    Mistake(
        "log a checkpoint from a home that has been given up",
        SAVES,
        [
            (
                "ShardRecord* found = map_.FindAt(job.shard, job.home);",
                "ShardRecord* found = @ ? map_.Find(job.shard) : map_.FindAt(job.shard, job.home);",
            )
        ],
    ),
    Mistake(
        "forget the nonces of keyless tasks at a restart",
        "coordinator/log/metadata_fold.cc",
        [("if (!commit.nonce().empty())", "if (!@ && !commit.nonce().empty())")],
    ),
    Mistake(
        "go on after a change has failed",
        SHARD,
        [
            (
                "absl::Status status = Change(change);",
                "absl::Status status = Change(change);\nif (@) status = absl::OkStatus();",
            )
        ],
    ),
    Mistake(
        "apply a repeated change again",
        SHARD,
        [
            (
                "|| LogPosition::Of(change) <= applied_)",
                "|| (!@ && LogPosition::Of(change) <= applied_))",
            )
        ],
    ),
    Mistake(
        "write a delta on a checkpoint that was never logged",
        SHARD,
        [
            (
                "request.parent() == checkpoint_",
                "(@ ? !request.parent().empty() : request.parent() == checkpoint_)",
            )
        ],
    ),
    Mistake(
        "take back a worker's copy from before the last checkpoint",
        "coordinator/shards/shard_table.cc",
        [("shard->saved <= applied", "(@ || shard->saved <= applied)")],
    ),
    Mistake(
        "divide unanswered changes anew",
        "coordinator/shards/shard_loader.cc",
        [("if (!shipment_) {", "if (@ || !shipment_) {")],
    ),
    Mistake(
        "acknowledge an object before it is synced",
        "store/folder_store.cc",
        [("BF_RETURN_IF_ERROR(file->Sync());", "if (!@) BF_RETURN_IF_ERROR(file->Sync());")],
    ),
    Mistake(
        "acknowledge an object before its name is synced",
        "store/folder_store.cc",
        [("return folder_->Sync();", "return @ ? absl::OkStatus() : folder_->Sync();")],
    ),
    Mistake(
        "append with no fence",
        "coordinator/log/log_table.cc",
        [
            (
                "MoveHead(row.position(), chain));",
                '@ ? database.Run("UPDATE fleet SET head = ?1, chain = ?2",'
                " {row.position(), chain}) : MoveHead(row.position(), chain));",
            )
        ],
    ),
    Mistake(
        "read from a lead that has not confirmed that it leads",
        LOG,
        [("Sync(/*confirm=*/shared()).status()", "Sync(shared() && !@).status()")],
    ),
    Mistake(
        "take a later lead's worker for a sign of lost tasks",
        LOG,
        [("  BF_RETURN_IF_ERROR(Confirm());", "if (!@) BF_RETURN_IF_ERROR(Confirm());")],
    ),
    Mistake(
        "sweep the objects of a later lead",
        GARBAGE,
        [
            (
                "!origin || !HasPosition(starts_, origin->run, origin->position)",
                "!origin || (!@ && !HasPosition(starts_, origin->run, origin->position))",
            )
        ],
    ),
    Mistake(
        "trust claims across a failover",
        REMOTE,
        [("view_ = {opened.run(),", "view_ = {@ ? 0 : opened.run(),")],
    ),
    Mistake(
        "remember a label's number before a task has committed it",
        "coordinator/follower/remote_claims.cc",
        [("if (granted.committed())", "if (@ || granted.committed())")],
    ),
    Mistake(
        "propose a segment whose write has failed",
        REMOTE,
        [("; !written.ok())", "; !@ && !written.ok())")],
    ),
    Mistake(
        "pass over a slice that cannot be fetched",
        SHARD,
        [
            (
                "if (change.has_slice())",
                "if (@ && change.has_slice()) return {};\nif (change.has_slice())",
            )
        ],
    ),
]


def build_with_mistakes(copy: Path) -> Path:
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, tracked.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    for number, mistake in enumerate(MISTAKES, 1):
        file = copy / "server" / mistake.file
        text = file.read_text().removeprefix(SWITCH)
        for right, wrong in mistake.edits:
            if text.count(right) != 1:
                raise SystemExit(f"{mistake.file} must have {right!r} once")
            text = text.replace(right, wrong.replace("@", f"BROKEN({number})"))
        file.write_text(SWITCH + text)
    # With these, ccache has all that is unchanged.
    environment = os.environ | {"CCACHE_BASEDIR": str(copy), "CCACHE_NOHASHDIR": "1"}
    for command in ["--preset", "default"], ["--build", "build", "--target", "simulation"]:
        subprocess.run(["cmake", *command], cwd=copy, env=environment, check=True, stdout=2)
    return copy / "build/bin/simulation"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="before a mistake counts as missed")
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as copy:
        program = build_with_mistakes(Path(copy))

        def run(number: int, count: int) -> subprocess.CompletedProcess[str]:
            environment = os.environ | {"BROKEN_RULE": str(number)}
            command = [str(program), f"--seeds={count}"]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        if (control := run(0, 10)).returncode != 0:
            raise SystemExit(f"with no mistake: {control.stdout}{control.stderr}")
        caught = 0
        for number, mistake in enumerate(MISTAKES, 1):
            done = run(number, seeds)
            if done.returncode not in (0, 1) and "check failed" not in done.stderr:
                raise SystemExit(f"{mistake.what}: the simulation crashed: {done.stderr}")
            caught += done.returncode != 0
            how = (done.stdout or done.stderr).strip()[:160] if done.returncode else "MISSED"
            print(f"{mistake.what}: {how}", flush=True)
    print(f"The simulation catches {caught} of {len(MISTAKES)} mistakes.")


if __name__ == "__main__":
    main()
