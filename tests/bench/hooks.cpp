// What the preload adds to a launch and to a process start. Run it on the simulated driver:
// bench_hooks LIBRARY.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "tests/guests/routes.h"
#include "tests/sim/control.h"

namespace {

template <typename Operation>
double median_ns(int batch, Operation operation) {
  std::vector<double> times(301);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < batch; ++repeat) operation();
    time = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / batch;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void run(std::string program) {
  const std::array<char*, 2> arguments{program.data(), nullptr};
  pid_t child = 0;
  OK(posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(), environ));
  waitpid(child, nullptr, 0);
}

}  // namespace

int main(int count, char** arguments) {
  if (count == 1) {
    use_primary_context();
    allocate(1);
    sleep_ms(100);
    auto* const kernel = reinterpret_cast<CUfunction>(pointer_to(kSimInstantKernel));
    const auto launch = [&] { cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr); };
    const auto looked_up = from_driver_handle<decltype(cuLaunchKernel)>("cuLaunchKernel");
    const auto launch_as_a_runtime = [&] {
      looked_up(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
    };
    std::printf("launch %.1f ns by name and %.1f ns looked up\n", median_ns(10'000, launch),
                median_ns(10'000, launch_as_a_runtime));
    return 0;
  }
  setenv("CUPOOL_REPORT", "off", 1);
  for (const std::string preload : {"", static_cast<const char*>(arguments[1])}) {
    setenv("LD_PRELOAD", preload.c_str(), 1);
    std::printf("%s: start %.3f ms, ", preload.empty() ? "bare" : "preloaded",
                median_ns(1, [&] { run("/bin/true"); }) / 1e6);
    std::fflush(stdout);
    run(arguments[0]);
  }
}
