"""Each parser gives a result or evlog's own error, for any input near a valid one."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import eventlog
from eventlog import EvlogError, events
from eventlog.chain.keys import PublicKey, SecretKey
from eventlog.chain.seal import Seal
from eventlog.events.fields import parse_fields
from eventlog.importers.eventfile import read_events
from eventlog.shardset import format_shards, parse_shards
from eventlog.training.durations import parse_duration
from eventlog.training.manifest import read_manifest
from eventlog.training.planning import parse_request
from tests.forge import ADMIN, WRITER, sample
from tests.support import IS_LONG, ROOT

fuzz = settings(
    max_examples=5000 if IS_LONG else 150,
    deadline=5000,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
PIECES = [
    b"\n",
    b"\r",
    b'"',
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b"-",
    b"9" * 20,
    b"null",
    b"1e999",
    b"\\ud800",
    b"\xff",
    b"\0",
    "²".encode(),
]
GIT_LOG = (
    b"commit %b\nAuthor: A <a@b>\nDate:   Sat Aug 8 12:00:00 2026 +0700\n\n    cursor for d -> 1\n"
    % (b"a" * 40)
)

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 12)
    | st.sampled_from(["d", "r", "c1", "", "{}", "holdout"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["d", "r", "run", "usage"]), inner)
    ),
    max_leaves=6,
)


@st.composite
def near(draw, *originals):
    """One of the originals, with a few stretches cut, doubled or replaced."""
    content = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        end = start + draw(st.integers(0, 12))
        new = draw(st.sampled_from([content[start:end] * 2, *PIECES]) | st.binary(max_size=3))
        content = content[:start] + new + content[end:]
    return content


@pytest.mark.parametrize(
    ("parse", "original"),
    [
        (Seal.parse, sample().note),
        (PublicKey.parse, ADMIN.public),
        (SecretKey.parse, ADMIN.secret),
        (parse_shards, "0-4, 7,9..12"),
        (parse_duration, "1h30.5m"),
        (lambda text: parse_request(text.split()), "web=10 code:1-3"),
        (
            lambda text: parse_fields("cursor.reset", text.split()),
            'to=1 dataset=d reason=x evidence={"step":1}',
        ),
    ],
    ids=["seal", "public key", "secret key", "shards", "duration", "plan", "fields"],
)
@fuzz
@given(data=st.data())
def test_text_parsers(parse, original, data):
    with suppress(EvlogError):
        parse(data.draw(near(original.encode())).decode(errors="surrogateescape"))


@fuzz
@given(st.sets(st.integers(0, 200)))
def test_shard_ranges_read_back(shards):
    assert set(parse_shards(format_shards(shards, None))) == shards


@fuzz
@given(content=near(sample().export))
def test_a_changed_export_never_passes_for_another_log(tmp_path, content):
    (tmp_path / "export").write_bytes(content)
    with suppress(EvlogError), eventlog.open(tmp_path / "export") as log:
        log.verify()
        assert sample().export.startswith(content)


@fuzz
@given(
    content=near(
        *(path.read_bytes() for path in sorted(ROOT.glob("docs/examples/*.[jt]*"))),
        GIT_LOG,
        b'{"done": [0]}',
    )
)
def test_imports(log, tmp_path, content):
    (tmp_path / "a__ready.json").write_bytes(content)
    with suppress(EvlogError):
        str(log.import_(tmp_path / "a__ready.json", preview=True))


@pytest.mark.parametrize(
    ("read", "original"),
    [
        (read_events, b'{"type": "shards.ready", "data": {"dataset": "d", "shards": [0, "1"]}}\n'),
        (read_manifest, b'path,sha256,bytes\n"a b",%b,12\n' % (b"a" * 64)),
        (read_manifest, b'{"files": [{"path": "a", "shard": 1, "sha256": "%b"}]}' % (b"a" * 64)),
    ],
    ids=["events", "csv manifest", "json manifest"],
)
@fuzz
@given(data=st.data())
def test_file_readers(tmp_path, read, original, data):
    (tmp_path / "file").write_bytes(data.draw(near(original)))
    with suppress(EvlogError):
        read(str(tmp_path / "file"))


@st.composite
def any_event(draw):
    """Well typed, but held to no rule: what another program with a valid key might write."""
    kind = draw(
        st.sampled_from(
            [t for name, t in events.TYPES.items() if not name.startswith(("key.", "log."))]
        )
    )
    small, names = st.integers(0, 12), st.sampled_from(["d", "e", "r", "s"])
    values = {
        "shards": st.lists(small, max_size=3) if kind is not events.DatasetDeclared else small,
        "claim": st.sampled_from(["c1", "c2"]),
        "plan": st.sampled_from(["c1", "c2"]),
        "resume": st.fixed_dictionaries({"run": names}, optional={"checkpoint": small}),
        "expires": st.just("2026-01-01T00:00:00Z"),
        "document": json_values.map(json.dumps) | st.just('{"usage":{"d":{"r":"0-1"}}}'),
        "files": st.just({"a": "b"}),
    }
    values |= dict.fromkeys(["to", "shard", "checkpoint", "in_pass", "step", "audited"], small)
    values |= dict.fromkeys(
        ["dataset", "run", "reason", "reuse", "text", "path", "finding", "code", "digest"], names
    )
    values |= dict.fromkeys(
        ["wrap", "auto", "reopen", "holdout", "continues", "kept", "whole_plan"], st.booleans()
    )
    fields = [field for field in kind.__struct_fields__ if field in values]
    required = fields[: len(kind.__struct_fields__) - len(kind.__struct_defaults__)]
    optional = {field: values[field] for field in fields if field not in required}
    return kind.TYPE, draw(
        st.fixed_dictionaries({f: values[f] for f in required}, optional=optional)
    )


@fuzz
@given(written=st.lists(any_event(), min_size=1, max_size=25))
def test_the_fold_takes_any_sequence_of_signed_events(tmp_path, written):
    (tmp_path / "export").write_bytes(sample().commit(WRITER, *written).export)
    with eventlog.open(tmp_path / "export") as log:
        assert log.state() == log.replay()
        assert all(entry.summary() for entry in log.events())
        for look in (log.status, log.audit, log.report, lambda: log.write_files(tmp_path / "out")):
            with suppress(EvlogError):
                str(look())
