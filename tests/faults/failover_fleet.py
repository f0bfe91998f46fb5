"""Three coordinators on PostgreSQL, with a synchronous standby, and on SeaweedFS."""

import collections
import contextlib
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fault_clients as clients
from fault_fleet import Fleet

import binfleet

sys.path.append(str(Path(__file__).parents[1]))
from servers import Postgres, SeaweedFs

COORDINATORS = 3
LEASE_SECONDS = 1
SETTINGS = {"recovery_init_sync_method": "syncfs"}  # A sync of each file takes seconds.


class Census(contextlib.ExitStack):
    """Samples the status. A count ends with its term or its process, so the sums are too low."""

    def __init__(self):
        super().__init__()
        self.leads = {}  # By term.
        self.routed_bytes = 0  # By followers.
        self.latest = collections.Counter()

    def start(self, fleet):
        ended = threading.Event()
        thread = threading.Thread(target=self.watch, args=(fleet, ended))
        thread.start()
        self.callback(thread.join)
        self.callback(ended.set)

    def watch(self, fleet, ended):
        while not ended.wait(0.2):
            with contextlib.suppress(binfleet.UnavailableError):
                self.add(fleet.status())

    def add(self, status):
        lead, *followers = status.coordinators
        self.leads[status.term] = lead.address
        for follower in followers:
            key, routed = (status.term, follower.address), follower.routed_bytes
            self.routed_bytes += routed - (self.latest[key] if routed >= self.latest[key] else 0)
            self.latest[key] = routed

    @property
    def changes_of_lead(self):
        return sum(old != new for old, new in itertools.pairwise(self.leads.values()))


class FailoverFleet(Fleet):
    WORKERS = 4
    ROLES = ("filler",) * clients.FILLERS + ("reader", "reader")
    PATIENT_CLIENTS = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.stack = contextlib.ExitStack()
        self.census = Census()
        self.former_primary = None  # From a promotion until it follows.

    def start(self):
        self.s3 = self.stack.enter_context(SeaweedFs(self.folder / "s3"))
        self.primary = self.stack.enter_context(Postgres(self.folder / "postgres", SETTINGS))
        self.standby = self.primary.standby()
        self.store, self.environment = self.s3.new_store(), self.s3.env | self.primary.env
        super().start()
        self.stack.enter_context(self.census).start(self.glance)

    def start_coordinators(self):
        database = self.primary.url(self.primary.new_database(), self.standby)
        flags = f"--database={database}", f"--lease={LEASE_SECONDS}", "--checkpoint-interval=3"
        for number in range(1, COORDINATORS + 1):
            self.add_coordinator(f"coordinator{number}", *flags)

    def stop(self):
        super().stop()
        self.stack.close()

    def awake(self, daemons):
        for daemon in daemons:
            daemon.follow()
        return [daemon for daemon in daemons if daemon.running and not daemon.frozen]

    def leads(self):
        """Those that are awake and take themselves for the lead, or are taking over."""
        return [one for one in self.awake(self.coordinators) if "term" in one.inside]

    def followers(self):
        return [one for one in self.awake(self.coordinators) if "term" not in one.inside]

    def can_elect(self):
        has_database = self.primary.running and self.standby and self.standby.running
        return has_database and self.awake(self.coordinators)

    def promote(self):
        self.standby.promote()
        self.former_primary, self.primary, self.standby = self.primary, self.standby, None

    def restore_servers(self):
        down = [one for one in (self.s3, self.primary, self.standby) if one and not one.running]
        with ThreadPoolExecutor() as pool:
            starts = {server: pool.submit(server.start) for server in down}
            if self.former_primary:
                if self.primary in starts:
                    starts[self.primary].result()
                self.former_primary.follow(self.primary)
                self.former_primary, self.standby = None, self.former_primary
        for start in starts.values():
            start.result()
