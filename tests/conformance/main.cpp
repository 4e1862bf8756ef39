#include <string_view>

#include "tests/conformance/observe.h"

int main(int count, char** arguments) {
  use_primary_context();
  if (count > 1 && std::string_view(arguments[1]) == "import") return import_blocks(count - 2, arguments + 2);
  observe_errors();
  observe_waits();
  observe_queries();
  observe_captures();
  observe_stream_frees();
  observe_sharing();
  observe_contexts();
  observe_fault();
}
