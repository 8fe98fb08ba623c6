"""The schemes on secp256k1: Ethereum's recovery, Bitcoin's ECDSA and Taproot's Schnorr."""

from btclib_secp256k1 import dsa, keys, recovery, ssa, xonly

from zbc_apps.wire.hashes import hash160, keccak, sha256

ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_FIRST_V = 27


def _has_low_s(r_and_s: bytes) -> bool:
    """Anyone can turn s into its negative, and so give a signed bet a second hash. Recovery would accept both."""
    return int.from_bytes(r_and_s[32:64]) <= ORDER // 2


class Ethereum:
    def payload(self, key: bytes) -> bytes:
        return self._payload_of(keys.pubkey_from_prvkey(key, compressed=False))

    def sign(self, key: bytes, digest: bytes) -> bytes:
        r_and_s, recovery_id = recovery.sign(keccak(digest), key)
        return r_and_s + bytes([_FIRST_V + recovery_id])

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        if len(signature) != 65 or signature[64] - _FIRST_V not in (0, 1) or not _has_low_s(signature):
            return False
        try:
            public_key = recovery.recover(keccak(digest), signature[:64], signature[64] - _FIRST_V, compressed=False)
        except ValueError:
            return False
        return self._payload_of(public_key) == payload

    @staticmethod
    def _payload_of(uncompressed_key: bytes) -> bytes:
        return keccak(uncompressed_key[1:])[-20:]


class Bitcoin:
    def payload(self, key: bytes) -> bytes:
        return self._payload_of(keys.pubkey_from_prvkey(key))

    def sign(self, key: bytes, digest: bytes) -> bytes:
        public_key = keys.pubkey_from_prvkey(key)
        return len(public_key).to_bytes(2, "little") + public_key + dsa.sign(sha256(sha256(digest)), key, compact=True)

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        key_size, public_key, r_and_s = int.from_bytes(signature[:2], "little"), signature[2:-64], signature[-64:]
        # The key is whatever libsecp256k1 parses, as in ZooBC's node, so a hybrid one is valid.
        if key_size != len(public_key) or self._payload_of(public_key) != payload or not _has_low_s(r_and_s):
            return False
        try:
            return dsa.verify(sha256(sha256(digest)), public_key, r_and_s, compact=True)
        except ValueError:
            return False

    @staticmethod
    def _payload_of(public_key: bytes) -> bytes:
        return hash160(public_key)


class BitcoinScriptHash(Bitcoin):
    @staticmethod
    def _payload_of(public_key: bytes) -> bytes:
        return hash160(b"\x00\x14" + hash160(public_key))


class Taproot:
    """The private key is that of the output key: any tweak is already in it."""

    def payload(self, key: bytes) -> bytes:
        return xonly.from_prvkey(key)[0]

    def sign(self, key: bytes, digest: bytes) -> bytes:
        # Fixed auxiliary bytes, which BIP-340 allows, make generated chains repeatable.
        return ssa.sign(digest, key, aux_rand32=bytes(32))

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        try:
            return ssa.verify(digest, payload, signature)
        except ValueError:
            return False
