/* An unwind rule says how to get, at one instruction, from a frame's registers to its caller's.
 * Every source of unwind data is compiled to this one form, a plain value. Registers have their
 * DWARF numbers. The CFA (canonical frame address) is the caller's stack pointer. */
#pragma once

#include "base/base.h"

#define NB_REGISTER_COUNT 32

/* Besides pc and sp, a rule restores only the few registers that frames are ever based on. */
#define NB_TRACKED_COUNT 4

enum {
    NB_BASE_CFA = NB_REGISTER_COUNT,
    NB_BASE_ZERO,        /* a constant; only while code is being analysed */
    NB_BASE_LOADED,      /* a word that sp was loaded from; likewise */
    NB_BASE_UNDEFINED,   /* there is no value; for a pc, there is no caller */
    NB_BASE_UNSUPPORTED, /* there is a value, but this form cannot express it */
};

/* base + offset, or with `load` the word at that address. */
struct nb_value {
    signed offset : 24;
    unsigned base : 7;
    unsigned load : 1;
};

/* How a function of Go's runtime gets back from its thread's stack to a goroutine's. */
enum nb_go_switch {
    NB_GO_NO_SWITCH,
    NB_GO_BY_RULE,     /* the rule says how */
    NB_GO_SAVED_SP,    /* the rule holds for the sp that the goroutine has saved */
    NB_GO_SAVED_FRAME, /* the goroutine has saved its caller's registers */
};

struct nb_rule {
    struct nb_value cfa;
    struct nb_value pc;
    struct nb_value tracked[NB_TRACKED_COUNT];
    int16_t cfa_addend;    /* added to `cfa` after its load */
    uint8_t cfa_index : 5; /* a register that is scaled, and added to `cfa` before its load */
    uint8_t cfa_scale : 3; /* 0 for no index; or one more than the scale's log2 */
    bool signal : 1;       /* the caller was interrupted, so its pc is not a return address */
    bool guessed : 1;      /* not from unwind data, so the result needs checking */
    bool assumed : 1;      /* a guess with little evidence, so that another may be tried */
    bool chained : 1;      /* follows the frame pointer */
    bool keeps_others : 1; /* the callee-saved registers that are not tracked are unchanged */
    uint8_t go_switch : 2; /* an nb_go_switch */
};

/* The addresses at which a rule is known to hold. */
struct nb_rule_range {
    uint64_t start, end;
};

static inline struct nb_value nb_value_of(uint64_t base, int64_t offset, bool load)
{
    if (offset < -(1 << 23) || offset >= 1 << 23)
        return (struct nb_value){.base = NB_BASE_UNSUPPORTED};
    return (struct nb_value){.offset = (int)offset, .base = (unsigned)base, .load = load};
}

static inline bool nb_value_equals(struct nb_value a, struct nb_value b)
{
    return a.offset == b.offset && a.base == b.base && a.load == b.load;
}

/* Returns a register number from a file as a base: NB_BASE_UNSUPPORTED if it is out of range. */
static inline uint64_t nb_base_of(uint64_t number)
{
    return number < NB_REGISTER_COUNT ? number : NB_BASE_UNSUPPORTED;
}
