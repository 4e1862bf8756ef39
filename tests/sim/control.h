// What tests can ask of the simulated driver. Its variables:
//
//   SIM_DEVICES       devices, 2 by default
//   SIM_CAPACITY_MIB  memory of each, 4096 by default
//   SIM_CARD          a file that makes device 0 one card for all processes that name it, in turns
//   SIM_NO_POOLS      1 takes away stream-ordered frees, and the attribute that announces them
//   SIM_NO_CONCURRENCY  1 does the same to concurrent managed access
//   SIM_COHERENT      1 has devices use the host's page tables, and cuMemHostUnregister not wait
//   SIM_FAIL_AT       the call, counted while armed, that fails; SIM_FAIL_WITH is its error
//   SIM_IPC_LAYOUT    1 moves the offset in IPC handles
//   SIM_LATENCY       1 makes allocations and frees take about as long as on an H100
//   SIM_PAGEABLE_US   what the driver's own pageable copy takes, on top of moving the bytes
//   SIM_BUFFERED_US   the same for a small Async upload, which the driver takes into its buffer
//   SIM_FREE_US       what a free on a stream takes there
//   SIM_TIME_SLICE_US  how long each fill waits for other processes' turns on the card
//   SIM_UPLOAD_US     how long each upload from pinned memory waits for the copy engine
//   SIM_NO_2D_COPIES  1 has cuMemcpy2DAsync run out of memory
//   SIM_NO_STREAM_IDS  1 has cuStreamGetId fail
//   SIM_KERNEL_HANDLES  1 makes each function a CUkernel, as the runtime's are
//   SIM_MISALIGN      1 gives large allocations an odd base, as a debugging tool might
#pragma once

#include <cstddef>

// A launch of the function with this handle succeeds at once, so that only a hook's own cost is left.
inline constexpr unsigned kSimInstantKernel = 1;

extern "C" {
// Calls to an exported symbol so far. Frees of null count as "verdict", events that put a waiting thread
// to sleep as "blocking event", and each time a default pool takes more memory as "pool growth".
// "prefetched MiB" adds up the prefetches.
long sim_calls(const char* symbol);
// Only the calling thread's calls to an exported symbol, since cupool's threads make theirs at any moment.
long sim_own_calls(const char* symbol);
// With -1, pinned bytes.
std::size_t sim_used(int device);
// The calling thread gets the signal as it next enters that function.
void sim_raise_in(const char* symbol, int signal);
// Brings managed pages back from the device, as a touch by the host does.
void sim_host_touches(const void* start, std::size_t size);
// Says whether the failure has been injected.
bool sim_arm(bool armed);
}
