// What a program has made so far, by the number in its name. The tables never move, so threads need no lock
// for objects that the model gives to one of them.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "tests/differential/interpreter/operation.h"
#include "tests/support/gpu.h"

// More than the model allows of any kind of object.
inline constexpr std::size_t kNames = 32;

enum class Place : std::uint8_t { device, pinned, managed, pageable };

struct Block {
  CUdeviceptr address = 0;
  std::size_t size = 0;
  Place place = Place::device;

  [[nodiscard]] bool on_host() const { return place == Place::pinned || place == Place::pageable; }
};

struct Context {
  // Makes what kernels need in the current context.
  Context();
  // Lets every kernel end that waits for the host.
  void open_gate();

  CUcontext handle = nullptr;
  Kernels kernels;
  // Kernels wait for this word, and each opening moves on to the next. It lies in registered memory, which
  // disturbs no allocator.
  std::uint32_t* gate = nullptr;
};

inline std::array<Block, kNames> blocks;
inline std::array<std::optional<Context>, kNames> contexts;
inline std::array<CUstream, kNames> streams;
// Whether any line so far has named that kind of block.
inline std::atomic<bool> uses_pinned = false;
inline std::atomic<bool> uses_portable = false;

inline Block& block_of(const Operation& operation, const std::string& key = "block") {
  return blocks.at(operation.number(key));
}
inline Context& context_of(const Operation& operation) {
  return contexts.at(operation.number("context")).value();
}

inline CUstream stream_of(const Operation& operation) {
  if (operation.word("stream") == "per-thread") return CU_STREAM_PER_THREAD;
  return operation.word("stream") == "legacy" ? nullptr : streams.at(operation.number("stream"));
}

// The bytes that an operation names: `size` of them, cut into `rows` that each end in a `gap`.
struct Shape {
  Shape(const Operation& operation, const Block& block)
      : size(operation.number("size", block.size)),
        rows(operation.number("rows", 1)),
        pitch(size / rows),
        width(pitch - operation.number("gap")) {}
  std::size_t size;
  std::size_t rows;
  std::size_t pitch;
  std::size_t width;
};

// "all N" if every byte is N, and otherwise "mixed" and a hash.
std::string describe_bytes(const char* bytes, std::size_t size);
// One value, or with `pattern`, bytes that also depend on their place.
void write_bytes(const Block& block, unsigned char value, bool pattern);

// Has the process that the operation names perform it.
std::string perform_elsewhere(const Operation& operation);
// Performs what arrives on a socket, until that closes.
[[noreturn]] void serve_operations(int socket);
inline constexpr const char* kImporterArgument = "--importer";
