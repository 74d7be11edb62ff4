"""The `mmil` program."""

import os

from mmil.compute.signals import end_by_unwinding


def main() -> None:
    end_by_unwinding()
    from mmil.compute.threads import ONE_THREAD

    os.environ.update(ONE_THREAD)
    from mmil.commands.app import run_command_line

    run_command_line()


if __name__ == "__main__":
    main()
