// The functions that the library exports under the driver's names. Each jumps to its entry in
// cupool_destinations, with the arguments and the stack as it found them. While that entry is null, it asks
// cupool_find_destination. Both are in exports.cpp.
#include "shim/interpose/hook_list.h"

        .hidden cupool_destinations, cupool_find_destination
        .set    .Lsymbol, 0  // Counts as the enumeration Symbol does.

.macro export name, own_name
        .globl  \name, \own_name
        .hidden \own_name
        .type   \name, %function
        .p2align 5
\name:
\own_name:
        .cfi_startproc
#if defined(__x86_64__)
        mov     cupool_destinations + 8 * .Lsymbol(%rip), %rax
        test    %rax, %rax
        jz      1f
        jmp     *%rax
1:      mov     $.Lsymbol, %eax
        jmp     find_and_jump
#else
        adrp    x16, cupool_destinations + 8 * .Lsymbol
        add     x16, x16, :lo12:cupool_destinations + 8 * .Lsymbol
        ldar    x16, [x16]
        cbz     x16, 1f
        br      x16
1:      mov     x9, .Lsymbol
        b       find_and_jump
#endif
        .cfi_endproc
        // A program may have a copy of a pointer variable of this name. The loader warns of any other size.
        .size   \name, 8
        .type   \own_name, %function
        .size   \own_name, . - \own_name
        .set    .Lsymbol, .Lsymbol + 1
.endm

#define CUPOOL_EXPORT(symbol, type, arity, handler) export symbol, cupool_export_##symbol;
        .text
        CUPOOL_HOOKS(CUPOOL_EXPORT)

// The symbol's number is in eax or x9. No hooked function takes a floating-point argument.
        .type   find_and_jump, %function
find_and_jump:
        .cfi_startproc
#if defined(__x86_64__)
        // The second push of r9 keeps the stack aligned to 16 bytes.
        .irp    saved, rdi, rsi, rdx, rcx, r8, r9, r9
        push    %\saved
        .cfi_adjust_cfa_offset 8
        .endr
        mov     %eax, %edi
        mov     56(%rsp), %rsi
        call    cupool_find_destination
        .irp    saved, r9, r9, r8, rcx, rdx, rsi, rdi
        pop     %\saved
        .cfi_adjust_cfa_offset -8
        .endr
        jmp     *%rax
#else
        stp     x29, x30, [sp, #-80]!
        .cfi_adjust_cfa_offset 80
        .cfi_rel_offset x29, 0
        .cfi_rel_offset x30, 8
        stp     x0, x1, [sp, #16]
        stp     x2, x3, [sp, #32]
        stp     x4, x5, [sp, #48]
        stp     x6, x7, [sp, #64]
        mov     x0, x9
        mov     x1, x30
        bl      cupool_find_destination
        mov     x16, x0
        ldp     x0, x1, [sp, #16]
        ldp     x2, x3, [sp, #32]
        ldp     x4, x5, [sp, #48]
        ldp     x6, x7, [sp, #64]
        ldp     x29, x30, [sp], #80
        .cfi_adjust_cfa_offset -80
        .cfi_restore x29
        .cfi_restore x30
        br      x16
#endif
        .cfi_endproc
        .size   find_and_jump, . - find_and_jump
        .section .note.GNU-stack, "", %progbits
