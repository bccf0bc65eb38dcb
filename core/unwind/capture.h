/* What the unwinder takes, and what it finds out beside the frames. These are plain values. */
#pragma once

#include "profile/frame.h"
#include "unwind/rule_cache.h"

/* In bytes: Linux's default limit on the size of a stack. */
#define NB_LARGEST_STACK (8 * NB_MIB)

/* Why unwinding ended. Every reason but the first leaves a truncated stack. */
enum nb_unwind_end {
    NB_UNWIND_WHOLE,
    NB_UNWIND_STACK_TOO_DEEP,   /* the callers lie beyond the copied bytes */
    NB_UNWIND_TOO_MANY_FRAMES,  /* more than NB_USER_FRAME_LIMIT */
    NB_UNWIND_STACK_UNREADABLE, /* paged out, or on another stack */
    NB_UNWIND_NO_UNWIND_DATA,   /* and no frame pointer either */
    NB_UNWIND_BAD_UNWIND_DATA,
    NB_UNWIND_UNKNOWN_MAPPING,
    NB_UNWIND_FOREIGN_ABI, /* a process of a word size that this build cannot unwind */
    NB_UNWIND_END_COUNT,
};

/* Bytes of a stack that are not in the copy: from beyond it, or from another stack. */
struct nb_stack_piece {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

/* A call into a function that has a uprobe. The kernel replaces its return address on the stack. */
struct nb_probed_call {
    uint64_t cfa; /* 0 if there is no such call */
    uint64_t return_address;
};

struct nb_stack_word {
    uint32_t offset; /* from the stack pointer */
    uint32_t low, high;
};

/* In place of a copy, the words that the in-kernel walk read: two for each frame but the root. */
struct nb_stack_trail {
    const struct nb_stack_word (*steps)[2]; /* NULL if there is no trail */
    size_t count;
};

/* A thread's user registers and stack bytes at the time of a sample. */
struct nb_stack_capture {
    const struct nb_arch *arch;
    struct nb_registers registers;
    bool in_kernel;
    bool has_faulted_at_pc;  /* the thread has a signal, whose faulting address is its pc */
    uint64_t signature_bits; /* of pointer authentication, to clear in each return address */
    const uint8_t *stack;    /* from the stack pointer up */
    size_t stack_size;
    bool stack_was_cut;             /* the copy ended at its limit, not at the stack's end */
    struct nb_stack_piece red_zone; /* from just below the stack pointer */
    const struct nb_stack_piece *pieces;
    size_t piece_count;
    struct nb_stack_piece goroutine; /* the start of the struct g that the thread runs; one word if
                                        there is none; or empty */
    struct nb_probed_call
        probed_calls[2]; /* the thread's latest, and its latest with a return probe */
    struct nb_stack_trail trail;
    /* Give all the frames of one function the address of its last byte, where an FDE shows the
     * function. A window then holds about three times as many samples. */
    bool keeps_only_functions;
};

/* The code that is mapped at a runtime address. */
struct nb_resolved_address {
    struct nb_frame frame;
    const struct nb_elf *elf; /* for NB_FRAME_ELF, or for generated code; or NULL */
    uint32_t serial;          /* identifies the file's contents, as in nb_cached_file */
    bool is_trampoline;       /* generated code that does nothing but call its callee */
};

/* The rule that was found for a frame. */
struct nb_unwind_step {
    uint64_t pc; /* as the registers have it */
    bool is_leaf;
    uint8_t span; /* as in nb_cached_rule */
    const struct nb_rule *rule;
};

struct nb_address_space {
    /* Resolves `address`. Returns false if nothing executable is mapped there. */
    bool (*locate)(void *context, uint64_t address, struct nb_resolved_address *place);
    void *context;
    void (*on_step)(void *context, const struct nb_unwind_step *step); /* may be NULL */
    uint64_t *stack_pointers; /* takes each frame's sp; may be NULL */
};

/* A part of a stack that unwinding needed, and that would be in later captures if they asked for
 * it. */
struct nb_missing_stack {
    enum {
        NB_MISSING_NOTHING,
        NB_MISSING_PAST_HOLE,   /* beyond the unreadable address `origin`, which ended the copy */
        NB_MISSING_INTERRUPTED, /* the stack of a signal, whose sp is saved at `origin` */
        NB_MISSING_GOROUTINE,   /* `origin` is the sp of the frame that left its stack, or 0 if none
                                   has */
    } kind;
    uint64_t origin;
    uint64_t start; /* of the stack that a signal interrupted; or the end of a goroutine's, or 0 */
    uint64_t address; /* the word that was needed */
};

/* Where a thread is in its user code. */
struct nb_user_place {
    uint64_t pc, sp;
};

/* The places that a stack's signal handlers have interrupted; all 0 if it has no handler. */
struct nb_handlers {
    struct nb_user_place innermost, outermost;
};

/* What unwinding found out about the thread's stacks. */
struct nb_stack_extent {
    /* The last sp on the first stack, if unwinding reached that stack's end (`is_whole`) or ran out
     * of the copy; otherwise 0. */
    uint64_t address;
    bool is_whole;
    struct nb_missing_stack missing;
    struct nb_handlers handlers;
};
