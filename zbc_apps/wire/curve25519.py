"""Ed25519, which `signatures` defines."""

from zbc_apps.wire.signatures import ED25519, Ed25519

__all__ = ["ED25519", "Ed25519"]
