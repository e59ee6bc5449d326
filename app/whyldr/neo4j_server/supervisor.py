"""A detached process that keeps one home's JVM healthy, and stops it after the idle timeout with no holder."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from whyldr.neo4j_server.health import HealthMonitor
from whyldr.neo4j_server.locks import is_free, lock

STOP_TIMEOUT_SECONDS = 120
UNHEALTHY_STOP_TIMEOUT_SECONDS = 10


class Run:
    """The files through which a home's processes agree. Each lock is held for as long as its owner lives."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.gate = folder / "gate.lock"  # whoever is joining, starting or resetting
        self.holders = folder / "holders.lock"  # shared by the holders; the supervisor's while it stops
        self.supervisor = folder / "supervisor.lock"
        self.jvm = folder / "jvm.lock"  # also holds the JVM's process id
        self.command = folder / "command.json"
        self.idle_timeout = folder / "idle_seconds"  # written by each holder, and deleted to request a stop
        self.ports = folder / "ports.json"
        self.log = folder / "console.log"
        self.restart_log = folder / "restarts.log"  # console.log is truncated at each start
        self.password = folder.with_name("neo4j") / "password"

    def has_started(self) -> bool:
        return b" Started.\n" in self.log.read_bytes()

    def read_idle_timeout(self) -> float:
        try:
            return float(self.idle_timeout.read_text())
        except FileNotFoundError, ValueError:
            return 0

    def spawn_supervisor(self, *reservations: IO[str]) -> None:
        """Call it holding the gate. The supervisor adopts a JVM that has outlived an earlier one."""
        with lock(self.supervisor) as alive, self.log.open("a") as log:
            locks = [file.fileno() for file in (*reservations, alive)]
            subprocess.run(
                [sys.executable, "-P", "-m", __name__, self.folder, *map(str, locks)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=locks,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )

    def start_jvm(self) -> subprocess.Popen[bytes]:
        os.truncate(self.log, 0)  # before the lock, so that a live JVM never has an earlier one's "Started."
        with lock(self.jvm) as alive:
            jvm = subprocess.Popen(json.loads(self.command.read_text()), pass_fds=[alive.fileno()])
            self.jvm.write_text(str(jvm.pid))
        return jvm

    def stop_jvm(self, timeout: float = STOP_TIMEOUT_SECONDS) -> None:
        for request in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + timeout
            if not is_free(self.jvm):
                with suppress(ProcessLookupError):
                    os.kill(int(self.jvm.read_text()), request)
            while not is_free(self.jvm) and time.monotonic() < deadline:
                time.sleep(0.02)


def supervise(run: Run, locks: list[int]) -> None:
    jvm, monitor, last_held_time = None, None, time.monotonic()
    try:
        while True:
            try:
                with lock(run.holders, wait=False):
                    # An idle JVM that has exited is not restarted: the next holder starts one.
                    if is_free(run.jvm) or time.monotonic() - last_held_time >= run.read_idle_timeout():
                        run.stop_jvm()
                        for held in locks:  # first, so that a waiting holder finds the ports free and no supervisor
                            os.close(held)
                        return
            except BlockingIOError:
                last_held_time = time.monotonic()
            if monitor and (failure := monitor.get_failure()):
                with suppress(OSError), run.restart_log.open("a") as log:  # the disk may be full
                    print(time.strftime("%F %T%z"), "Restarting Neo4j:", failure, file=log)
                run.stop_jvm(UNHEALTHY_STOP_TIMEOUT_SECONDS)
            if is_free(run.jvm):
                if monitor:
                    monitor.close()
                    monitor = None
                if jvm and jvm.wait() >= 0 and not run.has_started():
                    return  # it gave up by itself, and the holders report why
                jvm = run.start_jvm()
            elif not monitor and run.has_started():
                bolt_port, _ = json.loads(run.ports.read_text())
                monitor = HealthMonitor(f"bolt://127.0.0.1:{bolt_port}", run.password.read_text().strip())
            time.sleep(0.1)
    except FileNotFoundError:  # the home was deleted, so there is nothing left to save
        if jvm is None:
            raise
        jvm.kill()


if __name__ == "__main__" and os.fork() == 0:  # the fork leaves the first holder's process tree
    os.chdir("/")
    supervise(Run(Path(sys.argv[1])), [int(held) for held in sys.argv[2:]])
