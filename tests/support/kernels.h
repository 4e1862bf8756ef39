// The kernels of the driver-API test programs. The simulated driver has a host version of each, by name.
#pragma once

inline constexpr const char* kTestKernels = R"(
.version 7.0
.target sm_70
.address_size 64

// Runs until the host sets a flag. It gives up after 20 s, longer than any test holds it, so that a test that
// hangs leaves the GPU usable.
.visible .entry spin(.param .u64 flag) {
  .reg .u64 %at, %until, %now; .reg .u32 %seen; .reg .pred %set, %early;
  ld.param.u64 %at, [flag];
  mov.u64 %now, %globaltimer;
  add.u64 %until, %now, 20000000000;
again:
  ld.volatile.u32 %seen, [%at];
  setp.ne.u32 %set, %seen, 0;
  @%set ret;
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %until;
  @%early bra again;
  ret;
}

// The same, for a launch that fills the GPU. It sleeps between looks, and gives up after 5 s.
.visible .entry hog(.param .u64 flag) {
  .reg .u64 %at, %until, %now; .reg .u32 %seen; .reg .pred %set, %early;
  ld.param.u64 %at, [flag];
  mov.u64 %now, %globaltimer;
  add.u64 %until, %now, 5000000000;
again:
  nanosleep.u32 100000;
  ld.volatile.u32 %seen, [%at];
  setp.ne.u32 %set, %seen, 0;
  @%set ret;
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %until;
  @%early bra again;
  ret;
}

.visible .entry delay(.param .u64 nanoseconds) {
  .reg .u64 %until, %now; .reg .pred %early;
  ld.param.u64 %until, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %until, %until, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %until;
  @%early bra again;
  ret;
}

.visible .entry fault() { trap; }

.visible .entry nothing() { ret; }

// Flips `bits` in each byte. The grid's depth shares the work.
.visible .entry toggle(.param .u64 data, .param .u64 size, .param .u64 bits) {
  .reg .u64 %data, %size, %wide, %index, %step, %at; .reg .u32 %bits, %byte, %block, %blocks, %thread, %threads;
  .reg .pred %done;
  ld.param.u64 %data, [data];
  ld.param.u64 %size, [size];
  ld.param.u64 %wide, [bits];
  cvt.u32.u64 %bits, %wide;
  mov.u32 %block, %ctaid.z;
  mov.u32 %blocks, %nctaid.z;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  cvt.u64.u32 %index, %thread;
  mul.wide.u32 %step, %blocks, %threads;
again:
  setp.ge.u64 %done, %index, %size;
  @%done ret;
  add.u64 %at, %data, %index;
  ld.u8 %byte, [%at];
  xor.b32 %byte, %byte, %bits;
  st.u8 [%at], %byte;
  add.u64 %index, %index, %step;
  bra again;
}

// Adds the number of words that differ from `value` to *errors. Runs as one block.
.visible .entry verify(.param .u64 data, .param .u64 words, .param .u64 value, .param .u64 errors) {
  .reg .u64 %data, %words, %wide, %errors, %index, %step, %at; .reg .u32 %value, %seen, %part; .reg .pred %test;
  ld.param.u64 %data, [data];
  ld.param.u64 %words, [words];
  ld.param.u64 %wide, [value];
  ld.param.u64 %errors, [errors];
  cvt.u32.u64 %value, %wide;
  mov.u32 %part, %tid.x;
  cvt.u64.u32 %index, %part;
  mov.u32 %part, %ntid.x;
  cvt.u64.u32 %step, %part;
again:
  setp.ge.u64 %test, %index, %words;
  @%test ret;
  mad.lo.u64 %at, %index, 4, %data;
  ld.volatile.u32 %seen, [%at];
  setp.ne.u32 %test, %seen, %value;
  @%test red.add.u32 [%errors], 1;
  add.u64 %index, %index, %step;
  bra again;
}
)";
