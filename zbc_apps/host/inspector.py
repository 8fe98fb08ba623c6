"""The stateless checks for a live node: on every core, and once for each transaction."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from zbc_apps.consensus.validator import Candidate, Inspection, inspect, is_signed_for, trust_signature
from zbc_apps.errors import InputError
from zbc_apps.protocol.blocks import check_bytes
from zbc_apps.wire import vrf
from zbc_apps.wire.hashes import sha3

_REMEMBERED = 100_000
_FEWEST_FOR_A_THREAD = 16


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def check_libraries() -> None:
    """With a library that is missing or differs, a node would stop or fork in the middle of a block."""
    try:
        import zbc_apps.wire.secp256k1  # noqa: F401
    except Exception as error:  # a binding that lacks its compiled part may raise anything
        raise InputError(f"the package btclib-secp256k1 does not load ({error!r}); install it again") from error
    if not vrf.library_is_strict():
        raise InputError(
            "this build of libsodium takes points outside the prime-order subgroup (CVE-2025-69277), so it could "
            "accept a proof that other nodes refuse. Install PyNaCl's own wheel, 1.6.2 or later"
        )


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

    def inspect_all(
        self, transactions: Sequence[bytes], games: Mapping[int, str], trust: bool
    ) -> dict[bytes, Inspection]:
        """Threads suffice here, as the signature libraries release the GIL.

        Applying the block meanwhile would be slower: they would wait for the GIL after each signature.
        """

        def inspect_share(share: int) -> list[tuple[bytes, Inspection]]:
            return [(each, self.inspect(each, games, trust)) for each in transactions[share::shares]]

        shares = 1 if trust else max(1, min(available_cores(), len(transactions) // _FEWEST_FOR_A_THREAD))
        if shares == 1:
            return dict(inspect_share(0))
        with ThreadPoolExecutor(shares) as threads:
            return dict(pair for share in threads.map(inspect_share, range(shares)) for pair in share)

    def _is_signed(self, transaction: bytes, sender: bytes, signature: bytes) -> bool:
        if self._verified and sha3(transaction) in self._verified:
            return True
        return is_signed_for(self._genesis_hash, transaction, sender, signature)
