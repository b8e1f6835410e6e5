"""`python -m seqtask_lab` is the `seqtask` command."""

from seqtask_lab.cli import main

main()
