// Small text helpers for anything that people type or read.
#pragma once

#include <string>
#include <string_view>

#include "config/settings.h"

namespace cupool {

// Strips white space, line ends and matching quotes.
std::string_view unwrap(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
// Replaces control characters, so that foreign text cannot drive a terminal.
std::string printable(std::string_view text);
// `text` in quotes, printable and cut to a length that suits a message.
std::string excerpt(std::string_view text);
std::size_t edit_distance(std::string_view from, std::string_view to);
std::string decimal(double value, int places);
std::string hexadecimal(std::uint64_t value);
// Rounded for reading: "1.5 GiB".
std::string human_bytes(Bytes bytes);
std::string errno_text(int error);

}  // namespace cupool
