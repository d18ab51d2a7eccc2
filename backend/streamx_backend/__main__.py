"""`python -m streamx_backend` is the `streamx` command."""

from streamx_backend.cli.app import main

main()
