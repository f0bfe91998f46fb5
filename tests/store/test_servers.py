"""tests/servers.py, on which the tests of several coordinators rest."""

import shutil
import subprocess
import sys
from pathlib import Path

from daemons import eventually
from servers import Postgres, children_of, postgres_programs, remove_shared_memory, status_of


def test_a_commit_survives_a_kill_and_promotions(tmp_path):
    with Postgres(tmp_path, {"work_mem": "5MB"}) as first:
        database = first.new_database()
        psql = [first.programs / "psql", database, "-wXc", "CREATE SCHEMA s CREATE TABLE t (x int)"]
        assert b"password" in subprocess.run(psql, env={}, capture_output=True).stderr
        subprocess.run(psql, env=first.env, check=True)
        second = first.standby()
        first.sql("INSERT INTO s.t VALUES (1)", database)
        first.kill()
        first.start()
        first.sql("INSERT INTO s.t VALUES (2)", database)
        first.kill()
        second.promote()
        first.follow(second)
        second.sql("INSERT INTO s.t VALUES (4)", database)
        second.stop()
        first.promote()
        assert first.sql("SELECT sum(x) FROM s.t; SHOW work_mem", database) == "7\n5MB"


def has_ended(pid):
    try:
        return status_of(pid)[0] == b"Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_server_ends_with_a_test_that_is_killed(tmp_path):
    postgres_programs()
    program = """
import servers, signal, sys
server = servers.Postgres(sys.argv[1])
server.process.send_signal(signal.SIGSTOP)
print(server.process.pid, server.data, flush=True)
sys.stdin.read()
"""
    command = [sys.executable, "-c", program, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], **pipes) as test:
        pid, data = test.stdout.readline().strip().split(" ", 1)
        processes = [int(pid), *children_of(int(pid))]
        test.kill()
    assert len(processes) > 1
    eventually(lambda: all(map(has_ended, processes)))
    remove_shared_memory(Path(data))
    shutil.rmtree(Path(data).parent)
