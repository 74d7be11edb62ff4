"""The `mmil` program."""

import atexit
import gc
import os
import sys

from mmil.compute.signals import ending_by_unwinding


@ending_by_unwinding()
def main() -> None:
    gc.set_threshold(5000, 20, 100)  # imports and catalogs make millions of objects, and little garbage
    succeeded = False

    @atexit.register  # the first to be registered runs last, after threads have ended and libraries have cleaned up
    def skip_teardown() -> None:
        """Freeing the libraries' objects one by one would take a fifth of a second."""
        if succeeded:
            os._exit(0)

    from mmil.compute.threads import ONE_THREAD, keep_freed_memory

    os.environ.update(ONE_THREAD)
    keep_freed_memory()
    from mmil.cli.app import run_command_line

    status = run_command_line()
    succeeded = not status
    sys.exit(status)


if __name__ == "__main__":
    main()
