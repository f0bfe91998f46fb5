"""Real PostgreSQL and SeaweedFS servers on loopback, for tests and for plain scripts.

    with Postgres(folder / "sql") as postgres, SeaweedFs(folder / "s3") as s3:
        flags = "--database", postgres.new_database(), "--store", s3.new_store()
        environment = postgres.env | s3.env

A server runs from its construction until close(), keeps its ports over restarts, and ends with this
process, however that ends. If its programs are absent the constructor raises unittest.SkipTest,
which pytest reports as a skip.
"""

import contextlib
import hashlib
import hmac
import http.client
import itertools
import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

HOST = "127.0.0.1"
WAIT_SECONDS = 120
TOOLS = Path(__file__).resolve().parents[1] / "build" / "tools" / "bin"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "binfleet"

# The kernel signals a child when the thread that started it ends, so one thread starts them all.
_parent_thread = ThreadPoolExecutor(1)


class Server(contextlib.ExitStack):
    """A process that can be stopped and started again. Its output is in `log()`."""

    STOP_SIGNAL = signal.SIGKILL

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.process = None
        self._as_user = []  # For setpriv.
        self._numbers = itertools.count(1)

    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        """Returns once the server answers."""
        assert not self.running
        command, environment = self._prepare()
        tied = ["setpriv", *self._as_user, "--pdeathsig=KILL", "--", *command]
        with (self.folder / "server.log").open("a") as log:
            self.process = _parent_thread.submit(
                subprocess.Popen,
                tied,
                cwd="/",
                env={"PATH": os.environ["PATH"]} | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            ).result()
        self._await(self._answers)

    def stop(self):
        if self.running:
            self.process.send_signal(self.STOP_SIGNAL)
            self.process.send_signal(signal.SIGCONT)
            self.process.wait(WAIT_SECONDS)

    def kill(self):
        """SIGKILL for all of its processes."""
        if self.running:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def _await(self, condition):
        deadline = time.monotonic() + WAIT_SECONDS
        while not condition():
            assert self.running, self.log()[-4000:]
            assert time.monotonic() < deadline, self.log()[-4000:]
            time.sleep(0.05)

    def _reserve_port(self):
        """A socket that is bound but does not listen keeps others off while the server is down."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        return holder.getsockname()[1]


def postgres_programs():
    if given := os.environ.get("BINFLEET_POSTGRES_BIN"):
        return Path(given).resolve()
    if debian := list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return max(debian, key=lambda path: float(path.parts[-3])).parent
    if found := shutil.which("initdb") or shutil.which("initdb", path=TOOLS):
        return Path(found).resolve().parent
    raise unittest.SkipTest("PostgreSQL is not installed, and BINFLEET_POSTGRES_BIN is not set")


def status_of(pid):
    """The fields of /proc/PID/stat from the state on."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def children_of(pid):
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(status_of(process.name)[1]) == pid:
                yield int(process.name)


def remove_shared_memory(data):
    """A killed server leaves a System V segment, whose id ends the seventh line of this file."""
    for line in (data / "postmaster.pid").read_text().splitlines()[6:7]:
        subprocess.run(["ipcrm", "--shmem-id", line.split()[-1]], check=True)


class Postgres(Server):
    """`settings` are lines of postgresql.conf, which may be changed before a restart."""

    STOP_SIGNAL = signal.SIGINT  # A fast shutdown.

    def __init__(self, folder, settings=None, *, standby_of=None, synchronous=True):
        self.programs = postgres_programs()
        super().__init__(folder)
        self.settings = dict(settings or {})
        self.port = self._reserve_port()
        self.address = f"{HOST}:{self.port}"
        self.password, self._owner = "", None
        self.data = self.folder / "data"
        if os.geteuid() == 0:
            self._leave_root()
        self.callback(self._shut_down)
        try:
            if standby_of:
                self.follow(standby_of, synchronous)
            else:
                self._copy_template()
                self.start()
        except BaseException:
            self.close()
            raise

    @property
    def env(self):
        return {"PGPASSWORD": self.password}

    def new_database(self):
        """The URL of an empty database, for its owner, who is no superuser."""
        name = f"fleet_{self.port}_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER binfleet")
        return self.url(name)

    def url(self, database, *others):
        """The URL of a database, given by name or URL, on this server and any others."""
        hosts = ",".join(server.address for server in (self, *others))
        return f"postgresql://binfleet@{hosts}/{database.rpartition('/')[2]}"

    def sql(self, text, database="postgres"):
        """Runs as the superuser in a database, given by name or URL. Columns are joined by |."""
        name = database.rpartition("/")[2].partition("?")[0]
        flags = "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"
        return self._run("psql", *self._login(), "--dbname", name, *flags, input=text).strip()

    def dump(self, database):
        """Plain SQL, which sql() restores in an empty database."""
        text = self._run("pg_dump", *self._login(), "--dbname", database.rpartition("/")[2])
        unknown_to_old_psql = "\\restrict ", "\\unrestrict "
        lines = text.splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(unknown_to_old_psql))

    def standby(self, synchronous=True):
        """A new server that follows this one, and is closed with it."""
        folder = self.folder / f"standby-{next(self._numbers)}"
        standby = Postgres(folder, self.settings, standby_of=self, synchronous=synchronous)
        return self.enter_context(standby)

    def follow(self, primary, synchronous=True):
        """Throws this server's data away, and makes it a standby of `primary` at the same port."""
        self.kill()
        shutil.rmtree(self.data, ignore_errors=True)
        self.password = primary.password
        self.settings.pop("synchronous_standby_names", None)
        flags = "--checkpoint=fast", "--no-sync", "--no-manifest", "--write-recovery-conf"
        self._run("pg_basebackup", *primary._login(), "--pgdata", self.data, *flags)
        self._give_to_owner()
        self.start()
        if synchronous:
            primary.settings["synchronous_standby_names"] = "*"
            primary._write_settings()
            primary.process.send_signal(signal.SIGHUP)
        state = "SELECT state, sync_state FROM pg_stat_replication"
        state += f" WHERE application_name = '{self.port}'"
        wanted = ("streaming|sync", "streaming|potential") if synchronous else "streaming|"
        self._await(lambda: primary.sql(state).startswith(wanted))

    def promote(self):
        """Makes this standby a primary, which has no standby until another follows it."""
        assert self.sql(f"SELECT pg_promote(true, {WAIT_SECONDS})") == "t", self.log()

    def kill(self):
        if not self.running:
            return
        self.process.send_signal(signal.SIGSTOP)  # So that it starts no more children.
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        children = list(children_of(self.process.pid))
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:  # They stay as zombies, so their ids cannot be reused meanwhile.
            self._await(lambda child=child: status_of(child)[0] == b"Z")
        super().kill()
        remove_shared_memory(self.data)

    def _shut_down(self):
        self.kill()
        shutil.rmtree(self.data, ignore_errors=True)

    def _leave_root(self):
        """PostgreSQL refuses to run as root, and another user cannot enter pytest's folders."""
        users = {user.pw_name: user for user in pwd.getpwall()}
        self._owner = users.get("postgres") or users["nobody"]
        uid, gid = self._owner.pw_uid, self._owner.pw_gid
        self._as_user = [f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
        if not all(folder.stat().st_mode & 0o001 for folder in self.data.parents):
            home = tempfile.TemporaryDirectory(prefix="binfleet-postgres-", dir="/tmp")
            self.data = Path(self.enter_context(home), "data")
            self.data.parent.chmod(0o711)

    def _give_to_owner(self):
        if self._owner:
            for path in self.data, *self.data.rglob("*"):
                os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def _copy_template(self):
        build = f"{self.programs} {self._run('postgres', '--version')}"
        template = CACHE / "postgres" / hashlib.sha256(build.encode()).hexdigest()[:16]
        if template.exists():
            shutil.copytree(template, self.data)
            self._give_to_owner()
        else:
            self._initialize()
            template.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=template.parent) as staging:
                copy = shutil.copytree(self.data, Path(staging, "data"))
                with contextlib.suppress(OSError):  # Another process may have been first.
                    copy.rename(template)
        self.password = (self.data / "password").read_text()

    def _initialize(self):
        self.password = secrets.token_hex(16)
        self.data.mkdir(mode=0o700)
        self._give_to_owner()
        flags = "--username=postgres", "--auth=reject", "--no-locale", "-EUTF8", "--no-sync"
        self._run("initdb", "-D", self.data, *flags, as_owner=True)
        roles = f"ALTER ROLE postgres PASSWORD '{self.password}';\n"
        roles += f"CREATE ROLE binfleet LOGIN PASSWORD '{self.password}';\n"
        flags = "--single", "-F", "-D", self.data, "-c", "exit_on_error=on", "postgres"
        self._run("postgres", *flags, input=roles, as_owner=True)
        rules = [f"host {kind} all {HOST}/32 scram-sha-256\n" for kind in ("all", "replication")]
        (self.data / "pg_hba.conf").write_text("".join(rules))
        (self.data / "password").write_text(self.password)
        self._give_to_owner()

    def _write_settings(self):
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "cluster_name": self.port,  # A standby's application_name.
            "dynamic_shared_memory_type": "mmap",  # A kill then leaves nothing in /dev/shm.
            "wal_keep_size": "1GB",  # For a standby that has been away.
            "wal_retrieve_retry_interval": "200ms",
        } | self.settings
        lines = [f"{name} = '{value}'\n" for name, value in settings.items()]
        (self.data / "postgresql.conf").write_text("".join(lines))

    def _prepare(self):
        self._write_settings()
        return [self.programs / "postgres", "-D", self.data], {}

    def _answers(self):
        with contextlib.suppress(FileNotFoundError):
            lines = (self.data / "postmaster.pid").read_text().splitlines()
            return len(lines) > 7 and (int(lines[0]), lines[7].strip()) == (
                self.process.pid,
                "ready",
            )
        return False

    def _login(self):
        return "--host", HOST, "--port", str(self.port), "--username=postgres", "--no-password"

    def _run(self, program, *arguments, input="", as_owner=False):
        prefix = ["setpriv", *self._as_user, "--"] if as_owner else []
        done = subprocess.run(
            [*prefix, self.programs / program, *arguments],
            cwd="/",
            env={"PATH": os.environ["PATH"], "PGPASSWORD": self.password},
            input=input,
            capture_output=True,
            text=True,
            timeout=WAIT_SECONDS,
        )
        assert done.returncode == 0, f"{program}: {done.stderr}"
        return done.stdout


def weed_program():
    if given := os.environ.get("BINFLEET_SEAWEEDFS_BIN"):
        return Path(given).resolve() / "weed"
    if found := shutil.which("weed", path=TOOLS) or shutil.which("weed"):
        return Path(found).resolve()
    raise unittest.SkipTest("SeaweedFS is not installed, and BINFLEET_SEAWEEDFS_BIN is not set")


class SeaweedFs(Server):
    """An S3 server with one bucket. An object is named by a store's URL and its name in there."""

    BUCKET = "binfleet"
    REGION = "us-east-1"

    def __init__(self, folder):
        self.program = weed_program()
        super().__init__(folder)
        parts = "master", "volume", "filer", "s3"
        flags = [f"-{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        self._ports = {flag: self._reserve_port() for flag in flags}
        self.port = self._ports["-s3.port"]
        self.address = f"{HOST}:{self.port}"
        self.key, self.secret = secrets.token_hex(10), secrets.token_hex(20)
        self._has_probe = False
        self.callback(self._shut_down)
        try:
            self.start()
        except BaseException:
            self.close()
            raise

    @property
    def env(self):
        """It overrides every setting that the user's own environment may have for another store."""
        return {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_SESSION_TOKEN": "",
            "AWS_REGION": self.REGION,
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ENDPOINT_URL_S3": "",
        }

    def new_store(self):
        return f"s3://{self.BUCKET}/fleet-{next(self._numbers)}"

    def objects(self, store):
        """The size of each object, by its name."""
        prefix = store.removeprefix(f"s3://{self.BUCKET}/") + "/"
        sizes, query = {}, {"list-type": 2, "prefix": prefix}
        while True:
            page = ElementTree.fromstring(self.request("GET", self.BUCKET, query=query).body)
            for entry in page.iterfind("{*}Contents"):
                name = entry.findtext("{*}Key").removeprefix(prefix)
                sizes[name] = int(entry.findtext("{*}Size"))
            if page.findtext("{*}IsTruncated") != "true":
                return sizes
            query["continuation-token"] = page.findtext("{*}NextContinuationToken")

    def read(self, store, name):
        return self.request("GET", f"{store}/{name}").body

    def write(self, store, name, data):
        """An object that is there keeps its metadata, and so its old checksum, as if it rotted."""
        old = self.request("HEAD", f"{store}/{name}", check=False).headers
        kept = {k.lower(): v for k, v in old.items() if k.lower().startswith("x-amz-meta-")}
        self.request("PUT", f"{store}/{name}", data, headers=kept)

    def delete(self, store, name):
        self.request("DELETE", f"{store}/{name}")

    def request(self, method, path, body=b"", query=None, headers=None, check=True):
        """Signs a request for [s3://]BUCKET[/KEY]. The answer has `status`, `headers`, `body`."""
        path = "/" + quote(path.removeprefix("s3://"))
        query = urlencode(sorted((query or {}).items()), quote_via=quote)
        headers = {
            "host": self.address,
            "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        } | (headers or {})
        headers["authorization"] = self._authorization(method, path, query, headers)
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=30)) as link:
            link.request(method, f"{path}?{query}" if query else path, body, headers)
            response = link.getresponse()
            response.body = response.read()
        assert response.status < 300 or not check, (response.status, response.body)
        return response

    def _shut_down(self):
        self.kill()
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        for port in self._ports.values():
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                with contextlib.suppress(OSError):
                    path.unlink()

    def _authorization(self, method, path, query, headers):
        names = sorted(headers)
        lines = [f"{name}:{headers[name]}" for name in names]
        payload = headers["x-amz-content-sha256"]
        request = [method, path, query, *lines, "", ";".join(names), payload]
        scope = f"{headers['x-amz-date'][:8]}/{self.REGION}/s3/aws4_request"
        digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
        text = f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}"
        signature = f"AWS4{self.secret}".encode()
        for part in *scope.split("/"), text:
            signature = hmac.digest(signature, part.encode(), "sha256")
        return (
            f"AWS4-HMAC-SHA256 Credential={self.key}/{scope}, "
            f"SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
        )

    def _prepare(self):
        data = self.folder / "data"
        data.mkdir(exist_ok=True)
        keys = {"accessKey": self.key, "secretKey": self.secret}
        identity = {"name": "tests", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [self.program, "-logtostderr", "server", f"-dir={data}"]
        command += [f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"]
        command += ["-master.peers=none", "-master.volumeSizeLimitMB=1024"]
        command += ["-volume.max=1000", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0"]
        command += ["-s3", f"-s3.config={self.folder}/s3.json", "-s3.iam=false"]
        command += ["-s3.port.iceberg=0", *(f"{flag}={n}" for flag, n in self._ports.items())]
        return command, {"HOME": str(self.folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}

    def _answers(self):
        """It listens before it can reach its volumes."""
        probe = f"{self.BUCKET}/probe"
        with contextlib.suppress(OSError, http.client.HTTPException):
            if not self._has_probe:
                self.request("PUT", self.BUCKET, check=False)
                self._has_probe = self.request("PUT", probe, b"here", check=False).status == 200
            return (
                self.request("GET", probe, check=False).body == b"here"
                and self.request("PUT", probe + "-again", b"here", check=False).status == 200
            )
        return False
