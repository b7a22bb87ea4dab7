"""Proofs: one event, its path up the tree and its commit's seal, as a C2SP `tlog-proof`."""

import re

from msgspec import Struct

from eventlog.chain.keys import from_base64, to_base64
from eventlog.chain.lines import DecodeData, Record, parse_line
from eventlog.chain.merkle import check_inclusion, leaf_hash
from eventlog.chain.seal import Seal
from eventlog.errors import BadInput, CheckFailed

PROOF_START = "c2sp.org/tlog-proof@v1"
_PROOF = r"\nextra (\S+)\nindex (0|[1-9][0-9]{0,18})\n((?:\S{44}\n){0,63})\n((?s:.*))"


class Proof(Struct, frozen=True):
    """`path` runs from the leaf's sibling upward."""

    line: bytes
    index: int
    path: list[bytes]
    seal: Seal

    @classmethod
    def parse(cls, text: str) -> "Proof":
        """Read a proof strictly. This checks its form only."""
        match = re.fullmatch(re.escape(PROOF_START) + _PROOF, text)
        if not match:
            raise _bad("it is not an event, an index, hashes and a seal")
        try:
            line, *path = map(from_base64, [match[1], *match[3].split()])
            return cls(line, int(match[2]), path, Seal.parse(match[4]))
        except ValueError:
            raise _bad("its base64 is not canonical") from None
        except BadInput as error:
            raise _bad(f"its end is {error.message}") from None

    def check(self, decode_data: DecodeData) -> Record:
        """The event, if it is under the seal's root and the seal names its signer.

        Whether that key made the signature is for the caller, who must get the key elsewhere.
        """
        seal = self.seal
        if not check_inclusion(leaf_hash(self.line), self.index, seal.size, self.path, seal.root):
            raise _bad("the event and its hashes do not lead to the seal's root")
        try:
            record = parse_line(self.line, decode_data)
        except BadInput as error:
            raise _bad(f"it holds no event, since {error.message}") from None
        if record.seq != self.index:
            raise _bad(f"its index is {self.index}, and its event is number {record.seq}")
        if record.signer != seal.signer:
            raise _bad("the seal is not by the key that the event names as its signer")
        if not re.fullmatch("[0-9a-f]{64}", seal.identity) or not seal.is_of(seal.identity):
            raise _bad("its seal is not an evlog seal")
        return record

    def __str__(self) -> str:
        hashes = "".join(f"{to_base64(node)}\n" for node in self.path)
        start = f"{PROOF_START}\nextra {to_base64(self.line)}\nindex {self.index}\n"
        return f"{start}{hashes}\n{self.seal.note}"


def _bad(why: str) -> CheckFailed:
    return CheckFailed(
        f"the proof is not valid: {why}", "Get it again, exactly as `evlog prove` wrote it."
    )
