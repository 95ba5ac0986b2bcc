"""Decides whether a call that takes pool arrays runs in a context, and in which."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from encke import errors
from encke.arguments import Like, Zeros, is_buffer
from encke.arrays import Array
from encke.calls import Call
from encke.connection import Connection
from encke.context_set import Group, Needs
from encke.context_work import ContextWork
from encke.device_queue import DeviceQueue, warn_of_wait
from encke.job_launch import check_owner
from encke.layouts import MAX_INLINE_BYTES, Layout
from encke.storage import Storage

_ONLY_FOR_JOBS = ("priority", "rdma_only", "variants")
# As for a job.
_DEVICE_TIMEOUT_SECONDS = 30
_DEVICE_POLL_SECONDS = 0.1

Placed = TypeVar("Placed")


def own_buffers(call: Call, written: dict[str, None]) -> dict[str, Layout] | None:
    """The arguments, other than pool arrays, that need memory of the context's. None if one has a
    layout that only the broker can tell, or is wrong."""
    buffers = {}
    for name, value in call.values.items():
        if type(value) is str or type(value) is Array:
            continue
        parameter = call.signature.parameters[name]
        fresh = isinstance(value, Zeros | Like)
        if not fresh and not (
            isinstance(value, np.ndarray | bytes) and is_buffer(value, parameter)
        ):
            continue
        layout = call.layout(name)
        if not layout.nbytes or (fresh and not (layout.text and parameter.holds_array)):
            return None
        if fresh or name in written or layout.nbytes > MAX_INLINE_BYTES:
            buffers[name] = layout
    return buffers


def group_for(
    connection: Connection, call: Call, options: dict[str, Any], together: Sequence[Call]
) -> Group | None:
    """None if the call should run as a job, which would have all the calls of `together`."""
    signature = call.signature
    if not signature.fits_context or any(map(options.get, _ONLY_FOR_JOBS)):
        return None
    for name, array in call.arrays.items():
        check_owner(connection, name, array)
        if not array._layout.nbytes:
            return None
    needs = Needs.of(signature.api, options)
    with connection.lock:
        group = connection.contexts.group(needs)
    if group.unreachable_until and time.monotonic() < group.unreachable_until:
        return None
    if signature.hash in group.kernels:
        return group
    request = call.dry_run_request(options)
    reasons = connection.contexts.admit(group, signature.hash, request)
    # A job could wait for a device by itself, but it takes few views, and none that overlap.
    if reasons and _changes_a_view(together):
        timeout = options.get("device_timeout")
        deadline = time.monotonic() + (_DEVICE_TIMEOUT_SECONDS if timeout is None else timeout)
        warn_of_wait(reasons)
        while reasons := connection.contexts.admit(group, signature.hash, request):
            if time.monotonic() >= deadline:
                raise errors.NoDevice(reasons)
            time.sleep(_DEVICE_POLL_SECONDS)
    connection.contexts.trim()
    return group if signature.hash in group.kernels else None


def _changes_a_view(calls: Sequence[Call]) -> bool:
    written = {storage for call in calls for storage in call.written_storages()}
    arrays = (array for call in calls for array in call.arrays.values())
    return any(array._storage in written and not array._is_whole() for array in arrays)


def place(
    connection: Connection,
    group: Group,
    storages: dict[Storage, bool],
    more_bytes: int,
    issue: Callable[[DeviceQueue], Placed],
) -> Placed:
    """Chooses a context, brings the arrays within its reach, and calls `issue` under the lock."""
    contexts = connection.contexts
    made_room = False
    while True:
        with connection.lock:
            queue = contexts.choose(group, storages)
            absent = [one.values for one in storages if queue not in one.values.replicas]
            elsewhere = [values for values in absent if not values.on_client]
            nbytes = more_bytes + sum(values.nbytes for values in absent) if absent else more_bytes
            if not elsewhere and (
                not nbytes or made_room or contexts.has_room(group, queue, nbytes)
            ):
                return issue(queue)
        try:
            for values in elsewhere:
                values.bring_to_client(connection)
        except errors.JobError as error:
            raise errors.without_values(error) from None
        if not elsewhere:
            contexts.make_room(group, queue, nbytes, storages)
            made_room = True


def start(
    connection: Connection, call: Call, keep: bool, atomic: bool, spread: bool = False
) -> ContextWork | None:
    """Returns None if the call should run as a job. With `spread`, so should any that only reads
    pool arrays, since the broker places each job by itself."""
    written = call.written()
    storages = call.storages()
    if not belongs_in_context(storages, atomic, spread):
        return None
    buffers = own_buffers(call, written)
    group = None if buffers is None else group_for(connection, call, call.options, [call])
    if buffers is None or group is None:
        return None
    own_bytes = sum(layout.nbytes for layout in buffers.values()) if buffers else 0
    if own_bytes + sum(storage.values.nbytes for storage in storages) > group.capacity_bytes:
        return None
    work = place(
        connection,
        group,
        storages,
        own_bytes,
        lambda queue: ContextWork(connection, queue).issue(
            call, storages, written, buffers, keep, atomic
        ),
    )
    try:
        if not work.confirm(group):
            return None
        if not atomic:
            work.queue.throttle()
    except BaseException:
        if atomic:
            work.cancel()
        raise
    return work


def belongs_in_context(storages: dict[Storage, bool], waits: bool, spread: bool) -> bool:
    wanted = in_buffer = False
    for storage, written in storages.items():
        values = storage.values
        if values.only_in_context and (written or not spread):
            return True
        wanted |= (storage.declared or bool(values.replicas)) and (written or waits)
        in_buffer |= not values.on_client and not values.replicas
    # Taking another job's buffer into a context would wait for that job.
    return wanted and (waits or not in_buffer)
