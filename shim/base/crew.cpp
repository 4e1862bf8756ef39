#include "shim/base/crew.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <csignal>
#include <memory>
#include <utility>

#include "pool/base/spin_lock.h"
#include "shim/base/cores.h"
#include "shim/base/process.h"
#include "shim/base/signals_held.h"
#include "shim/base/worker.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

// Beyond this many, the kernel's locks and the memory's bandwidth leave nothing to gain.
constexpr unsigned kEnoughHelpers = 15;
// A look costs a few microseconds.
constexpr auto kBetweenLooks = 5ms;
// About what it costs to be woken, and enough to bridge the gap between two jobs of a series.
constexpr auto kLongestSpin = 150us;

// The setting and the quota count the caller as one.
std::size_t most_helpers() {
  return beyond(std::min(settings().copy_threads.value_or(kEnoughHelpers + 1), cores_in_quota()), 1);
}

Nanoseconds cpu_time_of(pthread_t thread) {
  clockid_t clock{};
  timespec time{};
  if (pthread_getcpuclockid(thread, &clock) == 0) clock_gettime(clock, &time);
  return in_nanoseconds(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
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
    : node_cores_(cores_of_node(node)), key_rights_(key_rights()), helpers_(most_helpers()) {
  sem_init(&calls_, 0, 0);
}

void Crew::look_at_the_cores() {
  cpu_set_t cores = cores_for_helpers(node_cores_);
  // On the caller's own core, a helper would only take turns with it.
  CPU_CLR(static_cast<std::size_t>(sched_getcpu()), &cores);
  if (!CPU_EQUAL(&cores, &cores_) && count_of(cores) != 0) {
    cores_ = cores;
    for (unsigned at = 0; at < started_; ++at)
      pthread_setaffinity_np(helpers_[at].thread, sizeof(cores_), &cores_);
  }
  room_for_helpers_ = std::min(static_cast<unsigned>(helpers_.size()), count_of(cores));
  next_look_ = deadline_in(kBetweenLooks);
}

unsigned Crew::room_for_helpers() {
  if (key_rights() != key_rights_) return 0;
  if (monotonic_now() >= next_look_) {
    // The last answer will do while another thread looks.
    const SignalsHeld held(all_signals_but_faults());
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && monotonic_now() >= next_look_) look_at_the_cores();
  }
  return room_for_helpers_;
}

Pieces* Crew::begin_job(Need need) {
  const LockedWithoutSignals lock(mutex_);
  const auto place = std::ranges::find(needs_, 0U, &Need::helpers);
  if (place == needs_.end()) return nullptr;
  *place = need;
  unsigned wanted = 0;
  for (const Need& each : needs_) wanted = std::min(wanted + each.helpers, room_for_helpers_.load());
  for (; started_ < wanted; ++started_) {
    Helper& helper = helpers_[started_];
    helper.crew = this;
    const auto thread = start_quiet_thread<&Helper::run>(helper, &cores_);
    if (!thread) break;
    pthread_detach(helper.thread = *thread);
  }
  wanted_ = std::min(wanted, started_.load());
  insisting_jobs_ += need.insists ? 1 : 0;
  in_a_series_ = monotonic_now() < last_job_ended_at_ + in_nanoseconds(kLongestSpin);
  return &jobs_.at(static_cast<std::size_t>(place - needs_.begin()));
}

void Crew::end_job(Pieces& pieces) {
  const LockedWithoutSignals lock(mutex_);
  const Need need = std::exchange(needs_.at(static_cast<std::size_t>(&pieces - jobs_.data())), {});
  insisting_jobs_ -= need.insists ? 1 : 0;
  last_job_ended_at_ = monotonic_now();
}

// Waking a thread takes the waker microseconds, so each wakes only two more.
void Crew::wake() {
  for (int calls = 0; calls < 2; ++calls) {
    unsigned awake = awake_.load();
    if (awake >= wanted_.load()) return;
    if (awake_.compare_exchange_strong(awake, awake + 1)) sem_post(&calls_);
  }
}

// A helper that has lost its core in mid-piece may not get it back for milliseconds. The caller has nothing
// to do without that piece, so the helper finishes it on the caller's core.
void Crew::lend_core_to_stalled_helpers() {
  bool lends = false;
  for (unsigned at = 0; at < started_; ++at) {
    Helper& helper = helpers_[at];
    if (!helper.at_work) continue;
    const Nanoseconds cpu_time = cpu_time_of(helper.thread);
    if (helper.cpu_time_seen.exchange(cpu_time) == cpu_time) {
      cpu_set_t own{};
      CPU_SET(static_cast<std::size_t>(sched_getcpu()), &own);
      pthread_setaffinity_np(helper.thread, sizeof(own), &own);
      helper.is_on_loaned_core = true;
    }
    lends = lends || helper.is_on_loaned_core;
  }
  // A yield may come straight back, so this sleeps, for about the time of a piece.
  if (lends) nap(10us);
}

void Crew::work_or_wait(Pieces& pieces, Nanoseconds& idle_since) {
  // Several times what a piece takes whose pages are in memory.
  constexpr auto kBetweenChecks = 40us;
  if (pieces.do_a_piece()) {
    idle_since = 0;
  } else if (idle_since == 0) {
    idle_since = monotonic_now();
  } else if (monotonic_now() > idle_since + in_nanoseconds(kBetweenChecks)) {
    lend_core_to_stalled_helpers();
    idle_since = 0;
  } else {
    spin_once();
  }
}

void Crew::settle(Pieces& pieces) {
  pieces.close();
  for (Nanoseconds idle_since = 0; !pieces.is_settled();) work_or_wait(pieces, idle_since);
}

bool Crew::do_a_piece(Helper& helper) {
  bool did = false;
  helper.at_work.store(true, std::memory_order_relaxed);
  for (Pieces& job : jobs_) did = job.do_a_piece() || did;
  helper.at_work.store(false, std::memory_order_relaxed);
  if (helper.is_on_loaned_core.load(std::memory_order_relaxed) && helper.is_on_loaned_core.exchange(false)) {
    std::unique_lock lock(mutex_);
    const cpu_set_t cores = cores_;
    lock.unlock();
    sched_setaffinity(0, sizeof(cores), &cores);
  }
  return did;
}

bool Crew::has_pieces_to_come() const { return std::ranges::any_of(jobs_, &Pieces::has_more); }

void Crew::help(Helper& helper) {
  pthread_setname_np(pthread_self(), "cupool-copy");
  // If another thread takes a page away in mid-piece, the program's handler gets its turn.
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  sigaddset(&faults, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);

  while (true) {
    if (sem_wait(&calls_) != 0) continue;
    // Helpers that come too late would otherwise go on waking each other.
    if (has_pieces_to_come()) wake();
    Nanoseconds sleep_at = deadline_in(kLongestSpin);
    do {
      if (insisting_jobs_ == 0) sched_yield();
      while (do_a_piece(helper)) sleep_at = deadline_in(kLongestSpin);
      spin_once();
    } while ((in_a_series_ || has_pieces_to_come()) && monotonic_now() < sleep_at);
    --awake_;
  }
}

void share_out(std::uint64_t count, unsigned node, unsigned helpers,
               const std::function<void(std::uint64_t)>& task) {
  // A handler that jumped away would leave the helpers at work.
  const SignalsHeld held(all_signals_but_faults());
  Pieces::Job job{[&task](auto /*chunk*/, std::uint64_t piece) { return task(piece), true; }, 1, count};
  Crew* crew = helpers != 0 ? &Crew::of_node(node) : nullptr;
  Pieces* pieces = crew != nullptr ? crew->begin_job({helpers, true}) : nullptr;
  if (pieces == nullptr) {
    for (std::uint64_t piece = 0; piece < count; ++piece) task(piece);
    return;
  }
  pieces->open(std::move(job));
  pieces->allow(1);
  crew->wake();
  while (pieces->do_a_piece()) {
  }
  crew->settle(*pieces);
  crew->end_job(*pieces);
}

}  // namespace cupool
