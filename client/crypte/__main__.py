"""`python -m crypte`, the same as the `crypte` command."""

from crypte.cli import main

main()
