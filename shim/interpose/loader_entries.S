// The functions of the loader and the start files that cupool replaces. glibc reads the caller from the return
// address, so each asks its router where the call should go, and jumps there with the stack as it found it. A router
// gets three arguments, which mean nothing where the call has fewer, and then the return address.

.macro routed name, router
        .globl  \name
        .type   \name, %function
        .hidden \router
        // The address of the exported name may be another library's, or a stub of the program's.
        .globl  cupool_own_\name
        .hidden cupool_own_\name
        .p2align 4
cupool_own_\name:
\name:
        .cfi_startproc
#if defined(__x86_64__)
        endbr64
        sub     $24, %rsp
        .cfi_adjust_cfa_offset 24
        mov     %rdi, (%rsp)
        mov     %rsi, 8(%rsp)
        mov     %rdx, 16(%rsp)
        mov     24(%rsp), %rcx
        call    \router
        mov     (%rsp), %rdi
        mov     8(%rsp), %rsi
        mov     16(%rsp), %rdx
        add     $24, %rsp
        .cfi_adjust_cfa_offset -24
        jmp     *%rax
#else
        hint    #34  // bti c
        stp     x29, x30, [sp, #-48]!
        .cfi_adjust_cfa_offset 48
        .cfi_rel_offset x29, 0
        .cfi_rel_offset x30, 8
        stp     x0, x1, [sp, #16]
        str     x2, [sp, #32]
        mov     x3, x30
        bl      \router
        mov     x16, x0
        ldp     x0, x1, [sp, #16]
        ldr     x2, [sp, #32]
        ldp     x29, x30, [sp], #48
        .cfi_adjust_cfa_offset -48
        .cfi_restore x29
        .cfi_restore x30
        br      x16
#endif
        .cfi_endproc
        .size   \name, . - \name
.endm

        .text
        routed  dlsym, cupool_route_dlsym
        routed  dlvsym, cupool_route_dlvsym
        routed  dlopen, cupool_route_dlopen
        routed  dlmopen, cupool_route_dlmopen
        routed  __gmon_start__, cupool_route_library_start

        .section .note.GNU-stack, "", %progbits
