#include "tests/scenarios/scenario.h"

int main(int count, char** arguments) {
  EXPECT(count == 2 && scenarios().contains(arguments[1]));
  if (!std::string(arguments[1]).starts_with("early_")) use_primary_context();
  scenarios().at(arguments[1])();
}
