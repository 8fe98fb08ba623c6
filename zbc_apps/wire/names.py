"""Named types, so that inside the core a token cannot be passed for an app id, or a hash for an account.

Each is its plain type at run time. The public surface takes plain values, and names them as they come in.
"""

from typing import NewType

Height = NewType("Height", int)
AppId = NewType("AppId", int)
Token = NewType("Token", int)
Account = NewType("Account", bytes)
"""Its type as four bytes, then its payload."""
Hash = NewType("Hash", bytes)
"""32 bytes."""
