"""Runs the programs, and calls any RPC that the .proto files declare."""

import contextlib
import os
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PROTO = Path(__file__).parents[1] / "proto"
WAIT_SECONDS = 60
FLEET = "binfleet.v1.Fleet"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
SPEC = {"axes": [{"name": "x", "regular": {"bins": 2, "start": 0, "stop": 1}}]}


def declared_methods():
    with tempfile.NamedTemporaryFile() as out:
        sources = [str(path.relative_to(PROTO)) for path in PROTO.rglob("*.proto")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
        subprocess.run([*protoc, "-o", out.name, *sources], cwd=PROTO, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    pool = descriptor_pool.DescriptorPool()
    return {
        f"{service.full_name}/{method.name}": method
        for file in files
        for service in pool.AddSerializedFile(file.SerializeToString()).services_by_name.values()
        for method in service.methods
    }


METHODS = declared_methods()


def start(channel, method, requests, token=None, **options):
    """Begins a call of any kind. `requests` gives the fields of each message."""
    method = method if "/" in method else f"{FLEET}/{method}"
    request = message_factory.GetMessageClass(METHODS[method].input_type)
    answer = message_factory.GetMessageClass(METHODS[method].output_type)
    stub = channel.stream_stream(
        f"/{method}", lambda fields: request(**fields).SerializeToString(), answer.FromString
    )
    metadata = [("authorization", f"Bearer {token}")] if token else []
    return stub(iter(requests), **{"metadata": metadata, "timeout": WAIT_SECONDS, **options})


def call(channel, method, fields=None, token=None, **options):
    return list(start(channel, method, [fields or {}], token, **options))


def outcome(*arguments, **options):
    """The code and the message that a call ends with."""
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    return "OK", ""


def booking(name):
    return {"name": name, "histograms": [{"name": "h", "spec": SPEC}], "exist_ok": True}


def eventually(condition):
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Daemon:
    def __init__(self, process, log_path):
        self.process, self.log = process, log_path.read_text
        assert select.select([process.stdout], [], [], WAIT_SECONDS)[0], self.log()
        line = process.stdout.readline()
        assert line.startswith("ready "), self.log()
        self.address = line.split()[1]

    def channel(self):
        return grpc.insecure_channel(self.address)


class Programs(contextlib.ExitStack):
    """Runs them in a folder, and stops the daemons at the end. Keywords are the environment."""

    def __init__(self, bin_dir, folder):
        super().__init__()
        self.bin_dir, self.folder = bin_dir, folder

    def run(self, program, *arguments, **environment):
        return subprocess.run(
            [self.bin_dir / program, *arguments],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=WAIT_SECONDS,
        )

    def cli(self, *arguments, **environment):
        done = self.run("binfleet", *arguments, **environment)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def error(self, *command, **environment):
        done = self.run(*command, **environment)
        assert done.returncode > 0, done
        assert "bft_" not in done.stdout + done.stderr
        return done.stderr

    def start(self, program, *arguments, **environment):
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".log", delete=False) as log:
            process = subprocess.Popen(
                [self.bin_dir / program, *arguments],
                cwd=self.folder,
                env=os.environ | environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.enter_context(process)
        self.callback(process.terminate)
        return Daemon(process, Path(log.name))

    def preload(self, source):
        """Compiles C that stands in for calls of libc, and gives the value for LD_PRELOAD."""
        library = self.folder / "preload.so"
        command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-o", library, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        return str(library)

    def coordinator(self, *flags):
        return self.start("binfleetd", "coordinator", "--in-memory", "--listen=127.0.0.1:0", *flags)

    def worker(self, coordinator, *flags):
        joining = "--coordinator", coordinator.address, "--device", "cpu", "--memory", "256MiB"
        return self.start("binfleetd", "worker", *joining, *flags)


class SecuredFleet:
    """Beside the usual tokens, it has `a-read`, `a-fill` and `a-admin` for the books `a-*`."""

    def __init__(self, programs):
        self.programs, self.keys = programs, programs.folder / "keys"
        programs.cli("secure", self.keys)
        for right in "read", "fill", "admin":
            programs.cli("token", self.keys, f"a-{right}", "--right", right, "--prefix", "a-")
        flags = "--credentials", self.keys, "--log-level", "debug"
        self.coordinator = programs.coordinator(*flags)
        self.worker = programs.worker(self.coordinator, *flags)
        self.address, self.ca = self.coordinator.address, self.keys / "ca.crt"
        tls = grpc.ssl_channel_credentials(self.ca.read_bytes())
        self.channel = programs.enter_context(grpc.secure_channel(self.address, tls))
        as_worker = [("grpc.ssl_target_name_override", "worker.binfleet")]
        self.worker_channel = programs.enter_context(
            grpc.secure_channel(self.worker.address, tls, as_worker)
        )

    def token_file(self, name):
        daemon = name in ("worker", "coordinator")
        return self.keys / name / "token" if daemon else self.keys / f"{name}.token"

    def token(self, name):
        return self.token_file(name).read_text().strip()
