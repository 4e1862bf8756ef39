// Libraries that find the driver without cupool's exports and without its dlsym, such as those opened with
// RTLD_DEEPBIND. They would take pooled pointers to the driver, which would free a whole segment.
//
// Once the process has such a library, cupool points the driver's own symbol table at the stand-ins, so that
// every look-up finds those. If the library may have the driver's functions already, cupool pools nothing.
#pragma once

namespace cupool {

// Call as the driver is bound, before any hook can run.
void cover_earlier_deep_bindings();
// Call before the program gets libc's own dlsym, or a function of a driver that is not bound. This does not
// bind the driver, since the caller may be a wrapper of malloc that is not ready for a call yet.
void cover_unhooked_look_up();

}  // namespace cupool
