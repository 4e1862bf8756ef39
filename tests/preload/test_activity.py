"""What the report counts for the calls that no pool serves."""

import sys

import pytest
from conftest import MIB, unsanitized

pytestmark = unsanitized
DRIVER_PROGRAM = """
import ctypes, struct
cuda, word = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64
def status(name, *arguments):
    return getattr(cuda, name)(*(word(value) if isinstance(value, int) else value for value in arguments))
def call(name, *arguments):
    assert status(name, *arguments) == 0, name
def get(name, *arguments):
    result = word()
    call(name, ctypes.byref(result), *arguments)
    return result.value
call("cuInit", 0)
call("cuCtxSetCurrent", get("cuDevicePrimaryCtxRetain", 0))
"""


def activity_of(run, statements, **settings):
    run(sys.executable, "-c", DRIVER_PROGRAM + statements, report="report.json", **settings)
    return run.read("report.json")["activity"]


FLOAT, UNORM_INT16X2 = 0x20, 0xC4
LAYERED, CUBEMAP, SPARSE, DEFERRED_MAPPING = 0x01, 0x04, 0x40, 0x80


@pytest.mark.parametrize(
    ("shape", "levels", "expected"),
    [
        ((8, 0, 0, UNORM_INT16X2, 2, 0), 1, 8 * 2 * 2),
        ((8, 4, 0, FLOAT, 1, 0), 0, 32 * 4),
        ((8, 4, 0, FLOAT, 1, 0), 2**32 - 1, (32 + 8 + 2 + 1) * 4),
        ((4, 4, 4, FLOAT, 1, 0), 2, (64 + 8) * 4),
        ((4, 4, 4, FLOAT, 1, LAYERED), 2, (16 + 4) * 4 * 4),
        ((4, 4, 6, FLOAT, 1, CUBEMAP), 2, (16 + 4) * 6 * 4),
        ((4096, 4096, 0, FLOAT, 1, SPARSE), 1, 0),
        ((4096, 4096, 0, FLOAT, 1, DEFERRED_MAPPING), 1, 0),
    ],
)
def test_an_array_counts_the_memory_that_it_gets(run, shape, levels, expected):
    arrays = activity_of(run, f"get('cuMipmappedArrayCreate', struct.pack('3Q3I4x', *{shape}), {levels})")["arrays"]
    assert (arrays["calls"], arrays["bytes"]) == (1, expected)


COPY_ENDS = """
size = 1 << 20
buffers = [ctypes.create_string_buffer(size) for _ in range(2)]
pageable, other = map(ctypes.addressof, buffers)
device, pinned = get("cuMemAlloc_v2", size), get("cuMemAllocHost_v2", size)
managed, ordered = get("cuMemAllocManaged", size, 1), get("cuMemAllocAsync", size, 0)
array = get("cuArrayCreate_v2", struct.pack("2Q2I", 1024, 1024, 1, 1))
HOST, ARRAY = 1, 3
def rows(to, source):
    ends = (struct.pack("2QI4Q", 0, 0, kind, at, 0, at, 1024 * (kind == HOST)) for kind, at in (source, to))
    call("cuMemcpy2D_v2", b"".join(ends) + struct.pack("2Q", 1024, 1024))
"""


@pytest.mark.parametrize("pool", ["on", "observe"])
@pytest.mark.parametrize(
    ("copies", "counted"),
    [
        ("for end in device, managed, ordered: call('cuMemcpy', end, pageable, size)", 3),
        ("for end in device, managed, ordered: call('cuMemcpy', pageable, end, size)", 3),
        ("for end in other, pinned: call('cuMemcpy', end, pageable, size); call('cuMemcpy', pageable, end, size)", 0),
        ("rows((HOST, other), (HOST, pageable))", 0),
        ("for end in pageable, pinned: rows((ARRAY, array), (HOST, end)); rows((HOST, end), (ARRAY, array))", 2),
        ("for end in pageable, pinned: call('cuMemcpyHtoA_v2', array, 0, end, size)", 1),
        ("for end in pageable, pinned: call('cuMemcpyAtoH_v2', end, array, 0, size)", 1),
    ],
)
def test_pageable_copies_are_those_with_a_device_at_the_other_end(run, pool, copies, counted):
    figures = activity_of(run, COPY_ENDS + copies, pool=pool)["pageable_copies"]
    assert (figures["calls"], figures["bytes"]) == (counted, counted * MIB)


@pytest.mark.parametrize("pool", ["on", "observe"])
def test_a_plain_free_of_a_stream_ordered_block_counts(run, pool):
    frees = "for block in get('cuMemAllocAsync', 512, 0), 0, 1: status('cuMemFree_v2', block)"
    figures = activity_of(run, frees, pool=pool)["stream_ordered"]
    assert (figures["calls"], figures["bytes"]) == (2, 512)
