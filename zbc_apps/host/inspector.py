"""The stateless checks for a live node: on every core, and once for each transaction."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from zbc_apps.consensus.validator import Candidate, Inspection, inspect, is_signed_for, trust_signature
from zbc_apps.errors import InputError
from zbc_apps.protocol.blocks import check_bytes
from zbc_apps.wire import vrf
from zbc_apps.wire.hashes import sha3

_REMEMBERED = 50_000
_LONGEST_PARAMS_REMEMBERED = 256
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
        self._is_signed = partial(is_signed_for, genesis_hash)
        self._known: dict[bytes, tuple[Mapping[int, str], Candidate]] = {}
        """By a transaction's hash, which covers its signature: the games that it was read under, and the result."""

    def inspect(self, transaction: bytes, games: Mapping[int, str], trust: bool = False) -> Inspection:
        known = self._recall(transaction, games)
        return known or inspect(transaction, games, trust_signature if trust else self._is_signed)

    def inspect_and_remember(self, transaction: bytes, games: Mapping[int, str]) -> Inspection:
        known = self._recall(transaction, games)
        return known or self.remember(inspect(transaction, games, self._is_signed), games)

    def remember(self, inspection: Inspection, games: Mapping[int, str]) -> Inspection:
        """Never one that was trusted."""
        if isinstance(inspection, Candidate) and len(inspection.params or b"") <= _LONGEST_PARAMS_REMEMBERED:
            if len(self._known) >= _REMEMBERED:
                self._known = {}
            self._known[inspection.hash] = games, inspection
        return inspection

    def inspect_all(
        self, transactions: Sequence[bytes], games: Mapping[int, str], trust: bool
    ) -> dict[bytes, Inspection]:
        """Threads suffice here, as the signature libraries release the GIL.

        Applying the block meanwhile would be slower: they would wait for the GIL after each signature.
        """

        def inspect_share(share: int) -> dict[bytes, Inspection]:
            return {each: inspect(each, games, is_signed) for each in new[share::shares]}

        known = {each: bet for each in transactions if (bet := self._recall(each, games))}
        new = [each for each in transactions if each not in known]
        is_signed = trust_signature if trust else self._is_signed
        shares = 1 if trust else max(1, min(available_cores(), len(new) // _FEWEST_FOR_A_THREAD))
        if shares == 1:
            return known | inspect_share(0)
        with ThreadPoolExecutor(shares - 1) as threads:
            others = threads.map(inspect_share, range(1, shares))
            return known | inspect_share(0) | dict(pair for share in others for pair in share.items())

    def _recall(self, transaction: bytes, games: Mapping[int, str]) -> Candidate | None:
        check_bytes("a transaction", transaction)
        known = self._known.get(sha3(transaction)) if self._known else None
        return known[1] if known and known[0] == games else None
