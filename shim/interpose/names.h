// Comparisons of names for code that cannot call the string functions; see libc.h.
#pragma once

namespace cupool {

[[gnu::always_inline]] inline bool is_same_name(const char* left, const char* right) {
  while (*left != '\0' && *left == *right) ++left, ++right;
  return *left == *right;
}

[[gnu::always_inline]] inline bool starts_with(const char* name, const char* start) {
  while (*start != '\0' && *name == *start) ++name, ++start;
  return *start == '\0';
}

[[gnu::always_inline]] inline bool contains(const char* name, const char* word) {
  while (*name != '\0' && !starts_with(name, word)) ++name;
  return *name != '\0';
}

}  // namespace cupool
