from zbc_apps.cli.receipts import tell_story as tell_story
