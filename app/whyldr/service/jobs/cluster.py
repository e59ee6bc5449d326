"""Running blocks of rows on a Dask cluster, in place of local threads."""

import hashlib
import operator
import pickle
import time
import warnings
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from whyldr.errors import UnavailableError
from whyldr.linalg.blocks import BlockFunction, limit_blas_threads, use_runner

CONNECT_TIMEOUT_SECONDS = 10
NO_WORKER_TIMEOUT_SECONDS = 30  # long enough for a nanny to restart a worker
WORKER_POLL_SECONDS = 1
INLINE_BYTES = 100_000


@contextmanager
def use_scheduler(scheduler: str | None) -> Iterator[None]:
    if not scheduler:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise UnavailableError("--scheduler needs Dask. Install it with: pip install 'whyldr[dask]'") from None
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"Cannot use the Dask cluster at {scheduler}: {error}. Start it and its workers."
        ) from None

    with client, warnings.catch_warnings():
        _require_same_whyldr(client)
        warnings.filterwarnings("ignore", "Sending large graph")
        with use_runner(_Cluster(client).run):
            yield


def _require_same_whyldr(client: Any) -> None:
    local_version = metadata.version("whyldr")
    try:
        cluster_versions = {
            client.run_on_scheduler(metadata.version, "whyldr"),
            *client.run(metadata.version, "whyldr").values(),
        }
    except metadata.PackageNotFoundError:
        cluster_versions = set()
    if cluster_versions != {local_version}:
        raise UnavailableError(f"Install whyldr {local_version} on the Dask scheduler and on every worker.")


class _Cluster:
    """Sends each array once, however many stages use it. The workers keep it as long as this process does."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._array_futures: dict[bytes, Any] = {}  # by digest

    def run(self, function: BlockFunction, blocks: Sequence[np.ndarray]) -> list[Any]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            return self._gather_results(self._submit_blocks(function, blocks))
        except (KilledWorker, ClosedClientError, CancelledError, OSError) as error:
            raise UnavailableError(f"The Dask cluster failed: {error!r}. Check its logs, then retry.") from error

    def _submit_blocks(self, function: BlockFunction, blocks: Sequence[np.ndarray]) -> list[Any]:
        import cloudpickle

        arrays: list[Any] = []

        def is_inline(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes > INLINE_BYTES:
                arrays.append(self._send_array(buffer))
            return not is_large

        submit = partial(self._client.submit, pure=False)
        shared = submit(_load_function, cloudpickle.dumps(function, 5, buffer_callback=is_inline), *arrays)
        return [submit(operator.call, shared, block) for block in blocks]

    def _gather_results(self, futures: list[Any]) -> list[Any]:
        """Dask itself waits for ever for a worker to join."""
        from distributed import wait

        last_worker_time = time.monotonic()
        while time.monotonic() - last_worker_time < NO_WORKER_TIMEOUT_SECONDS:
            with suppress(TimeoutError), self._client.as_current():
                wait(futures, timeout=WORKER_POLL_SECONDS)
            if all(future.done() for future in futures):
                return self._client.gather(futures)
            if self._client.nthreads():
                last_worker_time = time.monotonic()
        raise UnavailableError(
            f"The Dask cluster has had no worker for {NO_WORKER_TIMEOUT_SECONDS} seconds. Start workers, then retry."
        )

    def _send_array(self, buffer: pickle.PickleBuffer) -> Any:
        digest = hashlib.sha256(buffer.raw()).digest()
        if (future := self._array_futures.get(digest)) is None:
            # As a task's result and not as scattered data, so that the scheduler can send it again if a worker dies.
            future = self._array_futures[digest] = self._client.submit(bytearray, bytes(buffer.raw()), pure=False)
            weakref.finalize(memoryview(buffer).obj, self._array_futures.pop, digest, None)
        return future


def _load_function(function: bytes, *arrays: bytearray) -> BlockFunction:
    limit_blas_threads()
    return pickle.loads(function, buffers=arrays)
