"""ECVRF-EDWARDS25519-SHA512-TAI/ZooBC-subgroup, and the block seed that it makes.

This is RFC 9381's try-and-increment suite, except that H is searched for inside the prime-order
subgroup and is not multiplied by the cofactor. The RFC's vectors therefore do not apply.
Single letters are the RFC's names.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from nacl.bindings import crypto_core_ed25519_add as add
from nacl.bindings import crypto_core_ed25519_is_valid_point as is_valid_point
from nacl.bindings import crypto_core_ed25519_scalar_add as scalar_add
from nacl.bindings import crypto_core_ed25519_scalar_mul as scalar_multiply
from nacl.bindings import crypto_core_ed25519_scalar_reduce as scalar_reduce
from nacl.bindings import crypto_core_ed25519_sub as subtract
from nacl.bindings import crypto_scalarmult_ed25519_base_noclamp as multiply_base
from nacl.bindings import crypto_scalarmult_ed25519_noclamp as multiply
from nacl.exceptions import CryptoError

from zbc_apps.errors import InputError
from zbc_apps.wire.hashes import sha3, sha512

ORDER = 2**252 + 27742317777372353535851937790883648493
PROOF_SIZE = 80
OUTPUT_SIZE = 64

_WITHOUT_THE_SIGN = 2**255 - 1
_OF_ORDER_8 = bytes.fromhex("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a")
_COUNTERS = [bytes([counter, 0]) for counter in range(256)]


def prove(key: bytes, alpha: bytes) -> bytes:
    expanded = sha512(key)
    clamped = bytes([expanded[0] & 0xF8, *expanded[1:31], expanded[31] & 0x7F | 0x40])
    x = scalar_reduce(clamped + bytes(32))
    y = multiply_base(x)
    h = _hash_to_point(y, alpha)
    if h is None:
        raise InputError("no counter maps this key and input to a point; another key must produce the block")
    gamma = multiply(x, h)
    k = scalar_reduce(sha512(expanded[32:] + h))
    c = _challenge(y, h, gamma, multiply_base(k), multiply(k, h))
    return gamma + c[:16] + scalar_add(k, scalar_multiply(c, x))


def verify_plainly(y: bytes, alpha: bytes, proof: bytes) -> bytes | None:
    """The proof's output, or None if it is not a proof of `alpha` under the public key `y`.

    This follows the suite's definition step by step. `verify` is tested and measured against it.
    """
    if len(y) != 32 or len(proof) != PROOF_SIZE:
        return None
    gamma, c, s = proof[:32], proof[32:48] + bytes(16), proof[48:]
    if not (is_valid_point(y) and is_valid_point(gamma) and any(c) and 0 < int.from_bytes(s, "little") < ORDER):
        return None
    h = _hash_to_point(y, alpha)
    if h is None:
        return None
    u = subtract(multiply_base(s), multiply(c, y))
    v = subtract(multiply(s, h), multiply(c, gamma))
    return output(proof) if _challenge(y, h, gamma, u, v) == c else None


def verify(y: bytes, alpha: bytes, proof: bytes) -> bytes | None:
    """The same answer, about a third faster.

    libsodium's multiplication refuses exactly the points that its check does, so the separate checks are left out.
    """
    if len(y) != 32 or len(proof) != PROOF_SIZE:
        return None
    gamma, c, s = proof[:32], proof[32:48] + bytes(16), proof[48:]
    if not (any(c) and 0 < int.from_bytes(s, "little") < ORDER):
        return None
    c_y, c_gamma = _product(c, y), _product(c, gamma)
    if c_y is None or c_gamma is None:
        return None
    for h in filter(could_be_valid, _candidates(y, alpha)):
        if s_h := _product(s, h):
            u, v = subtract(multiply_base(s), c_y), subtract(s_h, c_gamma)
            return output(proof) if _challenge(y, h, gamma, u, v) == c else None
    return None


def could_be_valid(point: bytes) -> bool:
    """False for three quarters of all strings, and never for a point of the prime-order subgroup.

    Such a point is twice another, so its Montgomery coordinate `(1 + y) / (1 - y)` is a square, and `1 - y^2` is too.
    It is on the curve, so `x^2 = (y^2 - 1) / (d y^2 + 1)`; as -1 is a square, `d y^2 + 1` must be one as well.
    """
    jacobi, square, prime, d = _field()
    y_squared = square(int.from_bytes(point, "little") & _WITHOUT_THE_SIGN)
    return bool(jacobi(1 - y_squared, prime) != -1 and jacobi(d * y_squared + 1, prime) != -1)


@cache
def _field() -> tuple[Any, Any, Any, Any]:
    from gmpy2 import jacobi, mpz, square  # slow to load, and most commands check no proof

    prime = 2**255 - 19
    return jacobi, square, mpz(prime), mpz(-121665 * pow(121666, -1, prime) % prime)


def library_is_strict() -> bool:
    """Whether libsodium takes the base point, and refuses it once a point of order 2, 4 or 8 is added to it."""
    one = (1).to_bytes(32, "little")
    points = [multiply_base(one)]
    for _ in range(7):
        points.append(add(points[-1], _OF_ORDER_8))
    right = [True] + [False] * 7
    return [*map(is_valid_point, points)] == [_product(one, point) is not None for point in points] == right


def _product(scalar: bytes, point: bytes) -> bytes | None:
    """None if the point is not valid. The scalar is from 1 to the order less 1."""
    try:
        return multiply(scalar, point)
    except CryptoError:
        return None


def output(proof: bytes) -> bytes:
    point = proof[:32]
    for _ in range(3):  # times the cofactor, 8
        point = add(point, point)
    return sha512(b"\x03\x03" + point + b"\x00")


def prove_seed(key: bytes, previous_seed: bytes) -> tuple[bytes, bytes]:
    """The next block's seed and its proof."""
    proof = prove(key, sha3(previous_seed))
    return output(proof), proof


def proved_seed(proof: bytes, producer_key: bytes, previous_seed: bytes) -> bytes | None:
    return verify(producer_key, sha3(previous_seed), proof)


def is_proved_seed(seed: bytes, proof: bytes | None, producer_key: bytes, previous_seed: bytes) -> bool:
    return proof is not None and proved_seed(proof, producer_key, previous_seed) == seed


def _hash_to_point(y: bytes, alpha: bytes) -> bytes | None:
    """About one try in 16 succeeds, so all 256 fail for one input in 15 million."""
    return next(filter(is_valid_point, _candidates(y, alpha)), None)


def _candidates(y: bytes, alpha: bytes) -> Iterator[bytes]:
    start = b"\x03\x01" + y + alpha
    return (sha512(start + counter)[:32] for counter in _COUNTERS)


def _challenge(*points: bytes) -> bytes:
    """The 16-byte challenge, widened to a scalar."""
    return sha512(b"\x03\x02" + b"".join(points) + b"\x00")[:16] + bytes(16)
