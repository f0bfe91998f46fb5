"""Runs log_test with a PostgreSQL of its own.

python3 tests/server/run_with_postgres.py build/bin/log_test [GTEST_FLAG...]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from servers import Postgres

SKIPPED = 77  # CTest's SKIP_RETURN_CODE.


def main(command):
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        try:
            postgres = stack.enter_context(Postgres(folder))
        except unittest.SkipTest as reason:
            print(reason)
            return SKIPPED
        url = postgres.new_database()
        urls = {
            "TEST_POSTGRES_URL": url,
            "TEST_POSTGRES_SUPERUSER_URL": url.replace("//binfleet@", "//postgres@"),
        }
        others = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return subprocess.run(command, env=others | postgres.env | urls).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
