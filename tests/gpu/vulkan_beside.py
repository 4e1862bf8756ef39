"""Frees most of the card through CUDA, and then asks Vulkan, which cupool does not hook, for nine tenths of it."""

import ctypes as c
import struct

GIB = 1 << 30
INSTANCE_CREATE_INFO, DEVICE_QUEUE_CREATE_INFO, DEVICE_CREATE_INFO, MEMORY_ALLOCATE_INFO = 1, 2, 3, 5
DEVICE_LOCAL = 1
NVIDIA = 0x10DE
cuda, vulkan = c.CDLL("libcudart.so.13"), c.CDLL("libvulkan.so.1")


def structure(kind, layout, *members):
    """Every Vulkan structure starts with its kind and a pointer to an extension."""
    return c.create_string_buffer(struct.pack("iP" + layout, kind, 0, *members))


def made_by(function, *arguments):
    handle = c.c_void_p()
    assert function(*arguments, None, c.byref(handle)) == 0
    return handle


def properties(function, card, layout):
    answer = c.create_string_buffer(4096)
    function(card, answer)
    return struct.unpack_from(layout, answer)


def open_device():
    """Gives the device, and the index of a type of memory that lies on the card."""
    instance = made_by(vulkan.vkCreateInstance, structure(INSTANCE_CREATE_INFO, "IPIPIP", *[0] * 6))
    count, handles = c.c_uint(16), (c.c_void_p * 16)()
    assert vulkan.vkEnumeratePhysicalDevices(instance, c.byref(count), handles) == 0
    cards = map(c.c_void_p, handles[: count.value])
    card = next(each for each in cards if properties(vulkan.vkGetPhysicalDeviceProperties, each, "3I")[2] == NVIDIA)
    priority = c.c_float(1)
    queue = structure(DEVICE_QUEUE_CREATE_INFO, "IIIP", 0, 0, 1, c.addressof(priority))
    wanted = structure(DEVICE_CREATE_INFO, "IIPIPIPP", 0, 1, c.addressof(queue), *[0] * 5)
    # A count, and then the flags and the heap of each type.
    flags = properties(vulkan.vkGetPhysicalDeviceMemoryProperties, card, "65I")[1::2]
    return made_by(vulkan.vkCreateDevice, card, wanted), flags.index(DEVICE_LOCAL)


device, memory_type = open_device()
free, total = c.c_size_t(), c.c_size_t()
assert cuda.cudaMemGetInfo(c.byref(free), c.byref(total)) == 0
gibibytes = total.value * 9 // 10 // GIB
for _ in range(2):
    blocks = [c.c_void_p() for _ in range(gibibytes)]
    assert all(cuda.cudaMalloc(c.byref(block), c.c_size_t(GIB)) == 0 for block in blocks)
    assert all(cuda.cudaFree(block) == 0 for block in blocks)
for _ in range(gibibytes):
    made_by(vulkan.vkAllocateMemory, device, structure(MEMORY_ALLOCATE_INFO, "QI", GIB, memory_type))
print("Vulkan has", gibibytes, "GiB")
