// answers NAME runs one case.
#include "tests/answers/answers.h"

int main(int count, char** arguments) {
  const std::string wanted = count == 2 ? arguments[1] : "";

  // A case that hangs ends by this signal.
  alarm(100);
  use_primary_context();
  if (wanted == kImporterArgument) return import_and_look_around();
  if (wanted == kOtherProcessArgument) return carry_out_orders();
  EXPECT(cases().contains(wanted));
  cases().at(wanted)();
}
