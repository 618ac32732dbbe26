"""The same work on a Dask distributed cluster, whose workers read their own pixels from shared storage."""

import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from unmix.utils.errors import InputError
from unmix.utils.extras import needs_extra
from unmix.utils.settings import Execution
from unmix.utils.workers import Progress, Workers, in_order, serial_blas

CONNECT_SECONDS, WORKER_SECONDS = 15, 60


class ClusterWorkers(Workers):
    def __init__(self, client: Any, progress: Progress | None, block_pixels: int | None) -> None:
        super().__init__(sum(client.nthreads().values()), progress, block_pixels)
        self.client = client

    def _run(self, function: Callable[..., Any], shared: Any, items: Sequence[Any], item_bytes: int) -> Iterator[Any]:
        import cloudpickle  # which also sends a model that was defined in a script or notebook
        from distributed import KilledWorker

        # A task and not scattered data, so that the scheduler can make it again if its worker dies.
        held = self.client.submit(_Held.load, cloudpickle.dumps(shared), pure=False)

        def submit(item: Any) -> Any:
            return self.client.submit(_call, function, held, _Held(item), key=f"unmix-{uuid.uuid4().hex}")

        try:
            yield from in_order(submit, items, 3 * self.count)
        except KilledWorker as error:
            raise InputError(
                f"The cluster's workers keep dying on one task, perhaps for lack of memory: {error}"
            ) from error


class _Held:
    """Hides a value from Dask, which would look for tasks inside its tuples."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @classmethod
    def load(cls, pickled: bytes) -> "_Held":
        return cls(pickle.loads(pickled))


def _call(function: Callable[[Any, Any], Any], shared: _Held, item: _Held) -> Any:
    with serial_blas():
        return function(shared.value, item.value)


@contextmanager
def start_workers(settings: Execution, progress: Progress | None) -> Iterator[Workers]:
    """This computer's threads, or the cluster that ``scheduler`` names or is a client of."""
    if settings.scheduler is None:
        yield Workers(settings.threads, progress, settings.block_pixels)
        return
    with needs_extra("dask", "`scheduler`"):
        from distributed import Client
    with ExitStack() as stack:
        client = settings.scheduler
        try:
            if not isinstance(client, Client):
                client = stack.enter_context(Client(client, timeout=CONNECT_SECONDS, set_as_default=False))
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"There is no Dask scheduler with workers at {settings.scheduler}: {error}") from error
        yield ClusterWorkers(client, progress, settings.block_pixels)
