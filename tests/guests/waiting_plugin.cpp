// A library's constructor has a thread open a plugin, which holds the loader's lock until main has begun.
// Built as each of the three.
#include <dlfcn.h>

#include <atomic>
#include <thread>

enum class Step : char { none, plugin_is_starting, main_has_begun, plugin_is_open };
extern std::atomic<Step> step;

static void await(Step wanted) {
  while (step < wanted) std::this_thread::yield();
}

#if defined(PLUGIN_PATH)
std::atomic<Step> step = Step::none;

[[gnu::constructor]] static void open_in_a_thread() {
  std::thread([] {
    if (dlopen(PLUGIN_PATH, RTLD_NOW) != nullptr) step = Step::plugin_is_open;
  }).detach();
  await(Step::plugin_is_starting);
}
#elif defined(PROGRAM)
int main() {
  step = Step::main_has_begun;
  await(Step::plugin_is_open);
}
#else
[[gnu::constructor]] static void wait_for_main() {
  step = Step::plugin_is_starting;
  await(Step::main_has_begun);
}
#endif
