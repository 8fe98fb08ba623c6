"""The schemes on secp256k1: Ethereum's recovery, Bitcoin's ECDSA and Taproot's Schnorr."""

from coincurve import PrivateKey, PublicKey, PublicKeyXOnly
from coincurve.ecdsa import cdata_to_der, deserialize_compact

from zbc_apps.primitives.hashes import hash160, keccak, sha256

ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_SEC1_SIZES = {b"\x02": 33, b"\x03": 33, b"\x04": 65}
_FIRST_V = 27


def _has_low_s(r_and_s: bytes) -> bool:
    """Anyone can turn s into its negative, and so give a signed bet a second hash."""
    return int.from_bytes(r_and_s[32:64]) <= ORDER // 2


class Ethereum:
    def payload(self, key: bytes) -> bytes:
        return self._payload_of(PublicKey.from_secret(key))

    def sign(self, key: bytes, digest: bytes) -> bytes:
        signature = PrivateKey(key).sign_recoverable(digest, hasher=keccak)
        return signature[:64] + bytes([_FIRST_V + signature[64]])

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        if len(signature) != 65 or signature[64] - _FIRST_V not in (0, 1) or not _has_low_s(signature):
            return False
        recoverable = signature[:64] + bytes([signature[64] - _FIRST_V])
        try:
            public_key = PublicKey.from_signature_and_message(recoverable, digest, hasher=keccak)
        except ValueError:
            return False
        return self._payload_of(public_key) == payload

    @staticmethod
    def _payload_of(public_key: PublicKey) -> bytes:
        return keccak(public_key.format(compressed=False)[1:])[-20:]


class Bitcoin:
    """coincurve applies SHA-256 once more to what it is given, which makes the double hash."""

    def payload(self, key: bytes) -> bytes:
        return self._payload_of(PublicKey.from_secret(key).format())

    def sign(self, key: bytes, digest: bytes) -> bytes:
        private_key = PrivateKey(key)
        public_key = private_key.public_key.format()
        return len(public_key).to_bytes(2, "little") + public_key + private_key.sign_recoverable(sha256(digest))[:64]

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        key_size, public_key, r_and_s = int.from_bytes(signature[:2], "little"), signature[2:-64], signature[-64:]
        if not key_size == len(public_key) == _SEC1_SIZES.get(public_key[:1]):
            return False
        if self._payload_of(public_key) != payload or not _has_low_s(r_and_s):
            return False
        try:
            return PublicKey(public_key).verify(cdata_to_der(deserialize_compact(r_and_s)), sha256(digest))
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
        return PublicKeyXOnly.from_secret(key).format()

    def sign(self, key: bytes, digest: bytes) -> bytes:
        # Fixed auxiliary bytes, which BIP-340 allows, make generated chains repeatable.
        return PrivateKey(key).sign_schnorr(digest, aux_randomness=bytes(32))

    def verify(self, payload: bytes, digest: bytes, signature: bytes) -> bool:
        try:
            return len(signature) == 64 and PublicKeyXOnly(payload).verify(signature, digest)
        except ValueError:
            return False
