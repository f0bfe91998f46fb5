"""Strikes a working fleet with seeded faults, and checks every answer. See docs/internals.md.

With --kills, the faults are just the ends of workers and of the coordinator, in quick succession.
A new process with nothing on disk takes each worker's place.

The seed fixes the faults and their order. Where each one falls depends on timing.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import fault_clients as clients
import fault_model as model
import fault_network as networks
from fault_fleet import Daemon, Fleet

SIGNALS = {"kill": signal.SIGKILL, "terminate": signal.SIGTERM, "freeze": signal.SIGSTOP}
TARGETS = ("coordinator", "coordinator", "worker", "worker", "worker", "client", "all daemons")
MOMENTS = ("fill", "commit", "read", "snapshot", "checkpoint", "drain")
IN_ALL_REDUCE = [(how, rank) for rank in ("waiting", "awaited") for how in ("kill", "freeze")]
TASKS_PER_FAULT = 100
GIVEN_UP_SECONDS = 4  # After this silence, the coordinator has moved a worker's shards.


def deck(random, cards):
    """Deals all cards before any comes again, so that a short run has each kind too."""
    while True:
        yield from random.sample(cards, len(cards))


class Storm:
    COLUMNS = MOMENTS

    def __init__(self, fleet, seed):
        self.fleet, self.random = fleet, random.Random(seed)
        self.kinds = deck(self.random, [*SIGNALS, "kill"] + ["cut"] * fleet.network.can_cut)
        self.targets, self.moments = deck(self.random, TARGETS), deck(self.random, MOMENTS)
        self.in_all_reduce = deck(random.Random(seed), IN_ALL_REDUCE)
        self.injected = collections.Counter()
        self.hit = collections.defaultdict(collections.Counter)
        self.cut, self.notes = set(), collections.Counter()
        self.diary = fleet.folder / "faults.log"

    def note(self, text):
        with self.diary.open("a") as diary:
            print(f"{time.strftime('%T')}.{time.time_ns() // 10**6 % 1000:03} {text}", file=diary)

    def run(self, faults):
        fleet, rounds = self.fleet, 0
        fleet.await_recovery()
        while self.injected.total() < faults:
            if fleet.device != "cpu" and rounds % 5 == 0:
                self.strike_all_reduce(*next(self.in_all_reduce))
            else:
                self.strike_some(min(self.random.randint(1, 4), faults - self.injected.total()))
            rounds += 1

    def kill_workers(self, kills):
        fleet, rounds = self.fleet, 0
        ends = deck(self.random, ["kill", "kill", "kill", "terminate"])
        fleet.await_recovery()
        while (left := kills - self.workers_ended()) > 0:
            if fleet.device != "cpu" and rounds % 20 == 1:
                self.strike_all_reduce("kill", ("waiting", "awaited")[rounds // 20 % 2])
            else:
                count = min(self.random.randint(1, fleet.WORKERS), left)
                self.end_workers([next(ends) for _ in range(count)], rounds % 4 == 2)
            rounds += 1

    def workers_ended(self):
        return self.injected.total() - self.injected["kill coordinator"]

    def end_workers(self, kinds, with_coordinator):
        """Those with cells come first. The coordinator is killed while their shards move."""
        fleet, dice = self.fleet, random.Random(self.random.random())
        fleet.allow(TASKS_PER_FAULT)
        holders = fleet.holders()
        order = sorted(dice.sample(fleet.workers, fleet.WORKERS), key=lambda w: w not in holders)
        for kind, victim in zip(kinds, order, strict=False):
            self.count(f"{kind} worker", kind, [victim])
            self.notes["workers that had cells when they were ended"] += victim in holders
            fleet.pause(dice.uniform(0, 0.05))
        if with_coordinator and dice.random() < 0.3:  # While they leave.
            self.count("kill coordinator", "kill", fleet.coordinators)
            with_coordinator = False
        self.heal(fleet.daemons, dice)
        if with_coordinator:
            fleet.pause(dice.uniform(0, 0.5))
            self.count("kill coordinator", "kill", fleet.coordinators)
            self.heal(fleet.coordinators)
        fleet.wait("the new processes", lambda: all(daemon.ready for daemon in fleet.daemons))
        if dice.random() < 0.75:  # Otherwise the next ones end while they load.
            fleet.await_progress()

    def finish(self):
        fleet = self.fleet
        fleet.await_recovery()
        fleet.await_every_client()
        for client in fleet.clients:
            client.send(signal.SIGKILL)
        fleet.check_inbox()
        fleet.check_all()
        # Whatever the end showed must be on the disk too.
        self.strike("kill", fleet.daemons)
        self.heal(fleet.daemons)
        fleet.wait("all workers", fleet.is_whole)
        fleet.check_all()

    def strike_some(self, count):
        """Faults that overlap. The first is aimed at a moment."""
        fleet, moment = self.fleet, next(self.moments)
        dice = random.Random(self.random.random())  # Timing must not shift the later rounds.
        fleet.allow(TASKS_PER_FAULT)
        if moment == "drain":
            self.begin_drain(dice)
        self.aim_at(moment)
        for _ in range(count):
            kind, target = next(self.kinds), next(self.targets)
            self.count(f"{kind} {target}", kind, self.choose(target, moment, dice))
            fleet.pause(dice.uniform(0, 0.2))
        fleet.pause(GIVEN_UP_SECONDS if dice.random() < 0.12 else dice.uniform(0, 0.3))
        self.heal(dice.sample(fleet.processes, len(fleet.processes)), dice)
        if dice.random() < 0.75:  # Otherwise the next faults fall into the recovery.
            fleet.await_recovery()

    def aim_at(self, moment, seconds=2):
        deadline = time.monotonic() + seconds
        while moment not in self.fleet.in_flight() and time.monotonic() < deadline:
            time.sleep(0.001)

    def choose(self, target, moment, dice):
        """Those that are busy with the moment come first."""
        fleet = self.fleet
        if target in ("coordinator", "all daemons"):
            return fleet.coordinators if target == "coordinator" else fleet.daemons
        if target == "client":
            group, busy = fleet.clients, lambda client: client.activity == moment
        else:
            group, busy = fleet.workers, lambda w: moment in w.inside or w is fleet.leaving
        order = dice.sample(group, len(group))
        return [max(order, key=lambda process: (process.running, busy(process)))]

    def count(self, name, kind, victims):
        """Only a fault that changes something counts."""
        if kind == "cut":
            victims = [victim for victim in victims if victim.host not in self.cut]
        else:
            victims = [v for v in victims if v.running and not (v.frozen and kind == "freeze")]
        if not victims:
            return
        with self.counting(name, [victim.name for victim in victims]):
            self.strike(kind, victims)
        if kind == "kill":  # The dead are doing nothing when the next fault comes.
            for victim in victims:
                victim.forget()

    @contextlib.contextmanager
    def counting(self, name, victims):
        """Only what spans the fault was in flight."""
        before = self.fleet.in_flight()
        yield
        during = before & self.fleet.in_flight()
        self.injected[name] += 1
        self.hit[name].update(during)
        self.note(f"{name} {victims} during {sorted(during)}")

    def strike(self, kind, victims):
        for victim in victims:
            if kind == "cut":
                self.cut.add(victim.host)
                self.fleet.network.cut(victim.host)
                continue
            victim.send(SIGNALS[kind])
            if kind == "terminate":
                victim.send(signal.SIGCONT)

    def heal(self, processes, dice=None):
        fleet = self.fleet
        for process in processes:
            if process.frozen:
                process.send(signal.SIGCONT)
        while self.cut:
            fleet.network.mend(self.cut.pop())
        for process in filter(lambda process: process.stopping, processes):
            fleet.wait(f"{process.name} to end", lambda p=process: p.exit_code() is not None, 30)
            if isinstance(process, Daemon):
                process.follow()
                allowed = [0, -signal.SIGKILL] + [-signal.SIGTERM] * (not process.ready)
                assert process.exit_code() in allowed, f"{process.name}: {process.exit_code()}"
            if dice and process in fleet.workers and dice.random() < 0.4:
                process.host = dice.choice(fleet.free_hosts())
                self.notes["restarts at another address"] += 1
            process.start()
        self.note("healed")

    def begin_drain(self, dice):
        fleet = self.fleet
        fleet.wait("all workers", fleet.is_whole)
        leaving = dice.choice(fleet.workers)
        if len(fleet.workers) <= fleet.WORKERS:
            fleet.add_worker()
        fleet.leaving, fleet.board.draining[0] = leaving, leaving.id
        self.notes["drains"] += 1
        self.note(f"drain {leaving.name}, which is worker {leaving.id}")

    def strike_all_reduce(self, kind, rank):
        fleet = self.fleet
        fleet.wait("all workers", fleet.is_whole)
        dice = random.Random(self.random.random())
        awaited, waiting, *others = dice.sample(fleet.workers, len(fleet.workers))
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            try:
                reading = self.stall_all_reduce(awaited, pool)
                aborted = {other: other.aborted for other in others}
                victim = waiting if rank == "waiting" else awaited
                victim.frozen = False  # Or a freeze of the awaited one would not count.
                self.count(f"{kind} {rank} rank", kind, [victim])
                fleet.allow(TASKS_PER_FAULT)
                fleet.wait("the abort", lambda: all(w.aborted > n for w, n in aborted.items()), 30)
            finally:
                self.heal(fleet.workers)
            fleet.wait("the read", reading.done)
            fleet.check(reading.result())
        fleet.await_recovery()
        self.await_nccl()
        self.notes["all-reduces aborted, read right, and NCCL at work again"] += 1

    def stall_all_reduce(self, awaited, pool):
        """Freezes a rank and begins a read. Returns it once all others wait inside NCCL."""
        fleet = self.fleet
        fillers = fleet.clients[: clients.FILLERS]

        def quiet():
            return not any(filler.activity for filler in fillers)

        def stalled():
            return all("all-reduce" in w.inside for w in fleet.workers if w is not awaited)

        for _ in range(5):  # The freeze may catch another read that is past its all-reduce.
            self.await_nccl()
            # The read would otherwise wait for the frozen worker to apply tasks, and not begin.
            fleet.board.allowed[0] = 0
            fleet.wait("a lull", lambda: fleet.stays(0.2, quiet))
            fleet.wait("no backlog", lambda: fleet.handle.status().backlog_bytes == 0)
            awaited.send(signal.SIGSTOP)
            reading = pool.submit(self.read_replicas)
            fleet.stays(1.5, lambda: not stalled())
            if fleet.stays(0.2, stalled):
                return reading
            awaited.send(signal.SIGCONT)
            fleet.check(reading.result())
        raise AssertionError("no all-reduce waited for the frozen rank")

    def read_replicas(self):
        book = self.fleet.books["replicated"]
        return clients.observe(self.fleet.board, book, clients.read, "counts")

    def await_nccl(self):
        fleet = self.fleet

        def at_work():
            before = fleet.handle.status().merges
            fleet.check(self.read_replicas())
            after = fleet.handle.status().merges
            whole = after.nccl_ranks == len(fleet.workers) and not after.nccl_error
            return whole and after.nccl > before.nccl

        try:
            fleet.wait("an NCCL merge of all workers", at_work, seconds=45)
        finally:
            self.note(f"{fleet.handle.status().merges}")

    def report(self):
        fleet, board = self.fleet, self.fleet.board
        columns = [*self.COLUMNS] + ["all-reduce"] * (fleet.device != "cpu")
        print(f"{'fault':<22}{'times':>6}   in flight:" + "".join(f"{c:>11}" for c in columns))
        rows = [(name, times, self.hit[name]) for name, times in sorted(self.injected.items())]
        rows.append(("all", self.injected.total(), sum(self.hit.values(), collections.Counter())))
        for name, times, hit in rows:
            print(f"{name:<22}{times:>6}{'':13}" + "".join(f"{hit[c]:>11}" for c in columns))
        doubtful = board.offered > board.acknowledged
        counts = {
            "tasks acknowledged": board.acknowledged.sum(),
            "tasks with no answer that counted": (doubtful & (board.seen == 1)).sum(),
            "tasks with no answer that did not count": (doubtful & (board.seen == 0)).sum(),
            "tasks abandoned or cut short": (board.begun > board.offered).sum(),
            "reads checked": fleet.checked["reads"],
            "snapshots checked": fleet.checked["snapshots"],
            "checkpoints": sum(w.begun["checkpoint"] for w in fleet.workers + fleet.gone),
            "all-reduces, by rank": sum(w.begun["all-reduce"] for w in fleet.workers + fleet.gone),
            **self.notes,
        }
        for name, count in counts.items():
            print(f"{name}: {count}")


def new_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--device", type=device_of, default="cpu", help="cpu, cuda or cuda:N")
    built = os.environ.get("BINFLEET_BIN_DIR") or Path(__file__).parents[2] / "build" / "bin"
    parser.add_argument("--bin-dir", type=Path, default=built)
    parser.add_argument("--folder", type=Path, help="a new folder to keep logs and data in")
    return parser


def device_of(text):
    return "cuda:0" if text == "cuda" else text


def open_network(options):
    if options.kills:
        return networks.Loopback()
    if "FAULTS_OUTER_NETWORK" in os.environ:
        return networks.Bridge()
    if reason := "--loopback" if options.loopback else networks.why_no_namespaces():
        print(f"SKIPPED: cut links, since there are no network namespaces ({reason})")
        return networks.Loopback()
    os.environ["FAULTS_OUTER_NETWORK"] = str(Path("/proc/self/ns/net").readlink())
    return os.execvp("unshare", [*networks.UNSHARE, sys.executable, *sys.argv])


@contextlib.contextmanager
def running_storm(storm_type, fleet_type, options, network, faults):
    """A storm over a fleet that has started. The last checks and the report follow."""
    start = time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with network, contextlib.ExitStack() as stack:
        folder = Path(options.folder or tempfile.mkdtemp(prefix="binfleet-faults-")).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        print(f"seed {options.seed}, workers on {options.device}, logs in {folder}", flush=True)
        capacity = len(model.BOOKS) * (1000 + 40 * faults)
        programs, seeds = options.bin_dir.resolve(), random.Random(options.seed)
        fleet = fleet_type(folder, programs, options.device, network, capacity, seeds)
        storm = storm_type(fleet, options.seed)
        stack.callback(storm.report)
        stack.callback(fleet.stop)
        fleet.start()
        yield storm
        storm.finish()
    if not options.folder:
        shutil.rmtree(folder)
    print(f"passed in {time.monotonic() - start:.0f} s")


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--kills", type=int, help="end this many workers, in place of --faults")
    parser.add_argument("--loopback", action="store_true", help="make no namespaces; cut no links")
    options = parser.parse_args()
    faults = options.kills or options.faults
    with running_storm(Storm, Fleet, options, open_network(options), faults) as storm:
        if options.kills:
            storm.kill_workers(faults)
        else:
            storm.run(faults)


if __name__ == "__main__":
    main()
