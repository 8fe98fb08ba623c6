"""The stateless checks for a live node: on every core, and once for each transaction."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence

from zbc_apps.consensus.validator import Candidate, Inspection, inspect, is_signed_for, trust_signature
from zbc_apps.protocol.blocks import check_bytes
from zbc_apps.wire.hashes import sha3

_REMEMBERED = 100_000
_FEWEST_FOR_A_THREAD = 16


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Inspector:
    def __init__(self, genesis_hash: bytes) -> None:
        self._genesis_hash = genesis_hash
        # A transaction's hash covers its signature, so the verdict holds for as long as the chain.
        self._verified: set[bytes] = set()

    def inspect(self, transaction: bytes, games: Mapping[int, str], trust: bool = False) -> Inspection:
        check_bytes("a transaction", transaction)
        return inspect(transaction, games, trust_signature if trust else self._is_signed)

    def inspect_and_remember(self, transaction: bytes, games: Mapping[int, str]) -> Inspection:
        inspection = self.inspect(transaction, games)
        if isinstance(inspection, Candidate):
            if len(self._verified) >= _REMEMBERED:
                self._verified = set()
            self._verified.add(inspection.hash)
        return inspection

    def inspect_all(self, transactions: Sequence[bytes], games: Mapping[int, str]) -> dict[bytes, Inspection]:
        """Threads suffice here, as the signature libraries release the GIL.

        Applying the block meanwhile would be slower: they would wait for the GIL after each signature.
        """
        inspections: dict[bytes, Inspection] = {}
        for transaction in transactions:
            check_bytes("a transaction", transaction)

        def inspect_share(share: int) -> None:
            for transaction in transactions[share::shares]:
                inspections[transaction] = self.inspect(transaction, games)

        shares = max(1, min(available_cores(), len(transactions) // _FEWEST_FOR_A_THREAD))
        helpers = [threading.Thread(target=inspect_share, args=[share]) for share in range(1, shares)]
        for helper in helpers:
            helper.start()
        inspect_share(0)
        for helper in helpers:
            helper.join()
        return inspections

    def inspect_block(
        self, transactions: Sequence[bytes], games: Mapping[int, str], trust: bool
    ) -> Iterator[Inspection]:
        """In order. Nothing is checked until the first is asked for, so a bad header costs no signature checks."""
        ready = {} if trust else self.inspect_all(transactions, games)
        for transaction in transactions:
            yield self.inspect(transaction, games, trust) if trust else ready[transaction]

    def _is_signed(self, transaction: bytes, sender: bytes, signature: bytes) -> bool:
        if self._verified and sha3(transaction) in self._verified:
            return True
        return is_signed_for(self._genesis_hash, transaction, sender, signature)
