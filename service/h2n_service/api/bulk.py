"""Routes that write in bulk hand their body on unread, to a job that may run in another process.

That process imports the job's module, so none of them may import torch.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError

from h2n_service.api.parsing import Unread, read_document
from h2n_service.api.problems import as_problem
from h2n_service.storage.bulk_call import BulkCall
from h2n_service.storage.bulk_writes import Progress

if TYPE_CHECKING:
    from h2n_service.serving.replica import Replica

T = TypeVar("T")
BodyJob = Callable[[Any, BulkCall], tuple[T, Progress]]

LARGE_BYTES = 64 * 1024  # a smaller body takes less time to store than a process takes to start


async def write(replica: Replica, bandit_id: int, job: BodyJob[T], body: Unread) -> tuple[T, list[Any]]:
    return await replica.bulk.write(bandit_id, partial(_run, job, body), is_large=len(body.data) > LARGE_BYTES)


def _run(job: BodyJob[T], body: Unread, call: BulkCall) -> tuple[T, Progress]:
    try:
        fields = body.model.model_validate(read_document(body.data, call.config))
    except ValidationError as error:
        raise as_problem(error) from None  # which leaves its input behind
    return job(fields, call)
