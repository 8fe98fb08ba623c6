from zbc_apps.host.receipts import Receipt as Receipt
