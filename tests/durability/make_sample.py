"""Writes the sample of a killed fleet's data directory, with the programs in BIN_DIR.

Usage: PYTHONPATH=tests python tests/durability/make_sample.py BIN_DIR NAME

With a NAME that ends in _postgres, it is a plain SQL dump and the store beside it.
A released format's sample is never made again, since later releases must open what it wrote.
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

from cluster import QUICK, Cluster, Ramp, Twin
from daemons import Programs
from servers import Postgres


def write_fleet(programs, flags=()):
    if "0.1.0" in programs.run("binfleetd", "--version").stdout:
        for number in 1, 2:
            (programs.folder / f"worker-{number}").mkdir()
    cluster = Cluster(programs, "cpu", (*flags, *QUICK))
    twin, ramp = Twin(cluster.fleet), Ramp(cluster.fleet, "ramp", 1).run()
    for weight in 1, 2, 4, -7:  # These cancel, and give the ramp checkpoints of a single tile.
        twin.run(rows=20)
        ramp.book["h"].fill([0.5], weight=weight)
        cluster.await_checkpoints()
    cluster.flags = flags
    cluster.restart_all()
    twin.run(2, rows=20).check()
    ramp.run().check()  # A task too large for a row of the log.
    cluster.stop(0, 1, 2)


def write_fleet_on_postgres(programs):
    with tempfile.TemporaryDirectory() as folder, Postgres(folder) as postgres:
        os.environ.update(postgres.env)
        database = postgres.new_database()
        write_fleet(programs, ("--database", database, "--store", "coordinator/store"))
        (programs.folder / "coordinator" / "dump.sql").write_text(postgres.dump(database))


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(bin_dir, name):
    with tempfile.TemporaryDirectory() as folder:
        with Programs(Path(bin_dir).resolve(), Path(folder)) as programs:
            (write_fleet_on_postgres if name.endswith("_postgres") else write_fleet)(programs)
        with tarfile.open(Path(__file__).with_name(f"data_dir_{name}.tar.xz"), "w:xz") as sample:
            for path in sorted(filter(Path.is_dir, Path(folder).iterdir())):
                sample.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
