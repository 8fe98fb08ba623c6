import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit import flip
from zbc_apps import InputError
from zbc_apps.wire.accounts import AccountType
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.signatures import Signer, scheme_of, verify_signature

SIGNING_TYPES = [kind for kind in AccountType if scheme_of(kind)]
KEY, DIGEST = sha3(b"key"), sha3(b"digest")


def test_only_the_listed_types_cannot_sign():
    assert set(AccountType) - set(SIGNING_TYPES) == {2, 3, 8, 10}


@pytest.mark.parametrize("kind", SIGNING_TYPES)
def test_a_signature_verifies_and_no_byte_of_it_can_change(kind):
    signer = Signer(KEY, kind)
    signature = signer.sign(DIGEST)
    assert verify_signature(signer.account, DIGEST, signature)
    assert not verify_signature(signer.account, flip(DIGEST), signature)
    assert not any(verify_signature(signer.account, DIGEST, flip(signature, at)) for at in range(len(signature)))


@pytest.mark.parametrize("kind", SIGNING_TYPES)
@given(junk=st.binary(min_size=64, max_size=64), length=st.integers(0, 110))
def test_junk_is_a_bad_signature_and_never_an_exception(kind, junk, length):
    signer = Signer(KEY, kind)
    shaped = signer.sign(DIGEST)[:-64] + junk
    junk_account = (signer.account[:4] + junk)[: len(signer.account)]
    for account, signature in ((signer.account, shaped), (signer.account, shaped[:length]), (junk_account, shaped)):
        assert not verify_signature(account, DIGEST, signature)


@pytest.mark.parametrize(("key", "kind"), [(bytes(32), 4), (b"\xff" * 32, 9), (b"short", 0), (KEY, 3)])
def test_an_unusable_key_is_refused_without_being_shown(key, kind):
    with pytest.raises(InputError) as caught:
        Signer(key, kind)
    assert key.hex() not in str(caught.value)
