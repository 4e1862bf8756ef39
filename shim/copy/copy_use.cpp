#include "shim/copy/copy_use.h"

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

}  // namespace

CopyUse::CopyUse(Context& context, bool wait_out_closing, std::function<void()> let_go)
    : let_go_(std::move(let_go)) {
  _pthread_cleanup_push(&on_jump_, [](void*) { abandon_interrupted(); }, nullptr);
  current = this;
  use_.emplace(context, wait_out_closing);
}

CopyUse::~CopyUse() {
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
