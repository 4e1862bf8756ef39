#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "tests/conformance/observe.h"

int main(int count, char** arguments) {
  if (count > 1 && std::string_view(arguments[1]) == "import") {
    use_primary_context();
    return import_blocks(count - 2, arguments + 2);
  }
  const std::array parts{observe_errors,
                         observe_waits,
                         observe_queries,
                         observe_captures,
                         observe_stream_frees,
                         observe_sharing,
                         observe_contexts,
                         observe_fault,
                         observe_fault_in_large_free,
                         observe_copies,
                         observe_copy_from_bad_pointer,
                         observe_copy_bounds,
                         observe_managed_queries,
                         observe_managed_hints,
                         observe_managed_errors,
                         observe_managed_waits,
                         observe_managed_ends,
                         observe_default_pool,
                         observe_small_overruns};
  // Each part has a process of its own, so that a crash or a hang costs only that part.
  for (const auto part : parts) {
    if (fork() == 0) {
      alarm(20);
      use_primary_context();
      part();
      return 0;
    }
    int status = 0;
    wait(&status);
    if (WIFEXITED(status) && WEXITSTATUS(status) == kExitSkipped) return kExitSkipped;
    observe("part ended", status);
  }
}
