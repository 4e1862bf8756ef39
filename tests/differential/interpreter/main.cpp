// interpreter SECONDS < PROGRAM
//
// Performs a generated program, and prints one line for each operation: what the program sees. Operations run
// one at a time, each on the thread that it names, except for those that repeat in the background. One that
// takes more than SECONDS prints "stuck" and ends the program.
#include <semaphore.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <future>
#include <iostream>
#include <semaphore>
#include <set>
#include <utility>

#include "tests/differential/interpreter/objects.h"

namespace {

constexpr int kExitStuck = 3;

// What several runs of one operation have seen.
class Sights {
 public:
  void add(const std::string& seen) { all_.insert(seen); }
  [[nodiscard]] std::string text() const {
    std::string joined;
    for (const std::string& seen : all_) joined += (joined.empty() ? "" : " | ") + seen;
    return joined;
  }

 private:
  std::set<std::string> all_;
};

std::string perform_once(const Operation& operation) {
  if (operation.has("process")) return perform_elsewhere(operation);
  OK(cuCtxSetCurrent(context_of(operation).handle));
  return operation.perform();
}

std::string perform_times(const Operation& operation) {
  Sights sights;
  for (std::size_t time = 0; time < operation.number("times", 1); ++time) sights.add(perform_once(operation));
  return sights.text();
}

// A thread of the program. It lives to the end of the process, as its per-thread streams must.
class Thread {
 public:
  Thread() : thread_([this] { serve(); }) {}

  std::future<std::string> start(const Operation& operation) {
    stopping_ = false;
    task_ = std::packaged_task<std::string()>([this, operation] {
      return operation.has("background") ? repeat(operation) : perform_times(operation);
    });
    std::future<std::string> seen = task_.get_future();
    has_task_.release();
    return seen;
  }
  void stop_repeating() { stopping_ = true; }
  void signal(int number) { OK(pthread_kill(thread_.native_handle(), number)); }

 private:
  [[noreturn]] void serve() {
    for (;;) {
      has_task_.acquire();
      std::exchange(task_, {})();
    }
  }

  // The pauses range around the time of a large copy, so that the operation meets every phase of one.
  std::string repeat(Operation operation) {
    Sights sights;
    for (unsigned step = 0; step == 0 || !stopping_; ++step) {
      operation.set("value", words(1 + step % 255));
      sights.add(perform_once(operation));
      // Without a wait, the queue could outgrow the GPU.
      if (step % 8 == 7) OK(cuStreamSynchronize(stream_of(operation)));
      std::this_thread::sleep_for(std::chrono::microseconds(50 << step % 7));
    }
    OK(cuStreamSynchronize(stream_of(operation)));
    return sights.text();
  }

  std::binary_semaphore has_task_{0};
  std::packaged_task<std::string()> task_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

using Threads = std::array<Thread, 3>;

// Stops all the threads by a signal again and again, as a garbage collector does.
class Collector {
 public:
  explicit Collector(Threads& threads) {
    sem_init(&stopped, 0, 0);
    struct sigaction action {};
    action.sa_handler = &stay_stopped;
    action.sa_flags = SA_RESTART;
    OK(sigaction(SIGPWR, &action, nullptr));
    thread_ = std::jthread([&threads](const std::stop_token& token) {
      for (; !token.stop_requested(); sleep_ms(1)) {
        for (Thread& thread : threads) thread.signal(SIGPWR);
        for (std::size_t answers = 0; answers < threads.size();) answers += sem_wait(&stopped) == 0 ? 1U : 0U;
        ++collections;
      }
    });
  }

 private:
  static void stay_stopped(int /*signal*/) {
    const int interrupted_error = errno;
    const unsigned before = collections;
    sem_post(&stopped);
    const timespec pause{0, 50'000};
    while (collections == before) nanosleep(&pause, nullptr);
    errno = interrupted_error;
  }

  static inline sem_t stopped;
  static inline std::atomic<unsigned> collections = 0;
  std::jthread thread_;
};

class Interpreter {
 public:
  explicit Interpreter(std::chrono::seconds patience) : patience_(patience) {}

  std::string interpret(const Operation& operation) {
    // The driver reads this when it starts.
    if (operation.verb() == "one_connection") return words(setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1));
    if (!contexts[0]) {
      use_primary_context();
      contexts[0].emplace();
    }
    if (operation.word("kind") == "pinned") uses_pinned = true;
    if (operation.word("kind") == "portable") uses_portable = true;
    const std::size_t number = operation.number("thread");
    if (operation.verb() == "signals") {
      collector_.emplace(threads_);
    } else if (operation.verb() == "stop") {
      threads_.at(number).stop_repeating();
      return await(std::move(repeating_.at(number)));
    } else if (operation.has("background")) {
      repeating_.at(number) = threads_.at(number).start(operation);
    } else {
      return await(threads_.at(number).start(operation));
    }
    return "started";
  }

 private:
  std::string await(std::future<std::string> seen) const {
    if (seen.wait_for(patience_) == std::future_status::ready) return seen.get();
    std::cout << "stuck" << std::endl;
    static_cast<void>(Operation("open").perform());
    _exit(kExitStuck);
  }

  std::chrono::seconds patience_;
  Threads& threads_ = *new Threads;
  std::array<std::future<std::string>, std::tuple_size_v<Threads>> repeating_;
  std::optional<Collector> collector_;
};

}  // namespace

int main(int count, char** arguments) {
  EXPECT_EQ(count, 2);
  if (arguments[1] == std::string(kImporterArgument)) {
    use_primary_context();
    serve_operations(STDIN_FILENO);
  }
  Interpreter interpreter{std::chrono::seconds(std::stoi(arguments[1]))};
  for (std::string line; std::getline(std::cin, line);)
    std::cout << interpreter.interpret(Operation(line)) << std::endl;
}
