"""File locks. The kernel frees them however a process ends, and a child can inherit them."""

import fcntl
from pathlib import Path
from typing import IO


def lock(path: Path, *, shared: bool = False, wait: bool = True) -> IO[str]:
    """Locked until every copy of the returned file is closed. Without `wait`, may raise BlockingIOError."""
    file = path.open("a")
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BaseException:
        file.close()
        raise
    return file


def is_free(path: Path, *, shared: bool = True) -> bool:
    """Whether the lock could be taken now. The default asks if anyone has it exclusively."""
    try:
        lock(path, shared=shared, wait=False).close()
    except BlockingIOError:
        return False
    return True
