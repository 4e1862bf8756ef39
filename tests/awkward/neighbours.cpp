// Two processes on one GPU, where one needs memory that the other has freed.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/awkward/loads.h"
#include "tests/awkward/trial.h"
#include "tests/support/processes.h"

namespace {

// Allocate and free one block, `rounds` times. The answer is a CUresult.
struct Request {
  std::size_t rounds;
  std::size_t bytes;
};

template <typename Message>
void send_message(int pipe, const Message& message) {
  EXPECT_EQ(write(pipe, &message, sizeof(message)), sizeof(message));
}

template <typename Message>
bool receive_message(int pipe, Message& message) {
  return read(pipe, &message, sizeof(message)) == static_cast<ssize_t>(sizeof(message));
}

// This program again, in a child. Construct it before the Trial: it forks, and the two contexts are then
// created side by side.
class Neighbour {
 public:
  explicit Neighbour(Preload preload) : child_(start_this_program(kNeighbourArgument, preload)) {}
  // The end of the requests lets it exit in the ordinary way.
  ~Neighbour() {
    close(child_.input);
    if (child_.id == 0) return;
    kill(child_.id, SIGCONT);
    waitpid(child_.id, nullptr, 0);
  }

  [[nodiscard]] CUresult allocate_and_free(std::size_t rounds, std::size_t bytes) const {
    send_message(child_.input, Request{rounds, bytes});
    CUresult result = CUDA_ERROR_UNKNOWN;
    EXPECT(receive_message(child_.output, result));
    return result;
  }

  void wait_until_ready() const { OK(allocate_and_free(0, 0)); }

  void stop() const {
    OK(kill(child_.id, SIGSTOP));
    EXPECT_EQ(waitpid(child_.id, nullptr, WUNTRACED), child_.id);
  }

  void kill_and_wait() {
    OK(kill(child_.id, SIGKILL));
    EXPECT_EQ(waitpid(child_.id, nullptr, 0), child_.id);
    child_.id = 0;
  }

 private:
  ChildProcess child_;
};

void needed_by_neighbour(int rounds, Preload preload) {
  const Neighbour neighbour(preload);
  Trial trial;
  neighbour.wait_until_ready();
  trial.start();
  allocate_and_free(rounds, 1, trial.share(0.6));
  trial.time_operation("neighbour's request", [&] {
    trial.observe("neighbour's request", neighbour.allocate_and_free(1, trial.share(0.5)));
  });
  trial.report();
}

// The device is really full, so nobody can help and the error should come at once.
void ask_in_vain(Trial& trial) {
  trial.observe("first request", ask_for(trial.share(0.6)));
  trial.repeat(1, [&] { EXPECT_EQ(ask_for(trial.share(0.6)), CUDA_ERROR_OUT_OF_MEMORY); });
  trial.report();
}

void hopeless_alone() {
  Trial trial;
  ask_in_vain(trial);
}

// A stopped process cannot give anything back, so its cache is too small to decide the result.
void hopeless_beside_stopped_neighbour() {
  const Neighbour neighbour(Preload::inherited);
  Trial trial;
  OK(neighbour.allocate_and_free(kLoop, trial.share(0.1)));
  neighbour.stop();
  ask_in_vain(trial);
}

// A killed process has had no chance to withdraw whatever told others of it.
void hopeless_after_killed_neighbour() {
  Neighbour neighbour(Preload::inherited);
  Trial trial;
  OK(neighbour.allocate_and_free(kLoop, trial.share(0.6)));
  neighbour.kill_and_wait();
  // The driver may take a moment to recover a dead process's memory.
  const auto deadline = Clock::now() + std::chrono::seconds(3);
  while (free_device_bytes() < trial.share(0.9) && Clock::now() < deadline) sleep_ms(1);
  ask_in_vain(trial);
}

}  // namespace

void serve_as_neighbour() {
  use_primary_context();
  for (Request request{}; receive_message(STDIN_FILENO, request);) {
    CUresult result = CUDA_SUCCESS;
    for (std::size_t round = 0; round < request.rounds && result == CUDA_SUCCESS; ++round) {
      CUdeviceptr block = 0;
      result = cuMemAlloc(&block, request.bytes);
      if (result == CUDA_SUCCESS) result = cuMemFree(block);
    }
    send_message(STDOUT_FILENO, result);
  }
}

Loads neighbour_loads() {
  return {{"neighbour-bare", [] { needed_by_neighbour(kOneOff, Preload::none); }},
          {"neighbour-earned", [] { needed_by_neighbour(kLoop, Preload::inherited); }},
          {"neighbour-stopped", hopeless_beside_stopped_neighbour},
          {"neighbour-killed", hopeless_after_killed_neighbour},
          {"hopeless", hopeless_alone}};
}
