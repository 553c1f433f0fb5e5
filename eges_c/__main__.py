"""`python -m eges_c` is the `eges` command."""

from eges_c.cli import main

if __name__ == "__main__":
    main(prog_name="eges")
