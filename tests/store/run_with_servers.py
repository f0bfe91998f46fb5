"""Runs store_test with a SeaweedFS, and a proxy before it that fails on demand.

python3 tests/store/run_with_servers.py build/bin/store_test [GTEST_FLAG...]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from faulty_proxy import FaultyProxy
from servers import SeaweedFs

SKIPPED = 77  # CTest's SKIP_RETURN_CODE.


def main(command):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        try:
            s3 = stack.enter_context(SeaweedFs(folder))
        except unittest.SkipTest as reason:
            print(reason)
            return SKIPPED
        key, certificate = folder / "proxy.key", folder / "proxy.crt"
        request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", "-subj", "/CN=proxy"]
        request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run(request, check=True, capture_output=True)
        servers = {
            "TEST_S3_URL": s3.env["AWS_ENDPOINT_URL"],
            "TEST_S3_KEY": s3.key,
            "TEST_S3_SECRET": s3.secret,
            "TEST_PROXY_URL": stack.enter_context(FaultyProxy(s3)).url,
            "TEST_TLS_URL": stack.enter_context(FaultyProxy(s3, (certificate, key))).url,
            "TEST_TLS_CA": str(certificate),
        }
        return subprocess.run(command, env=os.environ | servers).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
