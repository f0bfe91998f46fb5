"""Strikes three coordinators, four workers, PostgreSQL and S3 with seeded faults.

Every answer is checked as in storm.py, and any error that a client sees fails the run.
"""

import itertools
import random

from failover_fleet import LEASE_SECONDS, FailoverFleet
from fault_network import Loopback
from storm import GIVEN_UP_SECONDS, SIGNALS, TASKS_PER_FAULT, Storm, deck, new_parser, running_storm

DAEMON_FAULTS = [(kind, target) for target in ("lead", "follower", "worker") for kind in SIGNALS]
FAULTS = (
    *DAEMON_FAULTS,
    ("kill", "coordinators"),
    ("stop", "database"),
    ("kill", "database"),
    ("kill", "standby"),
    ("promote", "standby"),
    ("kill", "store"),
)
MOMENTS = ("fill", "commit", "large task", "read", "snapshot", "checkpoint")
MAX_OVERLAP = 7


class FailoverStorm(Storm):
    COLUMNS = (*MOMENTS, "takeover")

    def __init__(self, fleet, seed):
        super().__init__(fleet, seed)
        # Each kind comes once, and from then on the quick ones twice as often as the others.
        first = self.random.sample(FAULTS, len(FAULTS))
        self.faults = itertools.chain(first, deck(self.random, [*FAULTS, *DAEMON_FAULTS]))
        self.moments = deck(self.random, MOMENTS)
        self.due = next(self.faults)

    def run(self, faults):
        self.fleet.await_recovery()
        while (left := faults - self.injected.total()) > 0:
            self.strike_some(min(self.random.randint(2, MAX_OVERLAP), left))

    def strike_some(self, count):
        """Faults that overlap. One that finds no victim begins the next round."""
        fleet, dice = self.fleet, random.Random(self.random.random())
        fleet.allow(TASKS_PER_FAULT)
        fleet.wait(f"a victim to {' '.join(self.due)}", lambda: self.victims(*self.due))
        self.aim_at(next(self.moments), seconds=1)
        for _ in range(count):
            kind, target = self.due
            if target == "lead":
                fleet.stays(2 * LEASE_SECONDS, lambda: fleet.can_elect() and not fleet.leads())
            if not (victims := self.victims(kind, target)):
                break
            if target in ("database", "standby", "store"):
                self.strike_server(kind, target, victims[0], dice)
            else:
                victims = victims if target == "coordinators" else [dice.choice(victims)]
                self.count(f"{kind} {target}", kind, victims)
            self.due = next(self.faults)
            fleet.pause(dice.uniform(0, 0.15))
        fleet.pause(GIVEN_UP_SECONDS if dice.random() < 0.05 else dice.uniform(0, 0.2))
        self.heal(fleet.daemons, dice)
        if dice.random() < 0.75:  # Otherwise the next faults fall into the recovery.
            fleet.await_recovery()

    def victims(self, kind, target):
        fleet = self.fleet
        daemons = {
            "lead": fleet.leads(),
            "follower": fleet.followers(),
            "worker": fleet.awake(fleet.workers),
            "coordinators": [one for one in fleet.coordinators if one.running],
        }
        if target in daemons:
            return daemons[target]
        # A coordinator that finds no database at its start exits.
        if target != "store" and not all(one.ready for one in daemons["coordinators"]):
            return []
        server = {"database": fleet.primary, "standby": fleet.standby, "store": fleet.s3}[target]
        return [server] if server and server.running else []

    def strike_server(self, kind, target, server, dice):
        fleet = self.fleet
        with self.counting(f"{kind} {target}", [server.address]):
            if kind == "stop":
                server.stop()
            elif kind == "kill":
                server.kill()
            else:
                if dice.random() < 0.5:
                    fleet.primary.kill()
                self.notes["promotions while the old primary ran"] += fleet.primary.running
                fleet.promote()

    def heal(self, processes, dice=None):
        """A frozen lead sleeps until another has taken over."""
        fleet = self.fleet
        fleet.restore_servers()
        sleepers = [one for one in fleet.coordinators if one.frozen and "term" in one.inside]
        super().heal([process for process in processes if process not in sleepers], dice)
        if sleepers:
            self.wake_deposed(sleepers, dice)

    def wake_deposed(self, sleepers, dice):
        fleet = self.fleet
        fleet.wait("a new lead", lambda: any("takeover" not in c.inside for c in fleet.leads()))
        if dice.random() < 0.5:
            fleet.await_progress()
            self.notes["leads that slept through a successor's commits"] += len(sleepers)
        terms = {sleeper: sleeper.begun["term"] for sleeper in sleepers}
        super().heal(sleepers)
        fleet.wait(
            "the old leads to step down",
            lambda: all("term" not in c.inside or c.begun["term"] > n for c, n in terms.items()),
        )
        self.notes["leads that woke deposed"] += len(sleepers)

    def finish(self):
        super().finish()
        self.fleet.census.add(self.fleet.handle.status())

    def report(self):
        super().report()
        census = self.fleet.census
        print(f"terms of a lead: {max(census.leads, default=0)}")
        print(f"changes of lead to another address, at least: {census.changes_of_lead}")
        print(f"bytes routed by followers, at least: {census.routed_bytes}")


def main():
    options = new_parser(__doc__).parse_args()
    with running_storm(FailoverStorm, FailoverFleet, options, Loopback(), options.faults) as storm:
        storm.run(options.faults)


if __name__ == "__main__":
    main()
