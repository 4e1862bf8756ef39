#include "shim/managed/launch.h"

#include <array>
#include <atomic>
#include <cstring>
#include <span>

#include "shim/base/pages.h"
#include "shim/interpose/driver.h"

namespace cupool {
namespace {

// Asking for a parameter that does not exist takes as long as a launch, so this remembers how many there are.
// It is only a hint, since a handle can be reused once its module has gone. Every size comes from the driver.
struct Signature {
  std::uint64_t handle : 48;
  std::uint64_t parameters : 15;
  std::uint64_t is_kernel : 1;  // A launch also takes a CUkernel as its function.
};
constexpr std::uint64_t kHandleBits = (std::uint64_t{1} << 48) - 1;
constexpr std::size_t kMostParameters = (1 << 15) - 1;

// The size is a prime, because handles are aligned.
constinit std::array<std::atomic<Signature>, 251> signatures{};

// The base of `place` is the parameter's offset among all.
CUresult find_parameter(CUfunction function, bool is_kernel, std::size_t number, Range& place) {
  return is_kernel ? driver::cuKernelGetParamInfo(reinterpret_cast<CUkernel>(function), number, &place.base,
                                                  &place.size)
                   : driver::cuFuncGetParamInfo(function, number, &place.base, &place.size);
}

Signature ask_for_signature(CUfunction function) {
  Range unused;
  // A function without parameters gives another error.
  const bool is_kernel = find_parameter(function, false, 0, unused) == CUDA_ERROR_INVALID_HANDLE;
  std::size_t count = 0;
  while (count < kMostParameters && find_parameter(function, is_kernel, count, unused) == CUDA_SUCCESS)
    ++count;
  return {as_address(function) & kHandleBits, count & kMostParameters, is_kernel ? 1U : 0U};
}

std::span<const char> buffer_in(void** extra) {
  const char* start = nullptr;
  const std::size_t* size = nullptr;
  for (; extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    const Address key = as_address(extra[0]);
    if (key == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
      start = static_cast<const char*>(extra[1]);
    } else if (key == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) {
      size = static_cast<const std::size_t*>(extra[1]);
    } else {
      return {};
    }
  }
  return start != nullptr && size != nullptr ? std::span(start, *size) : std::span<const char>();
}

// Null if the launch does not have all of the parameter's bytes.
const char* value_of(const Launch& launch, std::size_t number, Range place) {
  if (launch.parameters != nullptr) return static_cast<const char*>(launch.parameters[number]);
  const std::span<const char> buffer = buffer_in(launch.extra);
  return place.base + place.size <= buffer.size() ? buffer.data() + place.base : nullptr;
}

}  // namespace

std::vector<Address> words_passed_by(const Launch& launch) {
  std::vector<Address> words;
  // The driver refuses a launch that has both forms, and reads neither.
  if (launch.function == nullptr || (launch.parameters != nullptr) == (launch.extra != nullptr)) return words;
  std::atomic<Signature>& remembered = signatures[as_address(launch.function) % signatures.size()];
  Signature signature = remembered;
  if (signature.handle != (as_address(launch.function) & kHandleBits))
    remembered = signature = ask_for_signature(launch.function);
  words.reserve(signature.parameters);
  for (std::size_t number = 0; number < signature.parameters; ++number) {
    Range place;
    if (find_parameter(launch.function, signature.is_kernel != 0, number, place) != CUDA_SUCCESS) {
      remembered = Signature{};
      break;
    }
    const char* value = value_of(launch, number, place);
    for (Bytes at = 0; value != nullptr && at + sizeof(Address) <= place.size; at += sizeof(Address))
      std::memcpy(&words.emplace_back(), value + at, sizeof(Address));
  }
  return words;
}

}  // namespace cupool
