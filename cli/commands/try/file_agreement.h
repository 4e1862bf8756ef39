// Whether runs under cupool wrote the files that the bare runs did.
#pragma once

#include "cli/commands/try/agreement.h"
#include "cli/commands/try/watched_files.h"

namespace cupool::cli::trying {

struct FileAgreement {
  enum class Kind : std::uint8_t {
    same,
    varies,     // Between bare runs too. Nothing that they agree on has changed, as far as could be seen.
    irregular,  // Only some runs of a mode wrote it, so it was not compared.
    unread,
    // The rest are differences.
    differs,
    missing,  // Every bare run wrote it, and one under cupool did not.
    extra     // Every run under cupool wrote it, and no bare one.
  };
  std::string path;
  Kind kind = Kind::same;
  std::optional<Difference> example;

  [[nodiscard]] bool is_difference() const { return kind >= Kind::differs; }
};

struct FileAgreements {
  std::vector<FileAgreement> each;
  bool complete = true;  // False if there were too many files to look at.

  // Null if there is none.
  [[nodiscard]] const FileAgreement* first_difference() const;
};

// Neither list may be empty. `interleaved` is as for compare_outputs().
FileAgreements compare_files(const std::vector<WrittenFiles>& bare, const std::vector<WrittenFiles>& others,
                             bool interleaved);

}  // namespace cupool::cli::trying
