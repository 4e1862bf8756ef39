// What tests can ask of the simulated driver. Its variables:
//
//   SIM_DEVICES       devices, 2 by default
//   SIM_CAPACITY_MIB  memory of each, 4096 by default
//   SIM_FAIL_AT       the call, counted while armed, that fails; SIM_FAIL_WITH is its error
//   SIM_IPC_LAYOUT    1 moves the offset in IPC handles
//   SIM_LATENCY       1 makes allocations and frees take about as long as on an H100
//   SIM_MISALIGN      1 gives large allocations an odd base, as a debugging tool might
#pragma once

#include <cstddef>

extern "C" {
// Calls to an exported symbol so far. Frees of null count as "verdict".
long sim_calls(const char* symbol);
// With -1, pinned bytes.
std::size_t sim_used(int device);
// Says whether the failure has been injected.
bool sim_arm(bool armed);
}
