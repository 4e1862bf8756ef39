#include "shim/copy/crew.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <csignal>
#include <memory>
#include <numeric>

#include "pool/base/spin_lock.h"
#include "shim/base/cores.h"
#include "shim/base/process.h"
#include "shim/base/signals_held.h"
#include "shim/base/worker.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

// The caller counts as one. Only a copy that faults its pages in has use for this many.
constexpr unsigned kEnoughThreads = 15;
// A look costs about 15 microseconds.
constexpr auto kBetweenLooks = 5ms;

unsigned most_threads() {
  return std::min(settings().copy_threads.value_or(kEnoughThreads), cores_in_quota());
}

// What the calling thread may do with memory under each protection key.
unsigned key_rights() {
  unsigned rights = 0;
#ifdef __x86_64__
  static const bool has_keys = [] {
    unsigned unused = 0;
    unsigned features = 0;
    return __get_cpuid_count(7, 0, &unused, &unused, &features, &unused) != 0 && (features & bit_OSPKE) != 0;
  }();
  if (has_keys) asm volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
#endif
  return rights;
}

}  // namespace

Crew& Crew::of_node(unsigned node) {
  constexpr std::size_t kMostNodes = 1024;  // Linux's own limit.
  static constinit std::array<std::atomic<Crew*>, kMostNodes> crews{};
  std::atomic<Crew*>& place = crews.at(node % kMostNodes);
  Crew* crew = place;
  if (crew != nullptr) return *crew;
  std::unique_ptr<Crew> made(new Crew(node));
  return place.compare_exchange_strong(crew, made.get()) ? *made.release() : *crew;
}

Crew::Crew(unsigned node)
    : node_cores_(cores_of_node(node)), most_threads_(most_threads()), key_rights_(key_rights()) {
  threads_.reserve(most_threads_);
  sem_init(&calls_, 0, 0);
}

void Crew::look_at_the_machine() {
  const cpu_set_t cores = cores_for_helpers(node_cores_);
  if (!CPU_EQUAL(&cores, &cores_)) {
    cores_ = cores;
    for (const pthread_t thread : threads_) pthread_setaffinity_np(thread, sizeof(cores_), &cores_);
  }
  const unsigned threads = std::min(most_threads_, count_of(cores_));
  const unsigned room = threads - std::min(threads, 1U);
  room_for_helpers_ =
      settings().copy_threads || room == 0 ? room : std::min(room, awake_.load() + idle_cores());
  next_look_ = deadline_in(kBetweenLooks);
}

unsigned Crew::room_for_helpers() {
  if (key_rights() != key_rights_) return 0;
  if (monotonic_now() >= next_look_) {
    // The last answer will do while another thread looks, or while this one does and is in a signal handler.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && monotonic_now() >= next_look_) look_at_the_machine();
  }
  return room_for_helpers_;
}

HostWork* Crew::begin_copy(unsigned helpers) {
  const std::scoped_lock lock(mutex_);
  const auto place = std::ranges::find(helpers_wanted_by_, 0U);
  if (place == helpers_wanted_by_.end()) return nullptr;
  *place = helpers;
  const unsigned wanted =
      std::min(room_for_helpers_.load(), std::reduce(helpers_wanted_by_.begin(), helpers_wanted_by_.end()));
  while (threads_.size() < wanted) {
    const auto thread = start_quiet_thread<&Crew::help>(*this, &cores_);
    if (!thread) break;
    pthread_detach(*thread);
    threads_.push_back(*thread);
  }
  wanted_ = std::min(wanted, static_cast<unsigned>(threads_.size()));
  return &works_.at(static_cast<std::size_t>(place - helpers_wanted_by_.begin()));
}

void Crew::end_copy(HostWork& work) {
  const std::scoped_lock lock(mutex_);
  helpers_wanted_by_.at(static_cast<std::size_t>(&work - works_.data())) = 0;
}

// Waking a thread takes the waker microseconds, so each wakes only two more.
void Crew::wake() {
  for (int calls = 0; calls < 2; ++calls) {
    unsigned awake = awake_.load();
    if (awake >= wanted_.load()) return;
    if (awake_.compare_exchange_strong(awake, awake + 1)) sem_post(&calls_);
  }
}

bool Crew::move_a_piece() {
  bool moved = false;
  for (HostWork& work : works_) moved = work.move_a_piece() || moved;
  return moved;
}

void Crew::help() {
  pthread_setname_np(pthread_self(), "cupool-copy");
  // If another thread takes a page away in mid-piece, the program's handler gets its turn.
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  sigaddset(&faults, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);

  // About what it costs to be woken, and enough to bridge the gap between two copies of a series.
  constexpr auto kLongestSpin = 150us;
  while (true) {
    if (sem_wait(&calls_) != 0) continue;
    wake();
    for (Nanoseconds sleep_at = deadline_in(kLongestSpin); monotonic_now() < sleep_at; spin_once()) {
      while (move_a_piece()) sleep_at = deadline_in(kLongestSpin);
    }
    --awake_;
  }
}

}  // namespace cupool
