"""Runs one page's examples in order, in an empty folder, as a reader who pastes them would."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
from collections import defaultdict

import pytest
from daemons import WAIT_SECONDS, Daemon

import binfleet

# Nothing else is on the PATH, so an install that lacks its mark fails, and installs nothing.
TOOLS = "cat", "cp", "grep", "head", "mkdir", "sort"
ADDRESS = re.compile(r"(?<![\w.:-])(?:[a-z][\w.-]*|[\d.]{7,}|\[::1?\]):([1-9]\d{3,4})(?![\w:])")
OTHER_HOST = re.compile(r"\w+://(?!127\.0\.0\.1:)\S+")
# A server is given its default address in words, so that it too is moved to a free port.
DEFAULT_LISTENER = re.compile(r"\b(binfleet up|binfleetd coordinator)\b(?!.*--(listen|config))")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def matches(shown, printed):
    """`...` in what a page shows stands for any text."""
    shown, printed = (re.sub(r" +$", "", text, flags=re.M).strip("\n") for text in (shown, printed))
    return re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed, re.S) is not None


class ExampleRunner(contextlib.ExitStack):
    """Python's names and the shell's variables last from block to block. So do servers."""

    def __init__(self, bin_dir, scratch):
        super().__init__()
        self.names = {"__name__": "__main__"}
        self.folder, self._tools, self._scratch = scratch / "work", scratch / "bin", scratch
        self.folder.mkdir()
        self._tools.mkdir()
        self._ports = defaultdict(free_port)
        self._bash, self._env = shutil.which("bash"), shutil.which("env")
        self._add_tools([*TOOLS, bin_dir / "binfleet", bin_dir / "binfleetd"])

        patch = self.enter_context(pytest.MonkeyPatch.context())
        patch.chdir(self.folder)
        for name in list(os.environ):
            if name.startswith("BINFLEET_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("BINFLEET_ADDRESS", self.on_loopback("127.0.0.1:7460"))
        self._variables = os.environ | {"PATH": str(self._tools), "PWD": str(self.folder)}
        self.callback(self._close_local_fleets)

    def run(self, block):
        self._add_tools(need for need in block.needs if need != "GPU")
        try:
            getattr(self, block.language)(block.text)
        except Exception as error:
            error.add_note(f"in the example at {block.place}")
            raise

    def python(self, text):
        exec(compile(self.on_loopback(text), "<example>", "exec"), self.names)

    def sh(self, text):
        status, printed = self._shell(text)
        assert status == 0, printed

    def console(self, text):
        """Commands after `$ `, each followed by what it prints. That may be an error."""
        before, *steps = re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)
        assert not before, "a console block starts with a command"
        for step in steps:
            command, _, shown = step.partition("\n")
            status, printed = self._shell(command)
            assert matches(self.on_loopback(shown), printed), f"`{command}` printed:\n{printed}"
            assert (status != 0) == shown.startswith("binfleet: "), f"`{command}` gave {status}"

    def on_loopback(self, text):
        """Every HOST:PORT becomes a free port of loopback, the same for the same PORT."""
        text = ADDRESS.sub(lambda found: f"127.0.0.1:{self._ports[found[1]]}", text)
        assert not OTHER_HOST.findall(text), "an example that runs must stay on loopback"
        return text

    def _shell(self, text):
        text = DEFAULT_LISTENER.sub(r"\1 --listen 127.0.0.1:7460", text.replace("\\\n", ""))
        printed = ""
        # Scripts and servers alternate. A reader would wait for a server's `ready`.
        parts = re.split(r"^(.*) &(?: +#.*)?$", self.on_loopback(text), flags=re.M)
        for index, part in enumerate(parts):
            if index % 2:
                printed += f"ready {self._serve(part).address}\n"
            elif part.strip():
                done = self._script(part)
                printed += done.stdout
                if done.returncode != 0:
                    return done.returncode, printed
        return 0, printed

    def _start(self, how, script, **options):
        return how(
            [self._bash, "-aeu", "-o", "pipefail", "-c", script],
            cwd=self._variables["PWD"],
            env=self._variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )

    def _script(self, script):
        saved = self._scratch / "variables"
        script += f"\n{self._env} -0 >'{saved}'"
        done = self._start(subprocess.run, script, stderr=subprocess.STDOUT, timeout=WAIT_SECONDS)
        if done.returncode == 0:
            self._variables = dict(v.split("=", 1) for v in saved.read_text().split("\0")[:-1])
        return done

    def _serve(self, command):
        log_path = self._scratch / "servers.log"
        with log_path.open("a") as log:
            process = self.enter_context(self._start(subprocess.Popen, command, stderr=log))
        self.callback(process.terminate)
        return Daemon(process, log_path)

    def _add_tools(self, programs):
        for program in programs:
            link = self._tools / os.fspath(program).rpartition("/")[2]
            if not link.exists():
                link.symlink_to(shutil.which(program))

    def _close_local_fleets(self):
        for value in self.names.values():
            if isinstance(value, binfleet.LocalFleet):
                value.close()
