"""Work that a serving process repeats on threads."""

import logging
import threading
import time
from collections.abc import Callable

from whyldr.errors import WhyldrError

_log = logging.getLogger("whyldr")


def start_periodic(
    work: Callable[[], object], interval: float, stopped: threading.Event, max_duty_cycle: float = 1
) -> None:
    """Until `stopped` is set. A failure is logged once, however often it repeats.

    The pause grows past `interval` where needed to keep the work within `max_duty_cycle` of the time.
    """

    def run_loop() -> None:
        last_problem, pause = None, interval
        while not stopped.wait(pause):
            start_time, problem = time.monotonic(), None
            try:
                work()
                pause = max(interval, (time.monotonic() - start_time) * (1 / max_duty_cycle - 1))
            except Exception as error:
                if (problem := str(error)) != last_problem and not stopped.is_set():
                    _log.error(error, exc_info=not isinstance(error, WhyldrError))
            if problem is None and last_problem is not None:
                _log.info("Recovered")
            last_problem = problem

    threading.Thread(target=run_loop, daemon=True).start()
