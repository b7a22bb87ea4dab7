import os
import time


def test_cursor_and_ready_files(log, load):
    load('{"done": ["0", 1.0, 2]}', name="prefix__a__ready.json")
    load('{"next_index": 2}', name="cursor.json")
    log.reset("a", 0, "never trained")
    assert "Nothing new" in load('{"next_index": 2}', name="cursor.json").out
    assert "--prune" in load('{"done": [0]}', name="a__ready.json", status=3).err
    load('{"next_index": 1}', "--dataset b", name="cursor.json")
    assert "--dataset" in load('{"next_index": 1}', name="cursor.json", status=2).err
    states = {name: (d.cursor, d.ready) for name, d in log.state().datasets.items()}
    assert states == {"a": (0, [0, 1, 2]), "b": (1, None)}


def test_a_cursor_that_comes_back_to_an_imported_value(log, load):
    load('{"next_index": 1}', name="a__train_cursor.json")
    log.reset("a", 0, "never trained")
    for to in (0, 1):
        load(f'{{"next_index": {to}}}', name="a__train_cursor.json")
    assert log.state().datasets["a"].passed == [0]
    assert "Nothing new" in load('{"next_index": 1}', name="a__train_cursor.json").out


def test_a_name_that_speaks_of_another_dataset(log, load):
    load('{"next_index": 1}', name="asr__train_cursor.json")
    assert "'tts'" in load('{"next_index": 3}', name="tts_train_cursor.json", status=2).err
    load('{"next_index": 2}', name="ASR__train_cursor.json")
    load('{"next_index": 3}', name="my_shard_cursor.json")
    assert {name: d.cursor for name, d in log.state().datasets.items()} == {"asr": 3}


def test_other_keys_are_kept_in_the_log(log, load):
    for name, known in (
        ("a__train_cursor.json", '"next_index": 3'),
        ("a__ready.json", '"done": [0]'),
    ):
        load(f"{{{known}}}", name=name)
        assert "has no seed" in load(f'{{{known}, "seed": 7}}', name=name).out
        assert log.show().imported.text.endswith('{"seed": 7}')
        assert "Nothing new" in load(f'{{{known}, "seed": 7}}', name=name).out


def test_a_copy_of_evlogs_own_file_undoes_nothing(log, evlog, tmp_path):
    evlog("append dataset.declared dataset=d shards=6")
    evlog("append shards.ready dataset=d shards=0-3"), evlog("append cursor.moved dataset=d to=3")
    evlog("replay --out", tmp_path / "old")
    for path in (tmp_path / "old").iterdir():
        os.utime(path, (time.time(),) * 2)  # a file system's clock lags a little
    evlog("append shards.unready dataset=d shards=2 reason=corrupt")
    evlog("reset d --to 0 --reason oom")
    assert "taken d/2 off" in evlog("import", tmp_path / "old/d__ready.json").out
    assert "older copy" in evlog("import", tmp_path / "old/d__train_cursor.json").out
    dataset = log.state().datasets["d"]
    assert (dataset.ready, dataset.passed) == ([0, 1, 3], [])
