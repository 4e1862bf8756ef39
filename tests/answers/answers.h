// Programs that work on the bare driver through something that its manual does not promise, or that a cache
// could break. Each checks itself, and must pass bare and preloaded, on a GPU and on the simulated driver.
#pragma once

#include <sys/wait.h>

#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/support/gpu.h"

using namespace std::chrono_literals;

inline std::map<std::string, void (*)()>& cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define CASE(name)                                                      \
  static void name();                                                   \
  static const bool name##_known = cases().emplace(#name, name).second; \
  static void name()

inline constexpr std::array kEveryKind{Memory::device, Memory::pinned, Memory::managed};

inline bool all_are(const void* start, std::size_t size, int value) {
  const auto* bytes = static_cast<const unsigned char*>(start);
  return bytes[0] == value && std::memcmp(bytes, bytes + 1, size - 1) == 0;
}

// Reads by a copy, so that it needs no room on the GPU.
inline bool holds_only(CUdeviceptr block, std::size_t size, int value, CUstream stream = nullptr) {
  std::vector<unsigned char> bytes(size, static_cast<unsigned char>(~value));
  OK(cuMemcpyDtoHAsync(bytes.data(), block, size, stream));
  OK(cuStreamSynchronize(stream));
  return all_are(bytes.data(), size, value);
}

inline int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// Runs in a process of its own, with a handle on its standard input.
inline constexpr const char* kImporterArgument = "--importer";
int import_and_look_around();
// Runs in a process of its own, and allocates as its standard input says.
inline constexpr const char* kOtherProcessArgument = "--other-process";
int carry_out_orders();
