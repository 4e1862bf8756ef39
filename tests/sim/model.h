// A simulated libcuda.so.1: devices with a capacity, contexts, pending work and injected failures.
//
// Device memory is host memory. Queued work runs when any thread next enters the driver, once what it waits
// for has happened. tests/data/conformance.txt, recorded on a GPU, keeps the model honest.
#pragma once

#define CUDA_ENABLE_DEPRECATED
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#define SIM_EXPORT extern "C" [[gnu::visibility("default")]]

namespace sim {

constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

inline constexpr std::size_t kPage = 2 << 20;
inline constexpr std::size_t kHostPage = 4096;

struct Queue;
// A place in a stream's work.
using Point = std::pair<std::shared_ptr<Queue>, std::uint64_t>;
using Points = std::vector<Point>;
// Says whether the work is done.
using Work = std::function<bool()>;

struct Context {
  int device = 0;
  bool primary = false;
  bool alive = false;
  int references = 0;
  unsigned flags = 0;
  unsigned long long id = 0;
  CUresult fault = CUDA_SUCCESS;
  Context* green_parent = nullptr;
  Points fence;
  std::uint64_t fences = 0;
  int hogs = 0;  // Running kernels that fill the GPU.

  Context* owner() { return green_parent != nullptr ? green_parent : this; }
};

struct Capture {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread;
  bool invalidated = false;
  std::vector<Work> graph;
};

struct Queue {
  Context* context = nullptr;
  unsigned long long id = 0;
  bool blocking = true;
  std::deque<Work> work;
  std::uint64_t done = 0;
  std::uint64_t fences_seen = 0;
  std::uint64_t uploads_end = 0;  // The value of `done` once its last upload by the copy engine has run.
  std::optional<Capture> capture;
};

// What the program has said of one host page of managed memory. A place is a device, or CU_DEVICE_CPU.
struct PageHints {
  bool read_mostly = false;
  int preferred = CU_DEVICE_INVALID;
  int last_prefetch = CU_DEVICE_INVALID;
  std::set<int> accessed_by;
};

struct MemoryPool;

// One mapping of the driver's: a large allocation, or a page of small ones.
struct Mapping {
  Mapping(std::size_t bytes, std::size_t& used_bytes, bool shared);
  // A block of a pool, which has the memory.
  Mapping(MemoryPool& its_pool, char* start, std::size_t bytes);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  char* base = nullptr;
  std::size_t size;
  std::size_t filled = 0;
  std::size_t& used;
  unsigned long long id;
  MemoryPool* pool = nullptr;
  int file = -1;                   // Once exported.
  bool portable = false;           // As its first block is, and then every block in it is said to be.
  bool has_managed_pages = false;  // On a device.
  std::map<CUdeviceptr, PageHints> hints;
};

enum class Kind : std::uint8_t { device, pinned, registered, managed, stream_ordered, imported };

struct Allocation {
  Kind kind = Kind::device;
  std::size_t size = 0;
  Context* context = nullptr;
  unsigned flags = 0;
  unsigned sync_memops = 0;
  unsigned long long id = 0;
  std::shared_ptr<Mapping> mapping;

  [[nodiscard]] bool on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
};
using Allocations = std::map<CUdeviceptr, Allocation>;

// A default pool. It takes memory in pieces, and what is freed keeps its bytes until its piece goes
// back.
struct MemoryPool {
  static constexpr std::size_t kPiece = 16 * kPage;

  [[nodiscard]] std::size_t reserved() const { return pieces.size() * kPiece; }

  bool is_pinned = false;
  char* addresses = nullptr;
  std::set<std::size_t> pieces;
  std::map<std::size_t, std::size_t> blocks;  // Their sizes, by offset.
  std::size_t threshold = 0;
  std::size_t used = 0;
  std::size_t most_used = 0;
  std::size_t most_reserved = 0;
};

struct Device {
  Context primary;
  MemoryPool pool;
  std::size_t own_use = 0;
  std::size_t* shared_use = nullptr;  // With SIM_CARD, that of all processes on the card.

  std::size_t& used() { return shared_use != nullptr ? *shared_use : own_use; }
  // Managed memory can take the device beyond its capacity.
  std::size_t free_bytes();
};

struct World {
  World();
  std::mutex mutex;
  int process = 0;  // That called cuInit.
  std::size_t capacity;
  std::size_t pinned_used = 0;
  MemoryPool pinned_pool{.is_pinned = true};
  std::vector<Device> devices;
  std::deque<Context> contexts;
  Allocations allocations;
  // Freed on a stream. The memory is back only at the next synchronization.
  std::vector<std::shared_ptr<Mapping>> awaiting_synchronization;
  std::map<std::tuple<Context*, Kind, unsigned>, std::weak_ptr<Mapping>> open_pages;
  // Places under 2 MiB that were freed, by their size too. They keep their bytes while their page is in use.
  std::multimap<std::tuple<Context*, Kind, unsigned, std::size_t>,
                std::pair<std::weak_ptr<Mapping>, CUdeviceptr>>
      holes;
  std::vector<std::shared_ptr<Queue>> busy;
  std::map<CUstream, std::shared_ptr<Queue>> streams;
  std::map<std::pair<Context*, std::thread::id>, std::shared_ptr<Queue>> default_streams;
  std::vector<std::shared_ptr<Queue>> capturing;
  std::map<CUevent, std::pair<Context*, Points>> events;
  std::map<unsigned long long, std::vector<Work>> graphs;  // An executable one has its source's number.
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Mapping>> physical_memory;
  std::map<std::string, long> calls;
  std::map<std::pair<std::thread::id, std::string>, long> calls_by_thread;
  unsigned long long next_id = 1;
  int frees_waiting = 0;
};

World& world();
long setting(const char* variable, long otherwise);
// NOLINTNEXTLINE(performance-no-int-to-ptr)
inline char* pointer_to(CUdeviceptr address) { return reinterpret_cast<char*>(address); }
template <typename Handle>
Handle handle_for(unsigned long long number) {
  return reinterpret_cast<Handle>(pointer_to(number));
}

struct Thread {
  std::array<Context*, 16> stack{};
  std::size_t depth = 0;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool in_callback = false;

  [[nodiscard]] Context* current() const { return depth != 0 ? stack.at(depth - 1) : nullptr; }
};
inline thread_local Thread this_thread;

// What a call checks before it looks at its arguments.
enum Needs : unsigned {
  kNothing = 0,
  kContext = 1,
  kHealth = 2,         // Fails after a kernel fault or a reset.
  kNoCapture = 4,      // Is unsafe during a capture.
  kNoFreeWaiting = 8,  // Blocks while another thread's free waits for the GPU.
  kAllocating = kContext | kHealth | kNoCapture | kNoFreeWaiting
};

// One entry into the driver. Holds the lock, except while it waits.
class Call {
 public:
  Call(const char* name, unsigned needs);
  [[nodiscard]] CUresult refusal() const { return refusal_; }
  void wait_until(const std::function<bool()>& done);
  CUresult wait_for(Context* context);

 private:
  CUresult admit(const char* name, unsigned needs);
  std::unique_lock<std::mutex> lock_;
  CUresult refusal_;
};

#define SIM_ENTER(needs)           \
  sim::Call call(__func__, needs); \
  if (call.refusal() != CUDA_SUCCESS) return call.refusal()

#define SIM_QUEUE(stream)              \
  const auto queue = queue_of(stream); \
  if (queue == nullptr) return CUDA_ERROR_INVALID_HANDLE

// For a call that queues work.
#define SIM_WORK_QUEUE(stream) \
  SIM_QUEUE(stream);           \
  if (queue->capture && queue->capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED

inline Context* current_owner() { return this_thread.current()->owner(); }
inline Device& current_device() {
  return world().devices.at(static_cast<std::size_t>(current_owner()->device));
}
CUresult health_of(Context* context);
// Invalidates the captures that `affects`, and says whether there were any.
bool invalidate_captures(const std::function<bool(const Queue&)>& affects);

std::shared_ptr<Queue> queue_of(CUstream stream);
void enqueue(const std::shared_ptr<Queue>& queue, Work work);
// The legacy stream follows the blocking streams, and they follow it.
void follow_blocking_streams(const std::shared_ptr<Queue>& queue);
// For work that goes the way of kernels. If every connection has work queued, it comes behind that of one.
void wait_for_a_connection(const std::shared_ptr<Queue>& queue);
void run_ready_work();
Points end_of(Context* context);
bool reached(const Points& points);

Allocations::iterator allocation_at(CUdeviceptr address);
bool is_allocated(CUdeviceptr address, std::size_t size);
// Raises the signal that sim_raise_in() has asked for.
void raise_if_asked(const char* name);
// For managed memory.
void move_pages(CUdeviceptr address, std::size_t size, bool to_device);
Work lasting(std::chrono::nanoseconds length);
Work touching(Context* context, CUdeviceptr address, std::size_t size, std::function<void()> action);
CUresult allocate(Kind kind, std::size_t size, unsigned flags, CUdeviceptr* out, CUmemoryPool pool = nullptr);
void destroy_context(Context* context);
// Null if there is no room for it. A null handle names the current device's pool.
std::shared_ptr<Mapping> take_from_pool(CUmemoryPool handle, std::size_t requested);
// What a synchronization does to memory that was freed on a stream.
void release_after_synchronization();

}  // namespace sim
