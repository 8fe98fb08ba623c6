from zbc_apps.cli.receipts import verify as verify
