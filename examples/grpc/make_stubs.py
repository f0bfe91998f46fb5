"""Generates the stock Python stubs of binfleet.v1 as the package `binfleet_v1`, beside this file.

protoc would call the package `binfleet`, which is the client library's name. So the generated files
move to a package of their own, and their imports are changed to match.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROTO = HERE.parents[1] / "proto"


def main() -> None:
    package = HERE / "binfleet_v1"
    package.mkdir(exist_ok=True)
    (package / "__init__.py").touch()
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [f"--{kind}_out={scratch}" for kind in ("python", "pyi", "grpc_python")]
        sources = [str(path.relative_to(PROTO)) for path in PROTO.glob("binfleet/v1/*.proto")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I."]
        subprocess.run([*protoc, *outputs, *sources], cwd=PROTO, check=True)
        for stub in Path(scratch, "binfleet", "v1").iterdir():
            code = stub.read_text().replace("from binfleet.v1 import", "from binfleet_v1 import")
            (package / stub.name).write_text(code)


if __name__ == "__main__":
    main()
