"""Past a limit, the refusal is clear, writes nothing, and needs little memory."""

import resource

import pytest

EVENT = b'{"type":"note","data":{"text":""}}\n'


def within_500_mb():
    resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))


@pytest.fixture
def refuse(log, evlog):
    def refuse(command, *words, status=2, **options):
        error = evlog.process(
            command, *words, status=status, preexec_fn=within_500_mb, **options
        ).err
        assert "Traceback" not in error
        assert len(error) < 1000
        assert log.state().size == 1
        return error

    return refuse


@pytest.mark.parametrize(
    "command",
    [
        "append shards.ready dataset=d shards=0-99999999999",
        "append dataset.declared dataset=d shards=10000001",
        "plan d:0-99999999999 --run r --reuse x",
        "plan d=99999999999 --run r",
    ],
)
def test_too_many_shards(refuse, command):
    assert "10,000,000" in refuse(command)


@pytest.mark.parametrize(
    ("command", "status"), [("append", 2), ("import", 2), ("verify", 1), ("add d --manifest", 2)]
)
def test_a_line_of_a_gigabyte(refuse, tmp_path, command, status):
    with open(tmp_path / "huge", "wb") as file:
        file.write(b'{"seq":0,"type":"note","data":{"text":"')
        file.truncate(1 << 30)
    error = refuse(command, tmp_path / "huge", status=status)
    assert "limit" in error or "too long" in error
    if status == 2:
        with open(tmp_path / "huge", "rb") as file:
            assert "limit" in refuse(command, "-", stdin=file)


@pytest.mark.parametrize("command", ["append", "import"])
def test_a_line_just_under_the_file_limit(refuse, tmp_path, command):
    (tmp_path / "long").write_bytes(b"x" * (250 << 20))
    assert "limit" in refuse(command, tmp_path / "long")


@pytest.mark.parametrize(
    ("command", "start"), [("append", '{"type":"x.a","data":{"a":'), ("import", '{"usage":{},"a":')]
)
@pytest.mark.parametrize("depth", [70, 900, 100_000])
def test_deep_nesting(refuse, tmp_path, command, start, depth):
    (tmp_path / "deep").write_text(
        start + "[" * depth + "]" * depth + "}" * (start.count("{") - start.count("}"))
    )
    assert "64 levels" in refuse(command, tmp_path / "deep")


def test_too_many_events_in_a_commit(refuse, tmp_path):
    (tmp_path / "many").write_bytes(EVENT * 1_000_001)
    assert "1,000,000 events" in refuse("append", tmp_path / "many")


def test_the_largest_dataset_is_no_burden(log, evlog):
    evlog("append dataset.declared dataset=d shards=10000000")
    evlog("append cursor.moved dataset=d to=9999999")
    assert (
        evlog.process("claim d --run r --json", preexec_fn=within_500_mb).json["shard"] == 9_999_999
    )
    assert "0-9999998" in evlog.process("status", preexec_fn=within_500_mb).out
