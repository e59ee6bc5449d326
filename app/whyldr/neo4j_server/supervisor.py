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


class RunFiles:
    """The files through which a home's processes agree. Each lock is held for as long as its owner lives."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.gate = directory / "gate.lock"  # whoever is joining, starting or resetting
        self.holders = directory / "holders.lock"  # shared by the holders; the supervisor's while it stops
        self.supervisor = directory / "supervisor.lock"
        self.jvm = directory / "jvm.lock"  # also holds the JVM's process id
        self.command = directory / "command.json"
        self.idle_timeout = directory / "idle_seconds"  # written by each holder, and deleted to request a stop
        self.ports = directory / "ports.json"
        self.log = directory / "console.log"
        self.restart_log = directory / "restarts.log"  # console.log is truncated at each start
        self.password = directory.with_name("neo4j") / "password"

    def has_started(self) -> bool:
        return b" Started.\n" in self.log.read_bytes()

    def read_idle_timeout(self) -> float:
        try:
            return float(self.idle_timeout.read_text())
        except FileNotFoundError, ValueError:
            return 0

    def spawn_supervisor(self, *reservations: IO[str]) -> None:
        """Call it holding the gate. The supervisor adopts a JVM that has outlived an earlier one."""
        with lock(self.supervisor) as lock_file, self.log.open("a") as log:
            locks = [file.fileno() for file in (*reservations, lock_file)]
            subprocess.run(
                [sys.executable, "-P", "-m", __name__, self.directory, *map(str, locks)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=locks,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )

    def start_jvm(self) -> subprocess.Popen[bytes]:
        os.truncate(self.log, 0)  # before the lock, so that a live JVM never has an earlier one's "Started."
        with lock(self.jvm) as lock_file:
            jvm = subprocess.Popen(json.loads(self.command.read_text()), pass_fds=[lock_file.fileno()])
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


def supervise(run: RunFiles, locks: list[int]) -> None:
    jvm, monitor, last_held_time = None, None, time.monotonic()
    try:
        while True:
            try:
                with lock(run.holders, wait=False):
                    # An idle JVM that has exited is not restarted: the next holder starts one.
                    if is_free(run.jvm) or time.monotonic() - last_held_time >= run.read_idle_timeout():
                        run.stop_jvm()
                        # First, so that a waiting holder finds the ports free and no supervisor.
                        for descriptor in locks:
                            os.close(descriptor)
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
    supervise(RunFiles(Path(sys.argv[1])), [int(descriptor) for descriptor in sys.argv[2:]])
