// The worker of the stage `pairs`. A request is "KIND BYTES COMPANY", and the answer the mean time to
// allocate and free, or for the kind `upload`, of a blocking copy. A block is `alone`, `beside` one small
// block, `among` many of its size, beside another thread's `kernels`, or on a card that is `shared` with busy
// processes.
//
// bench_pairs once  makes one small allocation and ends
// bench_pairs busy  keeps the GPU full until its input ends
#include <algorithm>
#include <optional>
#include <random>
#include <sstream>

#include "tests/bench/sampling.h"
#include "tests/support/gpu.h"

namespace {

using namespace std::chrono_literals;

// Fills the GPU with one kernel after another while it exists.
class BusyGpu {
 public:
  ~BusyGpu() {
    done_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> done_ = false;
  std::thread thread_ = in_thread([this] {
    const Kernels kernels;
    CUstream stream = create_stream();
    while (!done_) {
      for (int queued = 0; queued < 2; ++queued) kernels.delay_everywhere(stream, 500us);
      OK(cuStreamSynchronize(stream));
    }
    OK(cuStreamDestroy(stream));
  });
};

template <typename Operation>
Answer settled_time(Operation operation) {
  // A block is cached from its third use on, and the batches of small ones take some more to settle.
  const auto settled = Clock::now() + 5ms;
  for (int round = 0; round < 3 || Clock::now() < settled; ++round) operation();
  return {mean_time(1, operation, 25ms)};
}

// The live blocks are of the same size, as far as that fits, and each step replaces one at random.
Answer among_live_blocks(Memory kind, std::size_t bytes) {
  std::vector<CUdeviceptr> live(std::clamp<std::size_t>(32 * kMiB / bytes, 2, 1000));
  for (CUdeviceptr& block : live) block = allocate(bytes, kind);
  std::minstd_rand random;
  Answer answer = settled_time([&] {
    CUdeviceptr& block = live[random() % live.size()];
    OK(release(block, kind));
    block = allocate(bytes, kind);
  });
  for (const CUdeviceptr block : live) OK(release(block, kind));
  return answer;
}

Answer upload(std::size_t bytes) {
  const std::vector<char> pageable(bytes, 1);
  const CUdeviceptr block = allocate(bytes);
  Answer answer = settled_time([&] { OK(cuMemcpyHtoD(block, pageable.data(), bytes)); });
  OK(cuMemFree(block));
  return answer;
}

Answer answer_to(const std::string& request) {
  std::string kind_name;
  std::size_t bytes = 0;
  std::string company;
  std::istringstream(request) >> kind_name >> bytes >> company;
  const Memory kind = kind_name == "managed"  ? Memory::managed
                      : kind_name == "pinned" ? Memory::pinned
                                              : Memory::device;

  if (company == "among" && kind_name != "upload") return among_live_blocks(kind, bytes);
  // It keeps the driver's page in use, which is the driver's best case.
  const CUdeviceptr small = company != "alone" ? allocate(1, kind) : 0;
  std::optional<BusyGpu> busy;
  if (company == "kernels") busy.emplace();
  Answer answer =
      kind_name == "upload" ? upload(bytes) : settled_time([&] { OK(release(allocate(bytes, kind), kind)); });
  busy.reset();
  if (small != 0) OK(release(small, kind));
  return answer;
}

}  // namespace

int main(int count, char** arguments) {
  const std::string mode = count > 1 ? arguments[1] : "";
  use_primary_context();
  if (mode == "once") {
    print_answer(std::to_string(cuMemFree(allocate(4))), {});
    return 0;
  }
  std::optional<BusyGpu> busy;
  if (mode == "busy") busy.emplace();
  answer_requests([](const std::string& request) {
    Answer answer = answer_to(request);
    OK(cuCtxSynchronize());
    return answer;
  });
}
