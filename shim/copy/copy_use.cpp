#include "shim/copy/copy_use.h"
#include "shim/base/signals_held.h"

#include <utility>

// glibc's longjmp runs the handlers that these register in the frames that it leaves. Its headers no longer
// declare them.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer* buffer, void (*routine)(void*),
                                      void* argument);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer* buffer, int execute);
// NOLINTEND(bugprone-reserved-identifier)

namespace cupool {
namespace {

// A handler's own copies go to the driver, so a thread has one at most.
constinit thread_local CopyUse* current = nullptr;

// exit() destroys this before it runs any handler, which might wait for a thread that the copy holds up.
struct AbandonAtExit {
  ~AbandonAtExit() { CopyUse::abandon_interrupted(); }
};

}  // namespace

CopyUse::CopyUse(Context& context, bool wait_out_closing, std::function<void()> let_go)
    : let_go_(std::move(let_go)) {
  static thread_local const AbandonAtExit at_exit;
  if (wait_out_closing) context.wait_out_closing();
  // No handler may find the use half taken. Nothing here waits.
  const SignalsHeld held(all_signals_but_faults());
  _pthread_cleanup_push(&on_jump_, [](void*) { abandon_interrupted(); }, nullptr);
  current = this;
  use_.emplace(context, false);
}

CopyUse::~CopyUse() {
  const SignalsHeld held(all_signals_but_faults());
  use_.reset();
  current = nullptr;
  _pthread_cleanup_pop(&on_jump_, 0);
}

void CopyUse::abandon_interrupted() {
  if (CopyUse* use = std::exchange(current, nullptr)) use->abandon();
}

bool CopyUse::under_way_on_this_thread() { return current != nullptr; }

void CopyUse::abandon() {
  if (let_go_) let_go_();
  use_.reset();
  relaxed_.reset();
  uncancelled_.reset();
}

}  // namespace cupool
