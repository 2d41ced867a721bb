"""The subcommands. All are imported for every run, so each imports what is optional inside its `run`."""
