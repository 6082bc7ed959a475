"""Uses the parts of MPI that each take a different path through a libfabric provider.

    whole_mpi.py [CASE-TO-LEAVE-OUT]...

Rank 0 prints "ok CASE" for each. It needs at least two ranks, and a folder that they share.
"""
from __future__ import annotations

import sys
import threading
from array import array
from collections.abc import Callable

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.Get_rank(), WORLD.Get_size()
LEFT, RIGHT = (RANK - 1) % SIZE, (RANK + 1) % SIZE
LENGTHS = (0, 1, 8192, 8193, 100_000, 1 << 20)
CASES: list[Callable[[], None]] = []


def case(function: Callable[[], None]) -> Callable[[], None]:
    CASES.append(function)
    return function


def pattern(length: int, seed: int) -> bytearray:
    period = bytes((seed + i) % 251 for i in range(251))
    return bytearray((period * (length // 251 + 1))[:length])


@case
def point_to_point() -> None:
    for start in (WORLD.Isend, WORLD.Issend):
        for length in LENGTHS:
            request = start(pattern(length, RANK), RIGHT, length % 1000)
            received, status = bytearray(length), MPI.Status()
            WORLD.Recv(received, MPI.ANY_SOURCE, MPI.ANY_TAG, status)
            assert (status.source, status.tag, status.count) == (LEFT, length % 1000, length)
            assert received == pattern(length, LEFT)
            request.Wait()


@case
def last_message_first() -> None:
    requests = [WORLD.Isend(pattern(40, tag), RIGHT, tag) for tag in range(2000)]
    for tag in reversed(range(2000)):
        received = bytearray(40)
        WORLD.Recv(received, LEFT, tag)
        assert received == pattern(40, tag)
    MPI.Request.Waitall(requests)


@case
def probes() -> None:
    assert not WORLD.Iprobe(LEFT, 2)
    for length in LENGTHS:
        request = WORLD.Isend(pattern(length, RANK), RIGHT, 1)
        status = MPI.Status()
        WORLD.Probe(MPI.ANY_SOURCE, 1, status)
        assert (status.source, status.count) == (LEFT, length)
        received = bytearray(length)
        WORLD.Mprobe(LEFT, 1).Recv(received)
        assert received == pattern(length, LEFT)
        request.Wait()


@case
def cancel() -> None:
    request, status = WORLD.Irecv(bytearray(8), LEFT, 3), MPI.Status()
    request.Cancel()
    request.Wait(status)
    assert status.Is_cancelled()


@case
def truncation() -> None:
    for length in (100, 1 << 20):
        request = WORLD.Isend(bytearray(length), RIGHT, 4)
        try:
            WORLD.Recv(bytearray(10), LEFT, 4)
        except MPI.Exception as error:
            assert error.Get_error_class() == MPI.ERR_TRUNCATE
        else:
            raise AssertionError("a truncated message raised no error")
        request.Wait()


@case
def derived_types() -> None:
    every_other = MPI.INT.Create_vector(5000, 1, 2).Commit()
    received = array("i", [-1] * 10_000)
    WORLD.Sendrecv([array("i", range(RANK, RANK + 5000)), MPI.INT], RIGHT, 5, [received, 1, every_other], LEFT, 5)
    assert list(received[::2]) == list(range(LEFT, LEFT + 5000)) and set(received[1::2]) == {-1}
    every_other.Free()


@case
def collectives() -> None:
    totals = array("q", range(50_000))
    WORLD.Allreduce(MPI.IN_PLACE, totals)
    assert totals == array("q", range(0, 50_000 * SIZE, SIZE))
    assert WORLD.alltoall([(RANK, to) for to in range(SIZE)]) == [(source, RANK) for source in range(SIZE)]
    half = WORLD.Split(RANK % 2)
    assert half.allgather(RANK) == list(range(RANK % 2, SIZE, 2))
    half.Free()


@case
def files() -> None:
    file = MPI.File.Open(WORLD, "shared-file", MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE)
    file.Write_at_all(RANK * 50_000, pattern(50_000, RANK))
    file.Sync()
    WORLD.Barrier()
    file.Sync()
    read = bytearray(50_000)
    file.Read_at_all(LEFT * 50_000, read)
    assert read == pattern(50_000, LEFT)
    file.Close()


@case
def one_sided() -> None:
    """MPICH moves these as plain messages: enough of them to use up several multi-receive buffers."""
    memory = bytearray(1 << 20)
    window = MPI.Win.Create(memory, comm=WORLD)
    for turn in range(5):
        sent = pattern(len(memory), RANK + turn)
        window.Fence()
        window.Put(sent, RIGHT)
        window.Fence()
        assert memory == pattern(len(memory), LEFT + turn)
    window.Free()


@case
def threads() -> None:
    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    right: list[bool] = []

    def exchange(tag: int) -> None:
        for length in LENGTHS:
            received = bytearray(length)
            WORLD.Sendrecv(pattern(length, RANK + tag), RIGHT, tag, received, LEFT, tag)
            right.append(received == pattern(length, LEFT + tag))

    workers = [threading.Thread(target=exchange, args=(tag,)) for tag in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert right == [True] * 3 * len(LENGTHS)


for run in CASES:
    if run.__name__ in sys.argv[1:]:
        continue
    run()
    WORLD.Barrier()
    if RANK == 0:
        print("ok", run.__name__, flush=True)
