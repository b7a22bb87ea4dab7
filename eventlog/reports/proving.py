"""Making a proof from the index, in time that does not grow with the log."""

from eventlog.audit.history import keyring_of
from eventlog.cache.index import Index
from eventlog.chain.merkle import check_inclusion, leaf_hash, prove_inclusion
from eventlog.chain.proof import Proof
from eventlog.errors import DamagedLog
from eventlog.log.core import LogCore
from eventlog.log.history import Ref, resolve


def prove(log: LogCore, ref: Ref) -> Proof:
    return log.query(lambda index: _proof(index, resolve(index, ref)))


def _proof(index: Index, seq: int) -> Proof:
    entry, seal = index.entry(seq), index.seal_of(seq)
    path = prove_inclusion(seq, seal.size, index.subtree_root)
    # Reading checks only each signer's last seal, and this one is about to be handed on.
    if not (
        seal.is_by(keyring_of(index).members[entry.signer].key)
        and check_inclusion(leaf_hash(entry.line), seq, seal.size, path, seal.root)
    ):
        raise DamagedLog(f"the seal over event {seq} is not valid", "Run `evlog verify`.", seq)
    return Proof(entry.line, seq, path, seal)
