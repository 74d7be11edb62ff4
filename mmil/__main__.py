"""The `mmil` program."""

import os


def main() -> None:
    # mmil runs its own threads; set before the libraries load, this spares starting theirs.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    from mmil.commands.app import run_command_line

    run_command_line()


if __name__ == "__main__":
    main()
