#include "tests/differential/interpreter/operation.h"

namespace {

std::map<std::string, Verb>& verbs() {
  static std::map<std::string, Verb> all;
  return all;
}

}  // namespace

bool define_verb(const std::string& name, Verb verb) { return verbs().emplace(name, verb).second; }

Operation::Operation(const std::string& line) {
  std::istringstream parts(line);
  parts >> verb_;
  for (std::string field; parts >> field;) {
    const std::size_t equals = field.find('=');
    set(field.substr(0, equals), field.substr(equals + 1));
  }
}

std::string Operation::word(const std::string& key) const { return has(key) ? fields_.at(key) : ""; }

std::size_t Operation::number(const std::string& key, std::size_t otherwise) const {
  const std::string field = word(key);
  const std::size_t digits = field.find_first_of("0123456789");
  return digits != std::string::npos ? std::stoull(field.substr(digits)) : otherwise;
}

std::string Operation::perform() const { return verbs().at(verb_)(*this); }

std::string Operation::text() const {
  std::string line = verb_;
  for (const auto& [key, field] : fields_) line += ' ' + key + '=' + field;
  return line;
}
