/* Runs a call that hostile input can drive into a stack overflow or an endless loop, and recovers.
 *
 * The demanglers need this: their use of stack and time has no useful bound. The call must hold no
 * lock or resource, and the thread's stack needs NB_FAULT_GUARD_GAP inaccessible bytes below it. */
#pragma once

#include "base/base.h"

#include <setjmp.h>
#include <signal.h>
#include <time.h>

/* In bytes: more than the largest variable-length array, so that no call can jump over the gap. */
#define NB_FAULT_GUARD_GAP (32 * NB_MIB)

struct nb_fault_guard {
    sigjmp_buf escape;
    volatile sig_atomic_t running;
    volatile sig_atomic_t expirations; /* of the CPU timer, during this call */
    volatile uintptr_t stack_top;      /* where the stack of this call begins */
    bool has_timer;
    timer_t timer;
    stack_t old_signal_stack;
    uint8_t signal_stack[16 * NB_KIB];
};

/* A guard must be set up, used and torn down by the same thread. */
void nb_fault_guard_init(struct nb_fault_guard *guard);
void nb_fault_guard_deinit(struct nb_fault_guard *guard);

/* Returns false if the call was aborted. */
NB_MUST_CHECK bool nb_fault_guard_run(struct nb_fault_guard *guard, void (*call)(void *),
                                      void *context);

/* Aborts the guarded call from inside. */
_Noreturn void nb_fault_guard_abandon(struct nb_fault_guard *guard);
