"""Real back ends on loopback, each started once, by the first test that needs it.

`store_url` runs a test on every store, and `new_store(kind)` gives a further empty one. Both put
the credentials in the environment. A missing server skips the test or, with
EVLOG_TEST_SERVERS=required, fails it.
"""

import glob
import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import ROOT

STORES = ("sqlite", "directory", "git", "git-http", "s3", "postgres")
SECRET = "dummy-s3cret-for-loopback"
"""The password, token or secret key of every server."""

_ARE_REQUIRED = os.environ.get("EVLOG_TEST_SERVERS") == "required"
_HOST = "127.0.0.1"


def require_program(name):
    folders = [
        os.environ["PATH"],
        *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True),
        "/usr/sbin",
        str(ROOT / ".tools/seaweedfs/bin"),
    ]
    return shutil.which(name, path=os.pathsep.join(folders)) or _missing(f"the program {name}")


def require_module(name):
    if find_spec(name) is None:
        _missing(f"the package {name}")


def _missing(what):
    (pytest.fail if _ARE_REQUIRED else pytest.skip)(f"{what} is not installed")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def fresh_name():
    return f"t{os.urandom(6).hex()}"


class Server:
    """A process with a folder and a port of its own, which it keeps across a restart."""

    user = None
    stop_signal = signal.SIGKILL

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="evlog-server-"))
        [self.port] = free_ports(1)
        self._process = None
        if self.user:
            shutil.chown(self.folder, self.user)

    def prepare(self):
        """Write what the server needs, and return its command."""
        raise NotImplementedError

    def ping(self):
        socket.create_connection((_HOST, self.port)).close()

    def start(self):
        output = self.folder / "output"
        with output.open("ab") as file:
            self._process = subprocess.Popen(
                self._command, stdout=file, stderr=file, cwd=self.folder, user=self.user
            )
        deadline = time.monotonic() + 90
        while True:
            try:
                return self.ping()
            except Exception as error:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"the server did not start: {error}\n{output.read_text()[-3000:]}")
                time.sleep(0.1)

    def stop(self):
        if self._process is not None:
            self._process.send_signal(self.stop_signal)
            self._process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def running(self):
        try:
            self._command = [str(word) for word in self.prepare()]
            self.start()
            yield self
        finally:
            self.stop()
            shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Server):
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    stop_signal = signal.SIGQUIT  # as a crash: the next start has to recover

    def prepare(self):
        require_module("psycopg")
        (self.folder / "password").write_text(SECRET)
        options = "-D data -U evlog --pwfile=password -A scram-sha-256 -E UTF8 --no-locale -N"
        initdb = [require_program("initdb"), *options.split()]
        subprocess.run(initdb, cwd=self.folder, user=self.user, check=True, capture_output=True)
        options = f"-D data -h {_HOST} -p {self.port} -N 120 -c unix_socket_directories="
        return [require_program("postgres"), *options.split()]

    def ping(self):
        self.sql("SELECT 1")

    def sql(self, query, parameters=None, database="postgres"):
        """Run a statement as the owner, and return its rows."""
        import psycopg

        url = f"postgresql://evlog:{SECRET}@{_HOST}:{self.port}/{database}"
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(query, parameters)
            return cursor.fetchall() if cursor.description else None

    def environment(self):
        return {"PGPASSWORD": SECRET}

    def url_of(self, database):
        return f"postgresql://evlog@{_HOST}:{self.port}/{database}"

    def new_url(self):
        return f"{self.url_of('postgres')}?log={fresh_name()}"


class Seaweed(Server):
    bucket = "evlog"
    _other_ports = ()

    def prepare(self):
        require_module("botocore")
        login = {"accessKey": "dummy", "secretKey": SECRET}
        owner = {"name": "owner", "credentials": [login], "actions": ["Admin", "Read", "Write"]}
        login = {"accessKey": "reader", "secretKey": SECRET}
        reader = {"name": "reader", "credentials": [login], "actions": ["Read", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [owner, reader]}))
        (self.folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
        ports = "master.port master.port.grpc volume.port volume.port.grpc filer.port "
        ports += "filer.port.grpc s3.port.grpc"
        options = f"""server -dir=. -ip={_HOST} -ip.bind={_HOST} -master.telemetry=false
            -master.peers=none -master.electionTimeout=500ms -master.volumeSizeLimitMB=256
            -volume.preStopSeconds=0 -volume.minFreeSpace=0 -filer.localSocket=filer.sock
            -s3 -s3.config=s3.json -s3.port={self.port} -s3.port.iceberg=0 -s3.iam=false
            -s3.localSocket=s3.sock"""
        self._other_ports = free_ports(7)
        numbers = zip(ports.split(), self._other_ports, strict=True)
        return [require_program("weed"), *options.split(), *(f"-{n}={p}" for n, p in numbers)]

    def stop(self):
        super().stop()
        for port in self._other_ports:  # it has no option to keep these in its own folder
            for path in glob.glob(f"/tmp/seaweedfs-*-grpc-{port}.sock"):
                os.unlink(path)

    def ping(self):
        client = self.client()
        with suppress(client.exceptions.BucketAlreadyExists):
            client.create_bucket(Bucket=self.bucket)
        for _ in range(3):  # it takes a first put, yet stalls on the next until it has warmed up
            client.put_object(Bucket=self.bucket, Key="ping", Body=b"ping")

    def client(self):
        from botocore.config import Config
        from botocore.session import Session

        return Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://{_HOST}:{self.port}",
            aws_access_key_id="dummy",
            aws_secret_access_key=SECRET,
            config=Config(retries={"total_max_attempts": 1}),
        )

    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://{_HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def new_url(self):
        return f"s3://{self.bucket}/{fresh_name()}"


class GitHttp(Server):
    def prepare(self):
        require_program("git")
        return [sys.executable, ROOT / "tests/stores/githttp.py", self.folder, self.port, SECRET]

    def environment(self):
        return {"EVLOG_GIT_TOKEN": SECRET}

    def new_url(self):
        name = bare_repository(self.folder / f"{fresh_name()}.git").name
        return f"git+http://{_HOST}:{self.port}/{name}"


def bare_repository(path):
    subprocess.run([require_program("git"), "init", "-q", "--bare", path], check=True)
    return path


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    """No client may use the developer's accounts or proxies, or look for a metadata service."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "PG")):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", ",".join(filter(None, [os.environ.get("no_proxy"), _HOST])))
        yield


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres().running() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    with Seaweed().running() as server:
        yield server


@pytest.fixture(scope="session")
def git_http_server():
    with GitHttp().running() as server:
        yield server


@pytest.fixture
def server_for(request, home, monkeypatch):
    """`server_for(kind)`: the running server, with its credentials put in the environment."""

    def find(kind):
        server = request.getfixturevalue(f"{kind.replace('-', '_')}_server")
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        return server

    return find


@pytest.fixture
def new_store(server_for, tmp_path_factory):
    """`new_store(kind)`: the URL of an empty store of one of STORES."""

    def make(kind):
        if kind == "sqlite":
            return f"sqlite://{tmp_path_factory.mktemp('store')}/log.db"
        if kind == "directory":
            return f"file://{tmp_path_factory.mktemp('store')}/log"
        if kind == "git":
            return f"git+file://{bare_repository(tmp_path_factory.mktemp('store') / 'log.git')}"
        return server_for(kind).new_url()

    return make


@pytest.fixture(params=STORES)
def store_kind(request):
    """To choose some: `@pytest.mark.parametrize("store_kind", [...])`."""
    return request.param


@pytest.fixture
def store_url(new_store, store_kind):
    return new_store(store_kind)


@pytest.fixture
def empty_store(store_url, store_kind, server_for):
    """`empty_store()` deletes the commits at `store_url`, as its administrator could."""

    def empty():
        place = store_url.partition("://")[2]
        if store_kind == "sqlite":
            with closing(sqlite3.connect(place, isolation_level=None)) as database:
                database.execute("DELETE FROM commits")
        elif store_kind == "directory":
            for path in Path(place).glob("sealed/**/*.jsonl"):
                path.unlink()
        elif store_kind.startswith("git"):
            if store_kind == "git-http":
                place = server_for(store_kind).folder / place.rpartition("/")[2]
            subprocess.run(["git", "-C", place, "update-ref", "-d", "refs/heads/evlog"], check=True)
        elif store_kind == "postgres":
            name = place.partition("=")[2]
            server_for("postgres").sql("DELETE FROM evlog_commits WHERE log = %s", [name])
        else:
            client, (bucket, prefix) = server_for("s3").client(), place.split("/")
            for entry in client.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]:
                client.delete_object(Bucket=bucket, Key=entry["Key"])

    return empty
