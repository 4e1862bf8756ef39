// Why cupool has left a call to the driver: X(name in the report, what happened, what the user can do).
#pragma once

#include <array>
#include <cstdint>

// clang-format off
#define CUPOOL_REASONS(X) \
  X(nothing_cached, "allocations that found no cached block to reuse", "") \
  X(too_large_to_cache, "blocks that are too large to cache", \
    "If the program frees such blocks and asks for them again, set CUPOOL_CACHE_LIMIT or CUPOOL_PINNED_CACHE_LIMIT.") \
  X(new_large_size, "device blocks of 128 MiB or more, of a size not seen lately", "") \
  X(no_room_to_cache, "small blocks for which the cache had no room", \
    "If the card has memory to spare, lower CUPOOL_FITS.") \
  X(shared_card, "blocks that could not be cleared while other processes used the card", \
    "If the program writes every block before it reads it, set CUPOOL_FILL=none.") \
  X(unusable_memory, "blocks after the driver gave memory that cannot be pooled", "") \
  X(unknown_ipc_layout, "blocks that could not be pooled with this driver's IPC handles", \
    "A newer cupool may know this driver.") \
  X(own_memory_pool, "stream-ordered blocks from pools that cupool leaves to the program", "") \
  X(write_combined, "write-combined memory, which only the driver can pin", "") \
  X(fast_pinning_failed, "pinned memory that cupool could not map and register itself", \
    "Check that the job's memory limit leaves room for it.") \
  X(managed_off, "managed blocks, with CUPOOL_MANAGED=off", "Unset CUPOOL_MANAGED.") \
  X(managed_unsupported, "managed blocks on a device or driver that cannot pool them", "") \
  X(managed_several_contexts, "managed blocks in a process with several contexts", "") \
  X(managed_too_large, "managed blocks over 64 MiB, which are not reused", "") \
  X(managed_before_first_free, "managed blocks before the first one was freed", "") \
  X(managed_used_by_host, "managed blocks of a size that the host uses in turn with the GPU", "") \
  X(managed_free_memory_queried, "managed blocks while cudaMemGetInfo kept emptying the cache", "") \
  X(small_copy, "copies under 128 KiB, of any kind of memory", \
    "Only the program can speed these up, by merging them or by using pinned memory.") \
  X(staging_off, "copies, with CUPOOL_COPY_THREADS=off", "Unset CUPOOL_COPY_THREADS.") \
  X(driver_is_as_fast, "copies for which staging measured no faster", \
    "Staging needs idle cores. Give the job more, or stop threads that spin, as with OMP_WAIT_POLICY=passive.") \
  X(no_helper_threads, "copies with no core for a helper thread", "Give the job two cores or more.") \
  X(too_little_copied, "the first 64 MiB of copies, before staging pays for its memory", "") \
  X(no_staging_memory, "copies that found no staging memory", \
    "Raise CUPOOL_PINNED_LIMIT if it is set, or the job's memory limit.") \
  X(many_copies_at_once, "copies beside four others that were being staged", "") \
  X(busy_stream, "copies on a stream that still had work", "") \
  X(buffered_upload, "small uploads that the driver buffers without waiting", "") \
  X(small_batch, "batches of copies under 32 MiB", "") \
  X(mixed_batch, "batches that mix directions, small and large copies, or copies within the host", "") \
  X(narrow_rows, "2D and 3D copies with rows under 64 bytes", "") \
  X(unusual_layout, "copies of small or specially formatted arrays, or with unusual pitches", "") \
  X(unusual_memory, "copies of managed, partly registered or another device's memory", "") \
  X(graph_capture, "copies during a graph capture", "") \
  X(coherent_device, "copies on a device that reads pageable memory itself", "") \
  X(signal_handler, "copies that a signal handler of the program's rules out", "") \
  X(staging_failed, "copies whose staging failed", "")
// clang-format on

namespace cupool {

#define CUPOOL_ENUMERATOR(name, what, cure) name,
enum class Reason : std::uint8_t { CUPOOL_REASONS(CUPOOL_ENUMERATOR) none };
#undef CUPOOL_ENUMERATOR

#define CUPOOL_NAME(name, what, cure) #name,
inline constexpr std::array kReasonNames{CUPOOL_REASONS(CUPOOL_NAME)};
#undef CUPOOL_NAME

}  // namespace cupool
