// What the loads on managed memory do to a block: the host or a kernel writes all of it, or checks all of it.
#pragma once

#include <algorithm>
#include <cstring>

#include "tests/awkward/driver.h"

// Unlike the test kernels, these use the whole GPU, so that a block whose pages are in place costs little.
inline constexpr const char* kWideKernels = R"(
.version 7.0
.target sm_70
.address_size 64

// Each thread takes one 16-byte piece. With `errors` null it writes `value` to every word. Otherwise it adds
// one to *errors if a word differs. The bits of `disguise` are flipped in `data`.
.visible .entry write_or_check(.param .u64 data, .param .u64 pieces, .param .u32 value, .param .u64 errors,
                               .param .u64 disguise) {
  .reg .u64 %at, %pieces, %errors, %index; .reg .u32 %value, %block, %width, %thread, %word<4>; .reg .pred %test;
  ld.param.u64 %at, [data];
  ld.param.u64 %index, [disguise];
  xor.b64 %at, %at, %index;
  ld.param.u64 %pieces, [pieces];
  ld.param.u32 %value, [value];
  ld.param.u64 %errors, [errors];
  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %thread, %block, %width, %thread;
  cvt.u64.u32 %index, %thread;
  setp.ge.u64 %test, %index, %pieces;
  @%test ret;
  mad.lo.u64 %at, %index, 16, %at;
  setp.eq.u64 %test, %errors, 0;
  @%test st.v4.u32 [%at], {%value, %value, %value, %value};
  @%test ret;
  ld.v4.u32 {%word0, %word1, %word2, %word3}, [%at];
  setp.ne.u32 %test, %word0, %value;
  setp.ne.or.u32 %test, %word1, %value, %test;
  setp.ne.or.u32 %test, %word2, %value, %test;
  setp.ne.or.u32 %test, %word3, %value, %test;
  @%test red.add.u32 [%errors], 1;
  ret;
}
)";
// Sizes are multiples of what one thread takes.
inline constexpr std::size_t kPieceBytes = 16;

struct Block {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  unsigned char value = 0;  // What every byte was last set to.
};

class Work {
 public:
  Work() {
    if (simulated_) return;
    CUmodule module = nullptr;
    OK(cuModuleLoadData(&module, kWideKernels));
    OK(cuModuleGetFunction(&write_or_check_, module, "write_or_check"));
  }

  [[nodiscard]] CUstream stream() const { return stream_; }
  void wait() const { OK(cuStreamSynchronize(stream_)); }
  // `place` is a device, or CU_DEVICE_CPU.
  void prefetch(const Block& block, CUdevice place) const {
    OK(cuMemPrefetchAsync(block.address, block.bytes, location_of(place), 0, stream_));
  }

  void host_writes(Block& block) {
    std::memset(pointer_to(block.address), block.value = next_value(), block.bytes);
  }
  void host_reads(const Block& block) {
    const char* first = pointer_to(block.address);
    // Each byte equals the next one. memcmp is fast however this file is compiled.
    const bool uniform = std::memcmp(first, first + 1, block.bytes - 1) == 0;
    if (!uniform || static_cast<unsigned char>(*first) != block.value) ++host_errors_;
  }
  void kernel_writes(Block& block) {
    block.value = next_value();
    if (!simulated_) return launch(block, block.bytes, 0);
    OK(cuMemsetD32Async(block.address, word_of(block), block.bytes / sizeof(std::uint32_t), stream_));
  }
  void kernel_reads(const Block& block) const { kernel_reads_the_start(block, block.bytes); }
  void kernel_reads_the_start(const Block& block, std::size_t bytes) const {
    if (!simulated_) return launch(block, bytes, kernel_errors_.address());
    test_kernels_.verify(stream_, block.address, bytes / sizeof(std::uint32_t), word_of(block),
                         kernel_errors_.address());
  }
  void kernel_reads_unnamed(const Block& block) const {
    simulated_ ? kernel_reads(block) : launch(block, block.bytes, kernel_errors_.address(), UINT64_MAX);
  }

  // For bytes that the load itself never reads. They are checked only in a step that is not timed.
  void audit(const Block& block) const {
    if (auditing_) kernel_reads(block);
  }
  // Runs that step. Ends the process if any of its checks has failed so far.
  template <typename Step>
  void check_every_byte(Step step) {
    auditing_ = true;
    step();
    auditing_ = false;
    wait();
    EXPECT_EQ(host_errors_ + kernel_errors_.get(), 0);
  }

 private:
  static std::uint32_t word_of(const Block& block) { return block.value * 0x01010101U; }
  // Never 0 and never the last one, so that neither a new page nor a stale one passes a check.
  unsigned char next_value() { return value_ = static_cast<unsigned char>(value_ % UINT8_MAX + 1); }

  void launch(Block block, std::size_t bytes, CUdeviceptr errors, std::uint64_t disguise = 0) const {
    constexpr unsigned kThreads = 256;
    std::uint64_t pieces = bytes / kPieceBytes;
    std::uint32_t word = word_of(block);
    block.address ^= disguise;
    std::array<void*, 5> arguments{&block.address, &pieces, &word, &errors, &disguise};
    // A launch on part of a large block is no narrower than one that covers such a block in a loop.
    constexpr std::size_t kThreadsOfALoop = 65536;
    const std::size_t threads =
        std::max<std::size_t>(pieces, std::min(block.bytes / kPieceBytes, kThreadsOfALoop));
    const auto width = static_cast<unsigned>((threads + kThreads - 1) / kThreads);
    OK(cuLaunchKernel(write_or_check_, width, 1, 1, kThreads, 1, 1, 0, stream_, arguments.data(), nullptr));
  }

  // The simulated driver runs only the test kernels.
  bool simulated_ = look_up<void()>("sim_calls") != nullptr;
  Kernels test_kernels_;
  CUfunction write_or_check_ = nullptr;
  CUstream stream_ = create_stream();
  SharedWord kernel_errors_;
  long long host_errors_ = 0;
  unsigned char value_ = 0;
  bool auditing_ = false;
};
