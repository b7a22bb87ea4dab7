import hashlib
import json

import pytest

from eventlog.events import ShardsUnready


@pytest.fixture
def data(log, workspace):
    folder = workspace / "my data"
    folder.mkdir()
    for number in (1, 2, 10):
        (folder / f"part-{number}.tar").write_bytes(b"%d" % number * 40_000)
    return folder


def numbers(added):
    return {file.path.rpartition("/")[2]: (file.shard, file.change) for file in added.files}


def test_files_are_numbered_in_natural_order_and_never_by_their_names(log, data):
    added = log.add("d", data)
    assert [(file.shard, file.path) for file in added.files] == [
        (shard, f"my data/part-{number}.tar") for shard, number in enumerate((1, 2, 10))
    ]
    got = log.claim("r", "d")
    assert (got.path, got.sha256) == (
        str(data / "part-1.tar"),
        hashlib.sha256(b"1" * 40_000).hexdigest(),
    )


def test_nothing_is_ever_renumbered(log, data):
    log.add("d", data)
    (data / "part-0.tar").write_text("late")
    (data / "part-2.tar").write_text("mended")
    (data / "part-1.tar").rename(data / "z.tar")
    assert numbers(log.add("d", data)) == {
        "part-0.tar": (3, "new"),
        "part-2.tar": (1, "changed"),
        "part-10.tar": (2, "unchanged"),
        "z.tar": (0, "moved"),
    }
    size = log.state().size
    log.add("d", data)
    assert (log.state().size, log.state().datasets["d"].shards) == (size, 4)


def test_a_quarantine_lasts_until_the_content_changes(log, data):
    log.add("d", data)
    log.append(ShardsUnready("d", [1], "corrupt"))
    log.add("d", data)
    assert log.state().datasets["d"].ready == [0, 2]
    (data / "part-2.tar").write_text("mended")
    log.add("d", data)
    assert log.state().datasets["d"].ready == [0, 1, 2]


def test_a_notebook_encodes_one_shard_and_uploads_it(log, evlog, data):
    evlog("add d --stage processed --no-ready", data)
    evlog("claim d --run r", status=6)
    (data / "out.vq").write_text("encoded")
    evlog("add d --shard 2 --stage vq --uri https://me:pw@host/2.vq", data / "out.vq")
    (data / "out.vq").unlink()
    got = log.claim("r", "d")
    assert (got.shard, got.path) == (2, "https://me:***@host/2.vq")
    assert evlog("verify --data --json").json["data"]["elsewhere"] == 1


def test_a_split_is_no_shard(log, data):
    assert log.add("d", data, split="val").shards is None
    assert log.verify_data().checked == 3


def test_verify_data_finds_missing_and_changed_files(log, evlog, data):
    log.add("d", data)
    evlog("verify --data")
    (data / "part-1.tar").unlink()
    (data / "part-2.tar").write_bytes(b"x" * 40_000)
    problems = evlog("verify --data --json", status=1).json["data"]["problems"]
    assert [(each["shard"], each["problem"]) for each in problems] == [
        (0, "missing"),
        (1, "changed"),
    ]


ROWS = [("b 10.tar", "b" * 64), ("b 9.tar", "A" * 64)]


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{digest}  {path}\n" for path, digest in ROWS),
        "".join(f"{digest} *{path}\r\n\r\n" for path, digest in ROWS),
        "".join(f"SHA256 ({path}) = {digest}\n" for path, digest in ROWS),
        "".join(f"{path}\t{digest}\n" for path, digest in ROWS),
        "Shards\nPath;Size;SHA-256\n"
        + "".join(f'"{path}";7;{digest}\n;;\n' for path, digest in ROWS),
        "".join(json.dumps({"path": path, "sha256": digest}) + "\n" for path, digest in ROWS),
        json.dumps(
            {"files": [{"path": path, "sha256": digest} for path, digest in ROWS]}, indent=2
        ),
        json.dumps(dict(ROWS)),
    ],
)
def test_manifests(log, workspace, text):
    (workspace / "manifest").write_text(text, "utf-8-sig")
    files = log.add("d", manifest="manifest").files
    assert [(f.shard, f.path, f.sha256) for f in files] == [
        (0, "b 9.tar", "a" * 64),
        (1, "b 10.tar", "b" * 64),
    ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("nowhere.tar", "no file or folder"),
        ("'my data' --shard 1", "takes one file"),
        ("'my data' --uri s3://b/one.tar", "several files"),
        ("--manifest 'my data/part-1.tar'", "line 1"),
        ("", "give files"),
    ],
)
def test_bad_input_writes_nothing(log, evlog, data, words, expected):
    assert expected in evlog(f"add d {words}", status=2).err
    assert log.state().size == 1


def test_a_scratch_file_that_served_for_each_shard(log, evlog, workspace):
    for shard in range(3):
        (workspace / "out.tar").write_text(f"shard {shard}")
        evlog(f"add d out.tar --shard {shard} --uri s3://b/{shard}")
    paths = [log.claim("r", "d").path for _ in range(3)]
    assert paths == ["s3://b/0", "s3://b/1", str(workspace / "out.tar")]
    evlog("verify --data")
    (workspace / "out.tar").write_text("shard 3")
    assert "--shard" in evlog("add d out.tar --uri s3://b/3", status=2).err


def test_a_glob_leaves_out_the_validation_file(log, evlog, workspace):
    for name in ("a.tar", "val.tar"):
        (workspace / name).write_text(name)
    evlog("add d val.tar --split val")
    assert "left out 1 file" in evlog("add d a.tar val.tar").err
    assert log.state().datasets["d"].shards == 1
    assert "--split" in evlog("add d val.tar", status=2).err


def test_a_manifest_beside_its_files(log, evlog, workspace):
    (workspace / "sub").mkdir()
    (workspace / "sub/a.tar").write_text("a")
    (workspace / "sub/SUMS").write_text(f"{'0' * 64}  a.tar\n")
    assert evlog("add d --manifest sub/SUMS --json").json["files"][0]["path"] == "sub/a.tar"
