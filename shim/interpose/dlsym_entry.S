// The exported dlsym. glibc reads the caller from the return address, so this asks cupool_route_dlsym where
// the look-up should go and jumps there with the stack as it found it.
        .text
        .globl  dlsym
        .type   dlsym, %function
        .hidden cupool_route_dlsym
        .p2align 4
dlsym:
        .cfi_startproc
#if defined(__x86_64__)
        endbr64
        sub     $24, %rsp
        .cfi_adjust_cfa_offset 24
        mov     %rdi, (%rsp)
        mov     %rsi, 8(%rsp)
        mov     24(%rsp), %rdx
        call    cupool_route_dlsym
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
        bl      cupool_route_dlsym
        mov     x16, x0
        ldp     x0, x1, [sp, #16]
        ldp     x29, x30, [sp], #32
        .cfi_adjust_cfa_offset -32
        .cfi_restore x29
        .cfi_restore x30
        br      x16
#endif
        .cfi_endproc
        .size   dlsym, . - dlsym
        .section .note.GNU-stack, "", %progbits
