"""`python -m zbc_apps` is the `zbc-apps` command."""

from zbc_apps.cli.main import main

if __name__ == "__main__":
    main()
