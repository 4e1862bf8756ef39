// Which managed pages lie on a device. The real driver takes those out of the process, which mincore() shows.
// Here they stay mapped, so the host's touch cannot be seen, and a page stays on its device until it is
// freed, prefetched to the host, or named to sim_host_touches().
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/sim/control.h"
#include "tests/sim/model.h"

using namespace sim;

namespace {

// Not the world's mutex, since cupool asks from inside calls of the driver's that a signal has interrupted.
std::mutex mutex;
// Whether the pages from each key up to the next are on a device. It is never destroyed.
auto& on_device = *new std::map<CUdeviceptr, bool>{{0, false}};

bool is_on_device(CUdeviceptr address) { return std::prev(on_device.upper_bound(address))->second; }

}  // namespace

void sim::move_pages(CUdeviceptr address, std::size_t size, bool to_device) {
  const CUdeviceptr start = address / kHostPage * kHostPage;
  const CUdeviceptr end = round_up(address + size, kHostPage);
  const std::scoped_lock lock(mutex);
  const bool after = is_on_device(end);
  on_device.erase(on_device.lower_bound(start), on_device.lower_bound(end));
  on_device[start] = to_device;
  on_device[end] = after;
}

SIM_EXPORT void sim_host_touches(const void* start, std::size_t size) {
  move_pages(reinterpret_cast<CUdeviceptr>(start), size, false);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are reserved ones.
SIM_EXPORT int mincore(void* start, std::size_t size, unsigned char* states) noexcept {
  raise_if_asked("mincore");
  if (syscall(SYS_mincore, start, size, states) != 0) return -1;
  const std::unique_lock lock(mutex, std::try_to_lock);
  for (std::size_t page = 0; lock && page * kHostPage < size; ++page) {
    if (is_on_device(reinterpret_cast<CUdeviceptr>(start) + page * kHostPage)) states[page] = 0;
  }
  return 0;
}
