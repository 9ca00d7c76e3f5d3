#!/usr/bin/env -S python -I -u
"""What the action's container starts, as `python -I -u`, so that no file of the checkout is imported in our place."""

import signal

if __name__ == "__main__":
    # A signal that arrives during the imports waits until the action can answer it.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})

    from evalgate.action.main import main
    from evalgate.base.threads import leave

    leave(main())
