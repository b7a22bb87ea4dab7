"""The PostgreSQL store, directly and behind PgBouncer."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import eventlog
from eventlog.errors import BadInput, DamagedLog, StoreError
from eventlog.events import DatasetDeclared
from eventlog.log.follower import NoLog
from eventlog.stores import Unavailable, open_store
from tests.servers import SECRET, Postgres, Server, fresh_name, require_program
from tests.stores.commits import History, note, notes


class PgBouncer(Server):
    """Two connections to the server, which change hands after every transaction."""

    user = Postgres.user

    def __init__(self, postgres):
        super().__init__()
        self._postgres = postgres

    def prepare(self):
        (self.folder / "users").write_text(f'"evlog" "{SECRET}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self._postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        return [require_program("pgbouncer"), "pgbouncer.ini"]


@pytest.fixture
def server(server_for):
    return server_for("postgres")


@pytest.fixture
def empty_database(server):
    server.sql(f"CREATE DATABASE {(name := fresh_name())}")
    return f"postgresql://evlog@127.0.0.1:{server.port}/{name}"


def write_from_threads(urls, count):
    def write(url):
        with eventlog.init(url) as log:
            for _ in range(count):
                log.append(note(url[-1]))

    with ThreadPoolExecutor(len(urls)) as pool:
        list(pool.map(write, urls))


def test_several_logs_start_at_once_in_one_database(empty_database):
    with eventlog.open(empty_database) as log, pytest.raises(NoLog):
        log.state()
    write_from_threads([f"{empty_database}?log={name}" for name in "aabbc"], 2)
    assert [notes(f"{empty_database}?log={name}") for name in "ac"] == [["a"] * 4, ["c"] * 2]


def test_it_works_behind_a_transaction_pooler(server):
    with PgBouncer(server).running() as pooler:
        url = server.new_url().replace(f":{server.port}/", f":{pooler.port}/")
        write_from_threads([url] * 6, 20)
        assert len(notes(url)) == 120
        assert server.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == [(0,)]


@pytest.mark.parametrize("rights", ["SELECT", "SELECT, INSERT"])
def test_reading_needs_only_select_and_writing_only_insert(server, rights):
    user = fresh_name()
    url = History().add(1).put(server.new_url()).replace("evlog@", f"{user}@")
    server.sql(f"CREATE USER {user} PASSWORD '{SECRET}'; GRANT {rights} ON evlog_commits TO {user}")
    with eventlog.init(url) as log:
        assert log.state().size == log.verify().size == 2
        if "INSERT" in rights:
            assert log.append(note("yes")).seq == 2
        else:
            with pytest.raises(StoreError, match="Writing needs INSERT"):
                log.append(note("no"))


def test_a_missing_row_is_damage(server):
    url = History().add(4).put(server.new_url())
    server.sql("DELETE FROM evlog_commits WHERE log = %s AND start = 2", [url.partition("=")[2]])
    with eventlog.open(url) as log, pytest.raises(DamagedLog, match="event 2"):
        log.append(note("into the gap"))


def test_a_writer_that_is_cut_off_under_the_lock_still_writes_once(server):
    def work(transaction):
        cut = "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'"
        assert server.sql(cut) == [(True,)]
        transaction.record(DatasetDeclared(dataset="d", shards=1))

    with eventlog.init(server.new_url()) as log:
        log.write(work)
        assert log.verify().size == 2


def test_a_missing_database_is_not_waited_for(server):
    with pytest.raises(StoreError, match="does not exist") as raised:
        eventlog.init(f"postgresql://evlog@127.0.0.1:{server.port}/not_there")
    assert not isinstance(raised.value, Unavailable)


def test_its_url_keeps_all_but_the_password(server):
    store = open_store("postgres://ana:x@127.0.0.1:1/db?sslmode=require&password=y&log=lab")
    assert store.url == "postgresql://ana@127.0.0.1:1/db?sslmode=require&log=lab"
    assert store.location == open_store("postgresql://bo@127.0.0.1:1/db?log=lab").location


@pytest.mark.parametrize("end", ["?log=", "?log=a'b", "?nonsense=1", "%zz"])
def test_bad_urls_are_refused(server, end):
    with pytest.raises(BadInput):
        open_store(f"postgresql://127.0.0.1:1/db{end}")
