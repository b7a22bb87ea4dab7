"""The signed form of a report: an in-toto Statement inside a DSSE envelope."""

from base64 import b64decode

import msgspec
from msgspec import Raw, Struct, field

from eventlog.chain.keys import PublicKey, SecretKey, to_base64
from eventlog.errors import BadInput, CheckFailed
from eventlog.reports.document import Document
from eventlog.text import shorten

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:evlog:report:v1"
_MOST_SIGNATURES = 16


class Subject(Struct, frozen=True):
    name: str
    digest: dict[str, str]


class Statement(Struct, frozen=True, rename="camel"):
    type: str = field(name="_type")
    subject: list[Subject]
    predicate_type: str
    predicate: Raw


class Signature(Struct, frozen=True, kw_only=True):
    keyid: str = ""
    """evlog writes the whole public key here. Nothing signs it, so it is only a hint."""
    sig: str


class Envelope(Struct, frozen=True, rename="camel"):
    payload_type: str
    payload: str
    signatures: list[Signature]

    @classmethod
    def parse(cls, text: str) -> "Envelope":
        try:
            return msgspec.json.decode(text, type=cls)
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            raise _bad(f"it is not a DSSE envelope ({shorten(str(error), 100)})") from None

    def signer(self, trusted: PublicKey | None) -> PublicKey:
        """The key that signed it: `trusted`, or with none, whichever key the envelope names."""
        message = pre_authenticate(self.payload_type, _decoded(self.payload))
        for signature in self.signatures[:_MOST_SIGNATURES]:
            key = trusted or _named_key(signature.keyid)
            if key is not None and key.verifies(message, _decoded(signature.sig)):
                return key
        if trusted is None:
            raise _bad("its signature does not match its content")
        raise CheckFailed(
            f"the report was not signed by {trusted.signer}, or was changed afterwards",
            "Do not rely on it. --trust takes the public key of whoever made the report.",
        )

    def statement(self) -> tuple[Document, bytes]:
        """The report inside, and its exact bytes. Call `signer` first."""
        try:
            statement = msgspec.json.decode(_decoded(self.payload), type=Statement)
            types = (self.payload_type, statement.type, statement.predicate_type)
            if types != (PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE):
                raise _bad("it is not an evlog report, or is one from a newer release")
            document = msgspec.json.decode(statement.predicate, type=Document)
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            raise _bad(f"its statement is malformed ({shorten(str(error), 100)})") from None
        if statement.subject != subjects_of(document):
            raise _bad("its subjects are not the files that it describes")
        return document, bytes(statement.predicate)


def sign(document: Document, key: SecretKey, public: PublicKey) -> Envelope:
    """`public` is `key` under the name that the log knows it by."""
    predicate = Raw(msgspec.json.encode(document))
    statement = Statement(STATEMENT_TYPE, subjects_of(document), PREDICATE_TYPE, predicate)
    payload = msgspec.json.encode(statement)
    signature = to_base64(key.sign(pre_authenticate(PAYLOAD_TYPE, payload)))
    return Envelope(PAYLOAD_TYPE, to_base64(payload), [Signature(keyid=str(public), sig=signature)])


def subjects_of(document: Document) -> list[Subject]:
    files = document.checkpoint.files if document.checkpoint else {}
    digests = files or {f"evlog/{document.log.identity}": document.log.root}
    return [Subject(name, {"sha256": digest}) for name, digest in digests.items()]


def pre_authenticate(payload_type: str, payload: bytes) -> bytes:
    """The bytes that DSSE signs. No seal starts this way, so one key can safely sign both."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def _named_key(text: str) -> PublicKey | None:
    try:
        return PublicKey.parse(text)
    except BadInput:
        return None


def _decoded(text: str) -> bytes:
    """DSSE allows both base64 alphabets."""
    try:
        return b64decode(text, altchars=b"-_", validate=True)
    except ValueError:
        raise _bad("its base64 is malformed") from None


def _bad(why: str) -> CheckFailed:
    return CheckFailed(
        f"the signed report is not valid: {why}", "Get it again, exactly as it was written."
    )
