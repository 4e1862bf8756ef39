#include "cli/commands/try/file_agreement.h"

#include <algorithm>
#include <regex>

namespace cupool::cli::trying {
namespace {

using Runs = std::vector<WrittenFiles>;
using Versions = std::vector<const WrittenFile*>;
using enum FileAgreement::Kind;

// One file, as each run that wrote it left it.
struct Counterparts {
  std::string path;  // In the first of those runs.
  Versions bare;
  Versions others;
};

// A name that changes from run to run, as with a date or a process id, is matched without its numbers.
std::vector<Counterparts> match_files(const Runs& bare, const Runs& others) {
  const std::regex number("[0-9]+");
  std::map<std::pair<std::string, unsigned>, Counterparts> by_name;
  const auto add = [&](const WrittenFiles& run, Versions Counterparts::*side) {
    std::map<std::string, unsigned> alike;
    for (const auto& [path, file] : run.by_path) {
      const auto wrote_it = [&name = path](const WrittenFiles& each) { return each.by_path.contains(name); };
      const bool is_steady = std::ranges::all_of(bare, wrote_it);
      const std::string name = is_steady ? path : std::regex_replace(path, number, "0");
      Counterparts& counterparts = by_name[{name, is_steady ? 0 : ++alike[name]}];
      if (counterparts.path.empty()) counterparts.path = path;
      (counterparts.*side).push_back(&file);
    }
  };
  for (const WrittenFiles& run : bare) add(run, &Counterparts::bare);
  for (const WrittenFiles& run : others) add(run, &Counterparts::others);
  std::vector<Counterparts> all;
  all.reserve(by_name.size());
  for (auto& [name, counterparts] : by_name) all.push_back(std::move(counterparts));
  return all;
}

std::vector<Output> texts_of(const Versions& versions) {
  std::vector<Output> texts;
  for (const WrittenFile* file : versions) texts.push_back(*file->text);
  return texts;
}

FileAgreement compare_contents(const Counterparts& file, bool interleaved) {
  const auto holds_for_all = [&](auto condition) {
    return std::ranges::all_of(file.bare, condition) && std::ranges::all_of(file.others, condition);
  };
  const auto is_as_the_first = [&](const WrittenFile* each) { return each->hash == file.bare.front()->hash; };
  if (!holds_for_all([](const WrittenFile* each) { return each->hash.has_value(); }))
    return {file.path, unread};
  if (holds_for_all(is_as_the_first)) return {file.path, same};
  if (!holds_for_all([](const WrittenFile* each) { return each->text.has_value(); }))
    return {file.path, std::ranges::all_of(file.bare, is_as_the_first) ? differs : varies};
  const Agreement lines = compare_outputs(texts_of(file.bare), texts_of(file.others), interleaved);
  return {file.path, lines.kind == Agreement::Kind::differs ? differs : varies, lines.example};
}

}  // namespace

const FileAgreement* FileAgreements::first_difference() const {
  const auto found = std::ranges::find_if(each, &FileAgreement::is_difference);
  return found != each.end() ? &*found : nullptr;
}

FileAgreements compare_files(const Runs& bare, const Runs& others, bool interleaved) {
  FileAgreements agreements{.complete = std::ranges::all_of(bare, &WrittenFiles::complete) &&
                                        std::ranges::all_of(others, &WrittenFiles::complete)};
  for (const Counterparts& file : match_files(bare, others)) {
    const bool always_bare = file.bare.size() == bare.size();
    const bool always_others = file.others.size() == others.size();
    // Where a limit has cut the list, a file that is not in it may still have been written.
    if (always_bare && always_others) {
      agreements.each.push_back(compare_contents(file, interleaved));
    } else if (always_bare && agreements.complete) {
      agreements.each.push_back({file.path, missing});
    } else {
      agreements.each.push_back(
          {file.path, always_others && file.bare.empty() && agreements.complete ? extra : irregular});
    }
  }
  return agreements;
}

}  // namespace cupool::cli::trying
