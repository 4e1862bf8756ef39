// The basic ways in which the loads on managed memory use a block.
#pragma once

#include "tests/bench/managed_work.h"

struct Managed : Block {
  explicit Managed(std::size_t size) : Block{allocate(size, Memory::managed), size} {}
  ~Managed() { OK(cuMemFree(address)); }
  Managed(const Managed&) = delete;
  Managed& operator=(const Managed&) = delete;
};

inline void use_on_device(Work& work, Block& block) {
  work.kernel_writes(block);
  work.audit(block);
  work.wait();
}

inline void use_on_host(Work& work, Block& block) {
  work.host_writes(block);
  work.host_reads(block);
}

inline void use_as_input(Work& work, Block& block) {
  work.host_writes(block);
  work.kernel_reads(block);
  work.wait();
}

inline void use_as_output(Work& work, Block& block) {
  work.kernel_writes(block);
  work.wait();
  work.host_reads(block);
}

inline void use_both_ways(Work& work, Block& block) {
  work.host_writes(block);
  work.kernel_reads(block);
  use_as_output(work, block);
}

template <void (*use)(Work&, Block&)>
void temporary(Work& work, std::size_t bytes) {
  Managed block(bytes);
  use(work, block);
}
