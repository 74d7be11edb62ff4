"""The `mmil` program."""

import gc
import os

from mmil.compute.signals import ending_by_unwinding


@ending_by_unwinding()
def main() -> None:
    gc.set_threshold(5000, 20)  # imports and catalogs make millions of objects, and little garbage
    from mmil.compute.threads import ONE_THREAD

    os.environ.update(ONE_THREAD)
    from mmil.cli.app import run_command_line

    run_command_line()


if __name__ == "__main__":
    main()
