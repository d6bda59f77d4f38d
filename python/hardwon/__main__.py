"""`python -m hardwon` is the `hardwon` command."""

from hardwon.cli import main

main(prog_name="hardwon")
