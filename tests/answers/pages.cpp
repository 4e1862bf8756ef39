// Forks, and what a program does to the host pages of a block.
#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>
#include <fstream>

#include "tests/answers/answers.h"

namespace {

// Tells a child that it may go on.
class Go {
 public:
  Go() { OK(pipe(ends_.data())); }
  ~Go() {
    for (const int end : ends_) close(end);
  }
  Go(const Go&) = delete;
  Go& operator=(const Go&) = delete;

  void give() const { EXPECT_EQ(write(ends_[1], "!", 1), 1); }
  void await() const {
    char sign = 0;
    EXPECT_EQ(read(ends_[0], &sign, 1), 1);
  }

 private:
  std::array<int, 2> ends_{};
};

void write_checkpoints(const std::function<pid_t()>& make_child) {
  for (const std::size_t size : {4 * kKiB, kMiB, 3 * kMiB, 16 * kMiB}) {
    for (int version = 1; version <= 5; ++version) {
      char* saved = pointer_to(allocate(size, Memory::pinned));
      std::memset(saved, version, size);
      const Go go;
      const pid_t writer = make_child();
      if (writer == 0) {
        go.await();
        const bool right = all_are(saved, size, version);
        std::memset(saved, 99, size);
        _exit(right ? 0 : 1);
      }
      OK(cuMemFreeHost(saved));
      // Enough to come round to the same place, and to fill a batch of clears.
      for (std::size_t used = 0; used < 10 * kMiB; used += std::max(size, 100 * kKiB)) {
        char* other = pointer_to(allocate(std::max(size, 100 * kKiB), Memory::pinned));
        std::memset(other, 50, size);
        OK(cuMemFreeHost(other));
      }
      char* next = pointer_to(allocate(size, Memory::pinned));
      std::memset(next, 60, size);
      go.give();
      OK(status_of(writer));
      EXPECT(all_are(next, size, 60));
      OK(cuMemFreeHost(next));
    }
  }
}

// Whether a shared mapping of the caller's has a page that starts with this value.
bool can_see(std::uint64_t secret) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("rw-s") == std::string::npos || line.find("(deleted)") == std::string::npos) continue;
    const CUdeviceptr end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    for (CUdeviceptr page = std::stoull(line, nullptr, 16); page < end; page += 4 * kKiB) {
      if (std::memcmp(pointer_to(page), &secret, sizeof(secret)) == 0) return true;
    }
  }
  return false;
}

long locked_kib() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmLck:")) return std::stol(line.substr(6));
  }
  return 0;
}

void expect_next_owners_unharmed(Memory kind, const std::function<void(void*, std::size_t)>& tamper) {
  const long locked = locked_kib();
  for (const std::size_t size : {kMiB, 4 * kMiB}) {
    for (int round = 0; round < 12; ++round) {
      char* block = pointer_to(allocate(size, kind));
      EXPECT(all_are(block, size, 0));
      std::memset(block, 5, size);
      EXPECT(holds_only(address_of(block), size, 5));
      tamper(block, size);
      OK(release(address_of(block), kind));
    }
  }
  EXPECT_EQ(locked_kib(), locked);
}

}  // namespace

CASE(a_forked_writer_keeps_its_checkpoint) { write_checkpoints(fork); }

CASE(a_writer_keeps_its_checkpoint_without_fork_handlers) {
  write_checkpoints([] { return static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)); });
}

CASE(a_child_sees_no_later_pinned_block) {
  constexpr std::size_t kLarge = 16 * kMiB;
  constexpr std::uint64_t kSecret = 0x7777'7777'7777'7777;
  allocate(2 * kMiB, Memory::pinned);
  for (const std::size_t size : {kLarge, kLarge, kKiB})
    OK(release(allocate(size, Memory::pinned), Memory::pinned));
  const Go go;
  const pid_t child = fork();
  if (child == 0) {
    go.await();
    _exit(can_see(kSecret) ? 1 : 0);
  }
  for (const std::size_t size : {kLarge, 2 * kMiB, 64 * kKiB})
    std::memset(pointer_to(allocate(size, Memory::pinned)), 0x77, size);
  go.give();
  OK(status_of(child));
}

CASE(protection_ends_with_the_block) {
  for (const Memory kind : {Memory::pinned, Memory::managed}) {
    for (const int rights : {PROT_READ, PROT_NONE})
      expect_next_owners_unharmed(
          kind, [rights](void* block, std::size_t size) { OK(mprotect(block, size, rights)); });
  }
}

CASE(locks_and_dropped_pages_end_with_the_block) {
  expect_next_owners_unharmed(Memory::pinned,
                              [](void* block, std::size_t size) { syscall(SYS_mlock, block, size); });
  for (const int advice : {MADV_DONTNEED, MADV_REMOVE})
    expect_next_owners_unharmed(Memory::pinned,
                                [advice](void* block, std::size_t size) { madvise(block, size, advice); });
}

CASE(advice_on_forks_ends_with_the_block) {
  expect_next_owners_unharmed(Memory::pinned,
                              [](void* block, std::size_t size) { OK(madvise(block, size, MADV_DONTFORK)); });
  char* block = pointer_to(allocate(4 * kMiB, Memory::pinned));
  std::memset(block, 1, 4 * kMiB);
  const pid_t child = fork();
  if (child == 0) _exit(all_are(block, 4 * kMiB, 1) ? 0 : 1);
  OK(status_of(child));
}
