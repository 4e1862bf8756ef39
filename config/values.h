// Sizes, durations and signals as people type them. Each format_* result parses back to the same value.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"

namespace cupool {

// what() says why the text was refused.
struct BadValue : std::runtime_error {
  using std::runtime_error::runtime_error;
};

bool means_on(std::string_view text);
bool means_off(std::string_view text);

Bytes parse_size(std::string_view text);
std::string format_size(Bytes bytes);

Quota parse_quota(std::string_view text);
std::string format_quota(const Quota& quota);

std::vector<BlockBatch> parse_batches(std::string_view text);
std::string format_batches(const std::vector<BlockBatch>& batches);

std::chrono::milliseconds parse_duration(std::string_view text);
std::string format_duration(std::chrono::milliseconds duration);

int parse_signal(std::string_view text);
std::string format_signal(int number);

}  // namespace cupool
