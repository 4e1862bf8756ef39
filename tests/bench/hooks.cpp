// What the preload adds to a launch and to a process start. It is meant for the simulated driver.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

#include "tests/bench/sampling.h"
#include "tests/guests/routes.h"
#include "tests/sim/control.h"

namespace {

// It inherits the preload, and never uses CUDA.
void run_empty_process() {
  std::string program = "/bin/true";
  const std::array<char*, 2> arguments{program.data(), nullptr};
  pid_t child = 0;
  OK(posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(), environ));
  waitpid(child, nullptr, 0);
}

template <typename Launch>
Answer time_launches(Launch launch) {
  auto* const kernel = reinterpret_cast<CUfunction>(pointer_to(kSimInstantKernel));
  return {mean_time(10'000, [&] { launch(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr); })};
}

}  // namespace

int main() {
  use_primary_context();
  // cupool's threads start with the first allocation, and then make launches cheaper.
  allocate(1);
  sleep_ms(100);
  answer_requests([](const std::string& request) {
    if (request == "process-start") return Answer{mean_time(1, run_empty_process)};
    return request == "launch-by-name"
               ? time_launches(&cuLaunchKernel)
               : time_launches(from_driver_handle<decltype(cuLaunchKernel)>("cuLaunchKernel"));
  });
}
