// The exported dlsym and dlopen. glibc reads the caller of both from the return address, so each asks its router
// where the call should go, and jumps there with the stack as it found it.

.macro routed name, router
        .globl  \name
        .type   \name, %function
        .hidden \router
        .p2align 4
\name:
        .cfi_startproc
#if defined(__x86_64__)
        endbr64
        sub     $24, %rsp
        .cfi_adjust_cfa_offset 24
        mov     %rdi, (%rsp)
        mov     %rsi, 8(%rsp)
        mov     24(%rsp), %rdx
        call    \router
        mov     (%rsp), %rdi
        mov     8(%rsp), %rsi
        add     $24, %rsp
        .cfi_adjust_cfa_offset -24
        jmp     *%rax
#else
        hint    #34  // bti c
        stp     x29, x30, [sp, #-32]!
        .cfi_adjust_cfa_offset 32
        .cfi_rel_offset x29, 0
        .cfi_rel_offset x30, 8
        stp     x0, x1, [sp, #16]
        mov     x2, x30
        bl      \router
        mov     x16, x0
        ldp     x0, x1, [sp, #16]
        ldp     x29, x30, [sp], #32
        .cfi_adjust_cfa_offset -32
        .cfi_restore x29
        .cfi_restore x30
        br      x16
#endif
        .cfi_endproc
        .size   \name, . - \name
.endm

        .text
        routed  dlsym, cupool_route_dlsym
        routed  dlopen, cupool_route_dlopen

        .section .note.GNU-stack, "", %progbits
