"""`python -m watchtime`, which is also what torchrun starts."""

from watchtime.cli.app import main

main()
