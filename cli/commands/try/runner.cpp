#include "cli/commands/try/runner.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <sstream>

#include "cli/base/launch.h"
#include "cli/commands/try/sampler.h"

namespace cupool::cli::trying {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Enough for mpirun to stop its ranks on other machines.
constexpr auto kTimeToStop = 5s;
constexpr auto kStopCheck = 20ms;
// timeout(1) signals its child and then the whole group, which is one request.
constexpr auto kSameRequest = 200ms;
// Enough for the end of a Python traceback.
constexpr std::size_t kLastWords = 10;
constexpr const char* kLogMark = "cupool: ";

// One of the program's output streams.
struct Capture {
  explicit Capture(LineFilter filter) : compared(std::move(filter)) {
    fcntl(pipe.reading->get(), F_SETFL, O_NONBLOCK);
  }

  // Takes what is there now and no more, since a process that the program left behind may write for ever.
  void collect() {
    chunk.resize(static_cast<std::size_t>(fcntl(pipe.reading->get(), F_GETPIPE_SZ)));
    const ssize_t size = read(pipe.reading->get(), chunk.data(), chunk.size());
    if (size <= 0) return;
    const std::string_view bytes(chunk.data(), static_cast<std::size_t>(size));
    compared.add(bytes);
    end += bytes.substr(bytes.size() - std::min(bytes.size(), kEndBytes));
    end.erase(0, end.size() - std::min(end.size(), kEndBytes));
  }
  [[nodiscard]] pollfd awaited() const { return {pipe.reading->get(), POLLIN}; }

  [[nodiscard]] Strings last_lines() const {
    Strings lines;
    std::istringstream text(end);
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return {lines.end() - static_cast<std::ptrdiff_t>(std::min(lines.size(), kLastWords)), lines.end()};
  }

  static constexpr std::size_t kEndBytes = 200 * kLastWords;
  Pipe pipe;  // Its writing end stays open here, so it is never at its end: the program's exit ends the run.
  OutputReader compared;
  std::string chunk;
  std::string end;
};

struct Ending {
  Clock::time_point time;
  int status = 0;
  Bytes largest_process = 0;
};

class Child {
 public:
  Child(Signals& signals, Input& input, const LineFilter& filter)
      : output(filter), errors(with_log_mark(filter)), signals_(signals), input_(input) {}

  void start(const Strings& command) {
    pid_ = start_program(command, {input_.restart(), output.pipe.writing->get(), errors.pipe.writing->get()},
                         signals_.original_mask());
  }

  // Gives the signal, if one comes before the program's end.
  std::optional<signalfd_siginfo> wait() {
    std::optional<signalfd_siginfo> signal;
    while (!ending && !signal) signal = serve(-1);
    output.collect();
    errors.collect();
    // Ctrl-C reaches both processes, and the program may be the first to be seen dead of it.
    return signal ? signal : signals_.take_interruption();
  }

  // Asks every process to stop, and kills those left after a while or at a second signal.
  void stop(const ProcessTree& tree, const signalfd_siginfo& signal) {
    const auto number = static_cast<int>(signal.ssi_signo);
    // A key has reached the whole group already, and mpirun takes a second signal as an order not to clean
    // up.
    const bool from_a_key = signal.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    tree.send(number, from_a_key ? getpgrp() : 0);
    const Clock::time_point asked = Clock::now();
    while (!tree.members().empty() && Clock::now() < asked + kTimeToStop) {
      if (serve(kStopCheck.count()) && Clock::now() > asked + kSameRequest) break;
    }
    kill_all(tree);
  }

  // A process may fork while the others are being killed.
  void kill_all(const ProcessTree& tree) {
    const Clock::time_point deadline = Clock::now() + kTimeToStop;
    while (!tree.members().empty() && Clock::now() < deadline) {
      tree.send(SIGKILL);
      serve(kStopCheck.count());
    }
  }

  Capture output;
  Capture errors;
  std::optional<Ending> ending;

 private:
  static LineFilter with_log_mark(LineFilter filter) {
    filter.ignored.emplace_back(kLogMark);
    return filter;
  }

  std::optional<signalfd_siginfo> serve(int timeout_ms) {
    std::array awaited{output.awaited(), errors.awaited(), input_.awaited(),
                       pollfd{signals_.descriptor(), POLLIN}};
    poll(awaited.data(), awaited.size(), timeout_ms);
    if (awaited[0].revents != 0) output.collect();
    if (awaited[1].revents != 0) errors.collect();
    if (awaited[2].revents != 0) input_.feed();
    if (awaited[3].revents == 0) return std::nullopt;
    const std::optional<signalfd_siginfo> signal = signals_.take_interruption();
    reap();
    return signal;
  }

  // Orphans of the program become this process's children too.
  void reap() {
    int status = 0;
    rusage usage{};
    for (pid_t ended = 0; (ended = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
      if (ended != pid_) continue;
      ending = {Clock::now(), WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
                static_cast<Bytes>(usage.ru_maxrss) * kKiB};
    }
  }

  Signals& signals_;
  Input& input_;
  pid_t pid_ = 0;
};

}  // namespace

Runner::Runner(Signals& signals, LineFilter filter, WatchedPaths paths)
    : signals_(signals), filter_(std::move(filter)), files_(std::move(paths), filter_, scratch_.path()) {}

std::string Runner::private_path(const std::string& extension) const {
  std::string pattern;
  for (const char letter : cupool_files_.string()) pattern.append(letter == '%' ? 2 : 1, letter);
  return pattern + "/%p." + extension;
}

std::optional<Measured> Runner::run(const Strings& command) {
  files_.before_run();
  Child child(signals_, input_, filter_);
  if (const std::optional<signalfd_siginfo> signal = signals_.take_interruption()) {
    child.stop(all_runs_, *signal);
    return std::nullopt;
  }
  fs::remove_all(cupool_files_);
  fs::create_directory(cupool_files_);
  const ProcessTree tree;
  Sampler sampler(cards_, tree);
  const Clock::time_point start = Clock::now();
  child.start(command);
  try {
    if (const std::optional<signalfd_siginfo> signal = child.wait()) {
      child.stop(all_runs_, *signal);
      return std::nullopt;
    }
  } catch (const Failure&) {
    all_runs_.send(SIGKILL);
    throw;
  }
  Sightings seen = sampler.finish();
  // The kernel's own figure catches a peak between two samples.
  seen.peaks.host = std::max(seen.peaks.host.value_or(0), child.ending->largest_process);
  const auto is_report = [](const fs::directory_entry& file) { return file.path().extension() == ".json"; };
  // A program that ends with _exit leaves no report, and a short one may never be sampled.
  const bool saw_work =
      seen.cupool_threads || std::ranges::any_of(fs::directory_iterator(cupool_files_), is_report);
  const std::chrono::duration<double> time = child.ending->time - start;
  Measured measured{{time.count(), child.ending->status, seen.peaks, saw_work},
                    child.output.compared.finish(),
                    child.errors.compared.finish(),
                    files_.after_run(),
                    (child.errors.end.empty() ? child.output : child.errors).last_lines()};
  if (const std::optional<std::string>& printed = measured.printed_time())
    measured.run.metric = parse_printed_time(*printed);
  return measured;
}

}  // namespace cupool::cli::trying
