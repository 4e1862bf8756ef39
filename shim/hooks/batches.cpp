// Batches of copies. Their pageable copies are staged only on an idle stream and within the call, which
// satisfies every order of access that a batch can ask for. Arguments that are at all unusual go to the
// driver.
#include "shim/base/activity.h"
#include "shim/hooks/box_end.h"
#include "shim/hooks/define_hook.h"
#include "shim/hooks/submit.h"
#include "shim/memory/bounds.h"
#include "shim/serve/copy.h"

namespace cupool {
namespace {

bool is_plain(CUmemcpySrcAccessOrder order, unsigned flags) {
  return order >= CU_MEMCPY_SRC_ACCESS_ORDER_STREAM && order <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY &&
         (flags & ~unsigned{CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE}) == 0;
}

struct Entry {
  End to;
  End from;
  Extent extent;
};

// `queue` gives the driver the copies with certain numbers. The stream is held then, so it must not retry.
template <typename EntryAt, typename Forward, typename Queue>
CUresult serve_batch(std::size_t count, CUstream stream, EntryAt entry_at, Forward forward, Queue queue) {
  std::vector<PageableCall> pageable;
  std::vector<std::size_t> rest;
  try {
    pageable.reserve(count);
    rest.reserve(count);
  } catch (const std::bad_alloc&) {
    return forward();
  }
  Reason obstacle = Reason::none;
  for (std::size_t at = 0; at < count; ++at) {
    const auto [to, from, extent] = entry_at(at);
    const std::optional<PageableCall> call = pageable_call(to, from, extent);
    // The driver may wait for its stream in a copy within the host.
    if (!call && (starts_in_pageable_memory(to) || starts_in_pageable_memory(from)))
      obstacle = Reason::mixed_batch;
    call ? pageable.push_back(*call) : rest.push_back(at);
  }
  // The driver refuses the legacy stream.
  if (pageable.empty() || stream == CU_STREAM_LEGACY) return forward();
  const auto queue_the_rest = [&] { return rest.empty() ? CUDA_SUCCESS : queue(rest); };
  return serve_copy({pageable,
                     {.stream = stream, .is_batch = true},
                     std::cref(forward),
                     std::cref(queue_the_rest),
                     obstacle});
}

// Finding out what each copy is would slow a batch of small ones down.
bool has_small_copies(Bytes bytes, std::size_t count) {
  return count == 0 || bytes / count < kSmallestExamined;
}

// The calls of CUDA 12.8 and 12.9 have one more argument, in which they say which copy has failed.
void add_to_failed_number(CUresult result, std::size_t first, std::size_t* failed) {
  if (result != CUDA_SUCCESS && failed != nullptr && *failed != SIZE_MAX) *failed += first;
}

template <typename... Rest>
CUstream last_of(Rest... rest) {
  return std::get<sizeof...(Rest) - 1>(std::tuple(rest...));
}

template <typename Function, typename... Rest>
CUresult copy_batch(Function next, CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                    CUmemcpyAttributes* attributes, std::size_t* firsts, std::size_t attribute_count,
                    Rest... rest) {
  const auto forward = [&] {
    return submit(next, to, from, sizes, count, attributes, firsts, attribute_count, rest...);
  };
  if (to == nullptr || from == nullptr || sizes == nullptr) return forward();
  Bytes bytes = 0;
  for (std::size_t at = 0; at < count; ++at) {
    if (leaves_its_block({to[at], sizes[at]}) || leaves_its_block({from[at], sizes[at]}))
      return CUDA_ERROR_INVALID_VALUE;
    bytes = std::min(bytes + std::min(sizes[at], kBeyondAnyCopy), kBeyondAnyCopy);
  }
  if (has_small_copies(bytes, count)) return counted(Way::small_copies, bytes, forward);
  if (bytes == kBeyondAnyCopy || attributes == nullptr || firsts == nullptr || attribute_count == 0)
    return forward();
  const std::span starts(firsts, attribute_count);
  if (starts.front() != 0 || starts.back() >= count ||
      std::ranges::adjacent_find(starts, std::greater_equal()) != starts.end() ||
      !std::all_of(attributes, attributes + attribute_count,
                   [](const auto& each) { return is_plain(each.srcAccessOrder, each.flags); }))
    return forward();

  const auto entry_at = [&](std::size_t at) {
    return Entry{{CU_MEMORYTYPE_UNIFIED, {to[at]}}, {CU_MEMORYTYPE_UNIFIED, {from[at]}}, {sizes[at]}};
  };
  const auto queue = [&](const std::vector<std::size_t>& numbers) {
    CUresult result = CUDA_SUCCESS;
    // Each run of neighbours with the same attributes is a batch that the program's own arrays describe.
    for (std::size_t at = 0, length = 1; result == CUDA_SUCCESS && at < numbers.size(); at += length) {
      const std::size_t first = numbers[at];
      const auto next_start = std::ranges::upper_bound(starts, first);
      const std::size_t end = next_start != starts.end() ? *next_start : count;
      for (length = 1;
           first + length < end && at + length < numbers.size() && numbers[at + length] == first + length;)
        ++length;
      result = submit_once(next, to + first, from + first, sizes + first, length,
                           attributes + (next_start - starts.begin() - 1), firsts, std::size_t{1}, rest...);
      if constexpr (sizeof...(Rest) == 2)
        add_to_failed_number(result, first, std::get<0>(std::tuple(rest...)));
    }
    return result;
  };
  return serve_batch(count, next.explicit_stream(last_of(rest...)), entry_at, forward, queue);
}

// The operand's end, with a null base if it is not a plain one. `extent` is in bytes.
End end_of(const CUmemcpy3DOperand& operand, Extent extent, Bytes element_bytes) {
  // A number that is out of range stays so, and does not overflow.
  const auto in_bytes = [&](Bytes elements) { return std::min(elements, kBeyondAnyCopy) * element_bytes; };
  BoxEnd end{.type = CU_MEMORYTYPE_UNIFIED};
  if (operand.type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
    const auto& [array, at] = operand.op.array;
    end = {.type = CU_MEMORYTYPE_ARRAY, .array = array, .x = in_bytes(at.x), .y = at.y, .z = at.z};
  } else if (operand.type == CU_MEMCPY_OPERAND_TYPE_POINTER) {
    const auto& [pointer, row_length, layer_height, hint] = operand.op.ptr;
    end.device = pointer;
    end.pitch = row_length != 0 ? in_bytes(row_length) : extent.width;
    end.rows = layer_height != 0 ? layer_height : extent.height;
  }
  return end.for_extent(extent).value_or(End());
}

Entry entry_of(const CUDA_MEMCPY3D_BATCH_OP& copy) {
  Bytes element_bytes = 1;
  for (const CUmemcpy3DOperand& operand : {copy.src, copy.dst}) {
    if (operand.type == CU_MEMCPY_OPERAND_TYPE_ARRAY)
      element_bytes = shape_of(operand.op.array.array).value_or(ArrayShape{.element_bytes = 1}).element_bytes;
  }
  const Extent extent{copy.extent.width * element_bytes, copy.extent.height, copy.extent.depth};
  return {end_of(copy.dst, extent, element_bytes), end_of(copy.src, extent, element_bytes), extent};
}

template <typename Function, typename... Rest>
CUresult copy_3d_batch(Function next, std::size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, Rest... rest) {
  const auto forward = [&] { return submit(next, count, copies, rest...); };
  if (copies == nullptr || std::get<sizeof...(Rest) - 2>(std::tuple(rest...)) != 0) return forward();
  CUstream stream = next.explicit_stream(last_of(rest...));
  Bytes bytes = 0;
  for (const CUDA_MEMCPY3D_BATCH_OP& copy : std::span(copies, count)) {
    const auto [width, height, depth] = copy.extent;
    if (!is_plain(copy.srcAccessOrder, copy.flags) || std::max({width, height, depth}) > INT_MAX ||
        height * depth > INT_MAX)
      return forward();
    const auto [to, from, extent] = entry_of(copy);
    if (overruns_pooled_block(to, from, extent, stream)) return CUDA_ERROR_INVALID_VALUE;
    bytes = std::min(bytes + std::min(extent.bytes(), kBeyondAnyCopy), kBeyondAnyCopy);
  }
  if (has_small_copies(bytes, count)) return counted(Way::small_copies, bytes, forward);
  if (bytes == kBeyondAnyCopy) return forward();
  const auto queue = [&](const std::vector<std::size_t>& numbers) {
    CUresult result = CUDA_SUCCESS;
    for (auto number = numbers.begin(); result == CUDA_SUCCESS && number != numbers.end(); ++number) {
      result = submit_once(next, std::size_t{1}, copies + *number, rest...);
      if constexpr (sizeof...(Rest) == 3)
        add_to_failed_number(result, *number, std::get<0>(std::tuple(rest...)));
    }
    return result;
  };
  return serve_batch(count, stream, [&](std::size_t at) { return entry_of(copies[at]); }, forward, queue);
}

}  // namespace

CUPOOL_BATCH_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
