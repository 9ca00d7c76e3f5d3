import gc
from typing import NoReturn


def run() -> NoReturn:
    """The `evalgate` program."""
    # Imports and cases are objects that live to the end. At the default threshold, looking them over
    # again and again takes a tenth of a short run.
    gc.disable()
    from evalgate.base.threads import leave
    from evalgate.cli import main

    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    gc.enable()
    code = main()
    gc.freeze()  # nor need they be collected on the way out
    leave(code)


if __name__ == "__main__":
    run()
