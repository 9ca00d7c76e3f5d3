import gc
import sys
from typing import NoReturn


def run() -> NoReturn:
    """The `evalgate` program."""
    # Imports and cases are objects that live to the end. At the default threshold, looking them over
    # again and again takes a tenth of a short run.
    gc.set_threshold(50_000, 10, 10)
    from evalgate.cli import main

    code = main()
    gc.freeze()  # nor need they be collected on the way out
    sys.exit(code)


if __name__ == "__main__":
    run()
