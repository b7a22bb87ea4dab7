import base64

import pytest

from eventlog import BadInput
from eventlog.chain.keys import PublicKey, SecretKey
from eventlog.chain.seal import Seal, parse_note, seal_line
from tests.forge import ADMIN, Forged
from tests.support import shared


def test_the_signed_note_example_verifies():
    name, key_id, encoded = (
        shared("vectors/signed-note/c2sp-example.vkey").read_text().split("+", 2)
    )
    key = PublicKey(name, base64.b64decode(encoded)[1:])
    text, [signature] = parse_note(
        shared("vectors/signed-note/c2sp-example.note").read_text("utf-8")
    )
    assert key.id.hex() == key_id
    assert signature.is_by(key, text)
    assert not signature.is_by(key, text.upper())


@pytest.mark.parametrize("name", ["checkpoint", "cosigned"])
def test_the_checkpoint_examples_parse(name):
    seal = Seal.parse(shared(f"vectors/signed-note/c2sp-{name}-parse-only.txt").read_text("utf-8"))
    assert (seal.origin, seal.size) == ("example.com/behind-the-sofa", 20852163)


def test_key_texts_are_those_of_the_format():
    secret = SecretKey.parse(ADMIN.secret)
    assert (secret.reveal(), str(secret.public)) == (ADMIN.secret, ADMIN.public)
    assert PublicKey.parse(ADMIN.public) == secret.public
    assert ADMIN.secret[-20:] not in f"{secret} {secret!r}"


@pytest.mark.parametrize(
    "text", [ADMIN.secret, ADMIN.public[:-2], "x" + ADMIN.public, ADMIN.public + " ", "a b+c+d", ""]
)
def test_a_bad_public_key_is_refused_without_being_quoted(text):
    with pytest.raises(BadInput) as refusal:
        PublicKey.parse(text)
    assert ADMIN.secret[-20:] not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n1\n", "\n01\n"),
        ("\n1\n", "\n+1\n"),
        ("\n1\n", "\n1 \n"),
        ("=\n\n", "\n\n"),
        ("\n", "\r\n"),
        ("— ", "- "),
    ],
)
def test_a_note_has_one_spelling(old, new):
    with pytest.raises(BadInput):
        Seal.parse(Forged().note.replace(old, new))


def test_a_stored_seal_has_one_signature_and_one_spelling():
    note = Forged().note
    assert Seal.from_line(seal_line(note)).is_by(PublicKey.parse(ADMIN.public))
    for line in (
        seal_line(note + note.splitlines(keepends=True)[-1]),
        seal_line(note).replace("—".encode(), b"\\u2014"),
        seal_line(note).replace(b"evlog/", b"evlog\\/") + b" ",
    ):
        with pytest.raises(BadInput):
            Seal.from_line(line)
