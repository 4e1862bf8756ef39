// One line of a program: a verb, then fields of the form key=value. docs/differential.md lists the verbs.
#pragma once

#include <cstddef>
#include <map>
#include <sstream>
#include <string>

class Operation {
 public:
  explicit Operation(const std::string& line);

  [[nodiscard]] const std::string& verb() const { return verb_; }
  [[nodiscard]] bool has(const std::string& key) const { return fields_.contains(key); }
  // Empty if the field is missing.
  [[nodiscard]] std::string word(const std::string& key) const;
  // The number in a field, such as 4096 or the 3 of "b3".
  [[nodiscard]] std::size_t number(const std::string& key, std::size_t otherwise = 0) const;
  [[nodiscard]] unsigned char value() const { return static_cast<unsigned char>(number("value")); }
  void set(const std::string& key, const std::string& word) { fields_[key] = word; }

  // Gives what the program sees, with no address or time in it.
  [[nodiscard]] std::string perform() const;
  [[nodiscard]] std::string text() const;

 private:
  std::string verb_;
  std::map<std::string, std::string> fields_;
};

using Verb = std::string (*)(const Operation&);
bool define_verb(const std::string& name, Verb verb);

#define VERB(name)                                                     \
  static std::string verb_##name(const Operation& operation);          \
  static const bool name##_defined = define_verb(#name, &verb_##name); \
  static std::string verb_##name([[maybe_unused]] const Operation& operation)

template <typename First, typename... Rest>
std::string words(const First& first, const Rest&... rest) {
  std::ostringstream text;
  text << first;
  ((text << ' ' << rest), ...);
  return text.str();
}
