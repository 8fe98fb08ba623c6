"""A one-process devnet and bet explorer. It uses only `zbc_apps` and `zbc_apps.tools`, as any host would."""
