"""`python -m tqdist` is the `tqdist` command."""

from tqdist.cli import main

if __name__ == "__main__":
    main()
