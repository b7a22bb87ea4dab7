import subprocess

import pytest
from cryptography.hazmat.primitives import serialization as ssh
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import eventlog
from eventlog.events import Note
from tests.forge import WRITER, Key


def test_init_makes_a_private_key_outside_the_workspace(log, home, workspace, evlog):
    [file] = home.glob("keys/*.key")
    assert file.stat().st_mode & 0o777 == 0o600
    seed = file.read_bytes().strip()[-40:]
    assert not any(seed in each.read_bytes() for each in workspace.rglob("*") if each.is_file())
    assert evlog("key show").out.strip() == log.show(0).data.key


def test_only_the_settings_go_into_git(log, workspace):
    subprocess.run(["git", "init", "-q"], check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert listed.split() == [".evlog/.gitignore", ".evlog/settings.json"]


def test_a_shared_log_asks_for_a_key_first(evlog, tmp_path, workspace):
    assert "evlog key new" in evlog(f"init file://{tmp_path}/shared", status=2).err
    assert not list(workspace.iterdir())


def test_enrolling_and_revoking_a_second_machine(log, evlog, tmp_path, monkeypatch):
    with monkeypatch.context() as second:
        second.setenv("EVLOG_HOME", str(tmp_path / "second"))
        evlog("status")
        assert "key new" in evlog("append note text=x", status=2).err
        public = evlog("key new notebook").out.strip()
        assert f"evlog key add {public}" in evlog("append note text=x", status=3).err
    evlog("key add", public)
    with monkeypatch.context() as second:
        second.setenv("EVLOG_HOME", str(tmp_path / "second"))
        evlog("append note text=x")
        assert "only an admin" in evlog("key add", WRITER.public, status=3).err
        assert "only an admin" in evlog("key rotate", status=3).err
    evlog("key revoke notebook --reason retired")
    monkeypatch.setenv("EVLOG_HOME", str(tmp_path / "second"))
    assert "revoked at event 3" in evlog("append note text=x", status=3).err
    assert [key["revoked"] for key in evlog("key list --json").json["keys"]] == [None, 3]
    evlog("verify")


def test_the_last_admin_cannot_be_revoked(log, evlog):
    assert "last admin" in evlog("key revoke --reason x", log.public_key(), status=3).err


def test_rotating_in_one_log_does_not_lock_the_user_out_of_another(log, tmp_path):
    with eventlog.init(tmp_path / "other") as other:
        old, new = log.public_key(), log.rotate_key().key
        assert log.append(Note("x")).events[0].signer == new.signer
        assert other.append(Note("x")).events[0].signer == old.signer
    assert eventlog.public_key() == new


def test_a_secret_key_finds_its_name_by_its_bytes(log, workspace):
    log.add_key(WRITER.public)
    with eventlog.open(workspace, key=Key("renamed", seed=WRITER.seed).secret + "\r\n") as renamed:
        assert renamed.append(Note("x")).events[0].signer == WRITER.signer


@pytest.mark.parametrize("passphrase", [None, "open sesame"])
def test_an_openssh_key_signs(log, evlog, tmp_path, monkeypatch, passphrase):
    key = Ed25519PrivateKey.generate()
    lock = ssh.BestAvailableEncryption(passphrase.encode()) if passphrase else ssh.NoEncryption()
    (tmp_path / "id").write_bytes(
        key.private_bytes(ssh.Encoding.PEM, ssh.PrivateFormat.OpenSSH, lock)
    )
    public = key.public_key().public_bytes(ssh.Encoding.OpenSSH, ssh.PublicFormat.OpenSSH)
    evlog("key add", public.decode() + " gpu@lab")
    monkeypatch.setenv("EVLOG_KEY", str(tmp_path / "id"))
    monkeypatch.setenv("EVLOG_KEY_PASSPHRASE", passphrase or "")
    evlog("append note text=x")
    assert log.show().signer.startswith("gpu@lab+")


@pytest.mark.parametrize(
    "mangled", [WRITER.secret[1:], WRITER.secret[:-3], WRITER.secret.replace("+", " ")]
)
def test_a_mangled_secret_is_never_quoted(log, evlog, monkeypatch, mangled):
    monkeypatch.setenv("EVLOG_KEY", mangled)
    assert WRITER.secret[-15:-5] not in evlog("append note text=x", status=2).err
    assert WRITER.secret[-15:-5] not in evlog("key add", WRITER.secret, status=2).err
