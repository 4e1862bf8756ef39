// Catch2 v2 only; v3 has its own main.
#define CATCH_CONFIG_MAIN
#include "tests/unit/catch.h"
