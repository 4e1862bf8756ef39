#include <sys/wait.h>
#include <unistd.h>

#include <string_view>

#include "tests/conformance/observe.h"

int main(int count, char** arguments) {
  if (count > 1 && std::string_view(arguments[1]) == "import") {
    use_primary_context();
    return import_blocks(count - 2, arguments + 2);
  }
  // Each part has a process of its own, so that a crash or a hang costs only that part.
  for (const auto part : {observe_errors, observe_waits, observe_queries, observe_captures,
                          observe_stream_frees, observe_sharing, observe_contexts, observe_fault}) {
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
