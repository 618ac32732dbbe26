"""Start the workers of a run: threads, or a Dask cluster whose workers read their pixels from shared storage."""

import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from unmix.utils.errors import InputError, needs_extra
from unmix.utils.settings import Execution
from unmix.utils.workers import Progress, Workers, results_in_order, serial_blas

SCHEDULER_TIMEOUT_SECONDS = 15
WORKER_TIMEOUT_SECONDS = 60
PENDING_TASKS_PER_THREAD = 3


class ClusterWorkers(Workers):
    """The threads of all the workers of a Dask cluster."""

    def __init__(self, client: Any, progress: Progress | None, block_pixels: int | None) -> None:
        super().__init__(sum(client.nthreads().values()), progress, block_pixels)
        self.client = client

    def _run(self, function: Callable[..., Any], shared: Any, items: Sequence[Any], item_bytes: int) -> Iterator[Any]:
        """Yield ``function(shared, item)`` for each item, in order, from tasks on the cluster."""
        import cloudpickle  # Unlike pickle, it can send a model that was defined in a script or a notebook.
        from distributed import KilledWorker

        # The shared value is a task and not scattered data, so that the scheduler can remake it if its worker dies.
        shared_task = self.client.submit(_Hidden.load, cloudpickle.dumps(shared), pure=False)

        def submit(item: Any) -> Any:
            """Start the task for one item."""
            return self.client.submit(_call, function, shared_task, _Hidden(item), key=f"unmix-{uuid.uuid4().hex}")

        try:
            yield from results_in_order(submit, items, PENDING_TASKS_PER_THREAD * self.count)
        except KilledWorker as error:
            raise InputError(
                f"The cluster's workers keep dying on one task, perhaps for lack of memory: {error}"
            ) from error


class _Hidden:
    """A value that is hidden from Dask, which would look for tasks inside its tuples."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @classmethod
    def load(cls, pickled: bytes) -> "_Hidden":
        """Unpickle a value on a worker."""
        return cls(pickle.loads(pickled))


def _call(function: Callable[[Any, Any], Any], shared: _Hidden, item: _Hidden) -> Any:
    """Run one task on a worker."""
    with serial_blas():
        return function(shared.value, item.value)


@contextmanager
def start_workers(settings: Execution, progress: Progress | None) -> Iterator[Workers]:
    """Start this computer's threads, or connect to the cluster whose address or client ``scheduler`` is."""
    if settings.scheduler is None:
        yield Workers(settings.threads, progress, settings.block_pixels)
        return
    with needs_extra("dask", "`scheduler`"):
        from distributed import Client
    with ExitStack() as stack:
        client = settings.scheduler
        try:
            if not isinstance(client, Client):
                client = stack.enter_context(Client(client, timeout=SCHEDULER_TIMEOUT_SECONDS, set_as_default=False))
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"There is no Dask scheduler with workers at {settings.scheduler}: {error}") from error
        yield ClusterWorkers(client, progress, settings.block_pixels)
