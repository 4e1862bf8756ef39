// Large pageable copies beside other threads, waiting kernels and signals.
#include <semaphore.h>

#include <csignal>

#include "tests/answers/answers.h"

namespace {

constexpr std::size_t kBytes = 16 * kMiB;
// Enough for cupool to have started staging, and to have tried the driver's way too.
constexpr int kCopies = 40;

CUstream create_blocking_stream() {
  CUstream stream = nullptr;
  OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  return stream;
}

// The other thread pauses for times around that of a copy, so that its fills meet every phase of one.
void copy_beside_fills(CUstream copies_on, CUstream fills_on) {
  const CUdeviceptr block = allocate(kBytes);
  std::vector<unsigned char> bytes(kBytes);
  std::atomic<bool> done = false;
  std::thread filler = in_thread([&] {
    for (unsigned step = 0; !done; ++step) {
      OK(cuMemsetD8Async(block, static_cast<unsigned char>(step % 100), kBytes, fills_on));
      std::this_thread::sleep_for(std::chrono::microseconds(100 << step % 7));
    }
  });
  for (int copy = 0; copy < kCopies; ++copy) {
    if (copy % 2 == 0) {
      std::memset(bytes.data(), 200, kBytes);
      OK(copies_on == nullptr ? cuMemcpyHtoD(block, bytes.data(), kBytes)
                              : cuMemcpyHtoDAsync(block, bytes.data(), kBytes, copies_on));
    }
    OK(copies_on == nullptr ? cuMemcpyDtoH(bytes.data(), block, kBytes)
                            : cuMemcpyDtoHAsync(bytes.data(), block, kBytes, copies_on));
    EXPECT(all_are(bytes.data(), kBytes, bytes[0]));
  }
  done = true;
  filler.join();
  OK(cuMemFree(block));
}

sem_t stopped;
std::atomic<unsigned> collections = 0;

void stop_for_the_collector(int /*signal*/) {
  const unsigned before = collections;
  sem_post(&stopped);
  const timespec pause{0, 50'000};
  while (collections == before) nanosleep(&pause, nullptr);
}

}  // namespace

CASE(a_copy_is_whole_on_the_default_stream) { copy_beside_fills(nullptr, nullptr); }

CASE(a_copy_is_whole_on_a_stream_that_threads_share) {
  CUstream stream = create_stream();
  copy_beside_fills(stream, stream);
}

CASE(a_copy_is_whole_for_streams_that_synchronize_with_its_own) {
  copy_beside_fills(nullptr, create_blocking_stream());
  copy_beside_fills(create_blocking_stream(), nullptr);
}

// The other thread sees the first bytes arrive, so what it orders after the stream comes after the whole
// copy.
CASE(a_copy_is_whole_for_events_and_synchronizations) {
  constexpr std::size_t kLonger = 4 * kBytes;
  const CUdeviceptr block = allocate(kLonger);
  std::vector<unsigned char> bytes(kLonger);
  CUstream side = create_stream();
  CUevent event = create_event();
  for (int copy = 0; copy < 12; ++copy) {
    OK(cuMemsetD8(block, 1, kLonger));
    OK(cuCtxSynchronize());
    std::memset(bytes.data(), 0, kLonger);
    std::thread writer = in_thread([&] {
      while (*static_cast<volatile unsigned char*>(&bytes[kMiB]) == 0) std::this_thread::yield();
      OK(copy % 2 == 0 ? cuEventRecord(event, nullptr) : cuStreamSynchronize(nullptr));
      OK(cuStreamWaitEvent(side, event, 0));
      OK(cuMemsetD8Async(block, 2, kLonger, side));
      OK(cuStreamSynchronize(side));
    });
    OK(cuMemcpyDtoH(bytes.data(), block, kLonger));
    writer.join();
    EXPECT(all_are(bytes.data(), kLonger, 1));
  }
}

CASE(two_threads_uploads_do_not_mix) {
  const CUdeviceptr block = allocate(kBytes);
  const auto upload_and_check = [block](unsigned char value) {
    const std::vector<unsigned char> mine(kBytes, value);
    std::vector<unsigned char> back(kBytes);
    for (int copy = 0; copy < kCopies / 2; ++copy) {
      OK(cuMemcpyHtoD(block, mine.data(), kBytes));
      OK(cuMemcpyDtoH(back.data(), block, kBytes));
      EXPECT(all_are(back.data(), kBytes, back[0]));
    }
  };
  std::thread other = in_thread([&] { upload_and_check(1); });
  upload_and_check(2);
  other.join();
}

CASE(an_upload_waits_for_no_other_streams_kernels) {
  const Kernels kernels;
  const SharedWord flag;
  const CUdeviceptr block = allocate(kBytes + 1);
  const std::vector<unsigned char> bytes(kBytes + 1, 3);
  std::array<CUstream, 8> streams{};
  for (CUstream& stream : streams) stream = create_stream();
  for (int round = 0; round < 8; ++round) {
    flag.set(0);
    for (CUstream stream : streams) {
      kernels.spin(stream, flag.address());
      kernels.spin(stream, flag.address());
    }
    // The odd size ends in a chunk of one byte.
    for (const std::size_t size : {kBytes, kBytes + 1}) OK(cuMemcpyHtoD(block, bytes.data(), size));
    for (CUstream stream : streams) EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    flag.set(1);
    OK(cuCtxSynchronize());
  }
  EXPECT(holds_only(block, kBytes + 1, 3));
}

CASE(a_collector_can_stop_every_thread) {
  sem_init(&stopped, 0, 0);
  struct sigaction action {};
  action.sa_handler = &stop_for_the_collector;
  action.sa_flags = SA_RESTART;
  OK(sigaction(SIGUSR1, &action, nullptr));
  const CUdeviceptr block = allocate(kBytes);
  std::atomic<bool> done = false;
  std::atomic<int> copies = 0;
  std::array threads{in_thread([&] {
                       std::vector<unsigned char> bytes(kBytes);
                       for (; !done; ++copies)
                         OK(copies % 2 == 0 ? cuMemcpyHtoD(block, bytes.data(), kBytes)
                                            : cuMemcpyDtoH(bytes.data(), block, kBytes));
                     }),
                     in_thread([&] {
                       CUstream stream = create_stream();
                       const CUdeviceptr word = allocate(4);
                       while (!done) {
                         OK(cuMemsetD8Async(word, 0, 4, stream));
                         OK(cuStreamSynchronize(stream));
                       }
                     })};
  while (collections < 300 || copies < kCopies) {
    for (std::thread& thread : threads) OK(pthread_kill(thread.native_handle(), SIGUSR1));
    for (std::size_t answered = 0; answered < threads.size();) answered += sem_wait(&stopped) == 0 ? 1U : 0U;
    ++collections;
    sleep_ms(1);
  }
  done = true;
  for (std::thread& thread : threads) thread.join();
}
