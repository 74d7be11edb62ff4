"""The command line: it names the stages' options, calls a stage and prints."""
