/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The records and constants that the BPF programs share with the agent. */
#pragma once

#include "python_shared.h"

enum nb_bpf_scope {
    NB_BPF_EVERYTHING,
    NB_BPF_PROCESS,
    NB_BPF_FAMILY, /* a process and its descendants */
    NB_BPF_CGROUP,
};

/* Identifies a pid namespace. An inode of 0 means no namespace. */
struct nb_bpf_namespace {
    __u64 device, inode;
};

#define NB_BPF_PID_LIMIT 16

struct nb_bpf_process {
    struct nb_bpf_namespace pid_namespace;
    __u32 pid; /* in that namespace */
    __u32 zero;
};

/* The byte offsets of registers in struct pt_regs, which is a probe's context. */
struct nb_bpf_registers {
    __u8 arguments[3], result, sp;
    __u8 word_size;
    __u16 zero;
};

/* A CPU has one perf event for each tier. The first three carry stacks of unknown depth, pieces
 * or an interpreter's frames, and trails. The rest carry stack copies, each about 0.7 times the
 * size of the one before. */
#define NB_BPF_TIER_COUNT 14
#define NB_BPF_DEFAULT_TIER 0
#define NB_BPF_PAGE_TIER 1
#define NB_BPF_TRAIL_TIER 2
#define NB_BPF_DEEPEST_TIER 3
#define NB_BPF_SHALLOWEST_TIER (NB_BPF_TIER_COUNT - 1)

/* The sampler's read-only data, set before it is loaded. */
struct nb_bpf_config {
    struct nb_bpf_process targets[NB_BPF_PID_LIMIT];
    struct nb_bpf_namespace agent; /* 0 if the agent runs in the initial pid namespace */
    __u64 min_wait_ns, max_wait_ns;
    struct nb_bpf_registers registers;
    __u16 target_count;
    __u8 has_event_rules, notes_wakeups;
    __u32 heap_sample_bytes;
    __u16 scope;
    __u8 notes_kills;      /* see on_kill */
    __u8 has_switch_state; /* sched_switch has the leaving task's state, as from Linux 5.18 on */
    __u8 skip_idle, off_cpu;
    __u8 has_python;
    __u8 notes_calls; /* the allocator's probes note each call for the ticks */
    __u16 copy_sizes[NB_BPF_TIER_COUNT];
    __u8 far_pages, inherits_stacks;
    __u8 has_task_registers, reads_kernel;
    __u32 rule_sets;        /* a power of two; 0 if stacks are not walked */
    __u32 unread_limit_kib; /* how much of a ring the probes' unread stack copies may take */
};

enum nb_bpf_cause {
    NB_BPF_WAIT,
    NB_BPF_EVENT,
    NB_BPF_FAULT, /* a page fault, whose record is that of an event */
    NB_BPF_ALLOCATION,
    NB_BPF_SIGNAL,
    NB_BPF_TICK,
    NB_BPF_IDLE_TICK,
    NB_BPF_WALKED_TICK,
};

/* Each reason for taking a stack has its own rate limiter. */
enum nb_bpf_rate {
    NB_BPF_RATE_SWITCH_OUT,
    NB_BPF_RATE_WAKEUP,
    NB_BPF_RATE_EVENTS,
    NB_BPF_RATE_SMALL_ALLOCATIONS,
    NB_BPF_RATE_SIGNALS,
    NB_BPF_RATE_COUNT,
};

/* What perf's copy cannot hold is sent ahead of its sample, in pieces of at most a page: the stack
 * beyond the largest copy or beyond a page that cannot be read, and other stacks. */
#define NB_BPF_PAGE_SIZE 4096
#define NB_BPF_PAGE_LIMIT 16
#define NB_BPF_PIECE_LIMIT                                                                         \
    (NB_BPF_PAGE_LIMIT + 3)           /* with a partial page, and the two pieces below */
#define NB_BPF_PIECE_MAGIC 0xffffffff /* in place of the high half of a sample's kernel depth */
#define NB_BPF_BEFORE_HOLE_SIZE 256   /* bytes by which, on ARM, a copy may stop short of a hole */
#define NB_BPF_GOROUTINE_SIZE 104     /* bytes of Go's struct g, up to its saved link register */

struct nb_bpf_piece {
    __u32 padding; /* not sent: perf's length field takes its place */
    __u32 magic;
    __u16 index; /* from 0 for each sample */
    __u16 is_goroutine;
    __u32 size;
    __u64 address;
    __u8 bytes[NB_BPF_PAGE_SIZE];
};

#define NB_BPF_INHERITED_COUNT 4
#define NB_BPF_INHERITED_PAGES 3

/* The top of a stack, as a new child has it from its parent. */
struct nb_bpf_inherited_stack {
    __u64 task; /* the child; 0 while the pages are being written */
    __u64 forked_ns;
    struct nb_bpf_piece pages[NB_BPF_INHERITED_PAGES];
};

/* Where a thread has frames that its stack's copy does not reach. */
enum nb_bpf_extra_kind {
    NB_BPF_NO_EXTRA,
    NB_BPF_PAST_HOLE,   /* from `start` up, whenever `origin` cannot be read */
    NB_BPF_INTERRUPTED, /* from the address at `origin` up, whenever sp is just below `origin` */
    NB_BPF_GOROUTINE,   /* the top of the stack of the struct g whose address is at `origin` */
};

struct nb_bpf_extra_stack {
    __u64 origin, start;
    __u32 size; /* in bytes */
    __u16 kind;
    __u16 word_size; /* of the process */
};

#define NB_BPF_STACK_END_COUNT 512

struct nb_bpf_stack_end {
    __u64 address;  /* odd if it is only a lower bound */
    __u64 tid;      /* in the initial namespace; or NB_BPF_REGION_OF a stack that was cut */
    __u64 saved_sp; /* where the kernel saves the thread's user sp; 0 until a tick has found that */
    struct nb_bpf_extra_stack extra;
};

/* As nb_probed_call. */
struct nb_bpf_probed_call {
    __u64 cfa, return_address;
};

#define NB_BPF_PROBED_THREAD_COUNT 128

struct nb_bpf_probed_thread {
    __u64 tid;
    struct nb_bpf_probed_call calls[2]; /* its latest, and its latest with a return probe */
};

/* A key for the 1 MiB around an address. Children and new threads often reuse a stack's address. */
#define NB_BPF_REGION_OF(address) ((address) >> 20 | 1ULL << 63)

/* The counters and state of one CPU. */
struct nb_bpf_counts {
    __u64 cpu;                   /* the CPU's number, which the agent sets */
    __u64 taken;                 /* ticks */
    __u64 lost;                  /* ticks that found the ring full */
    __u64 has_walked;            /* 1 if a failed walk has called on_tick again */
    __u64 untracked;             /* descendants that the family map had no room for */
    __u64 untracked_hits;        /* switches, events and calls that a map had no room for */
    __u64 untracked_allocations; /* sampled allocations that the map had no room for */
    __u64 lost_deaths;           /* fatal signals that found the ring full */

    __u64 due_ns[NB_BPF_RATE_COUNT];        /* each rate limiter's state; see limiter_halvings */
    __u64 running_task;                     /* the task that was last seen to be switched in */
    __u64 pending_task;                     /* the task that must send a stack as it wakes; or 0 */
    __u64 pending_wait_ns;                  /* the length of that task's wait, if it was long */
    __u64 pending_end_ns, pending_runnable; /* of that wait, as in nb_bpf_wait */
    __u64 copied_kib;                       /* of the stack copies that probes have sent */
    /* The bytes until the next sampling point among small allocations, and its whole stride. */
    __u64 bytes_left, stride_bytes;

    /* The sampled allocations that the ring had no room for, and what they stand for. */
    __u64 stackless_samples, stackless_bytes, stackless_objects;
};

/* The kernel adds up each thread's waits exactly, although only some of them come with a stack. */
enum nb_bpf_total {
    NB_BPF_CAPTURED, /* nanoseconds of waits with a stack from switch-out; or all hits */
    NB_BPF_LONG,     /* nanoseconds of the other long waits */
    NB_BPF_SHORT,    /* nanoseconds of the other short waits */
    NB_BPF_TOTAL_COUNT,
};

/* ---- What a sample carries beside the fields that perf adds. It depends on the cause. ---- */

struct nb_bpf_tick {
    __u32 pid, tid;     /* in the initial pid namespace */
    __u64 stack_end;    /* the thread's entry in the map `stack_ends`; or 0 */
    __u64 has_red_zone; /* 1 if it could be read */
    __u64 is_partial;   /* 1 if the ring had room for only the top of the stack */
};

/* The part of a wait that was spent ready to run is in units of this many bits of nanoseconds. */
#define NB_BPF_RUNNABLE_SHIFT 10

/* A stack from a wakeup describes the wait that has just ended, if that was long. A stack from a
 * switch-out has `runnable` of the thread's previous captured wait. */
struct nb_bpf_wait {
    __u64 total; /* the thread's so far */
    __u64 end_ns, length_ns;
    __u32 runnable;
    __u16 stacks; /* how many the thread has sent, with this one */
    __u16 which;  /* the nb_bpf_total that this stack is for */
};

struct nb_bpf_event {
    __u64 total;    /* the thread's hits so far, each by its weight */
    __u64 weight;   /* of this hit */
    __u32 stacks;   /* how many the thread has sent, with this one */
    __u32 halvings; /* how often this hit's chance of being sampled was halved */
    __u64 index;    /* of its --event */
};

/* Each --event has its own copy of a program, in which the agent adds its index to this constant.
 */
#define NB_BPF_EVENT_LIMIT 16
#define NB_BPF_FIRST_EVENT 0x6e620000

/* A number in a probe's context. */
struct nb_bpf_field {
    __u64 mask; /* of its bits; 0 if there is no field */
    __u64 sign; /* its top bit if it is signed, and otherwise 0 */
    __u64 offset;
};

enum nb_bpf_test {
    NB_BPF_NO_TEST,
    NB_BPF_NUMBER, /* compared with operands[0] */
    NB_BPF_BITS,   /* "equal" if it has any bit of operands[0] */
    NB_BPF_TEXT,   /* up to 16 bytes, compared with both operands */
    NB_BPF_PART,   /* "equal" if it has the bytes of operands[0], which fill the mask operands[1] */
};

enum {
    NB_BPF_LESS = 1,
    NB_BPF_EQUAL = 2,
    NB_BPF_GREATER = 4,
};

struct nb_bpf_event_rule {
    struct nb_bpf_field weight, tested;
    __u64 operands[2];
    __u32 test;
    __u32 outcomes; /* those for which a hit counts */
};

struct nb_bpf_allocation {
    __u64 address;
    __u64 objects, bytes; /* how many the sample stands for */
    __u64 stamp;          /* as in nb_bpf_allocation_weight */
};

struct nb_bpf_signal {
    __u64 origin; /* siginfo's first word after the code: an address, or the sender's pid and uid */
    __s32 code;
    __u32 number;
    __u32 is_fatal;       /* the process has no handler for it */
    __u32 handled_before; /* `handled` in the thread's slot */

    /* In the initial pid namespace: the thread, and the thread of its own process that has just
     * sent this signal to a whole process; or 0. */
    __u32 thread, sender;
};

#define NB_BPF_SIGNAL_SLOT_COUNT 128

struct nb_bpf_signal_slot {
    __u64 killed_task; /* one that the kernel has sent SIGKILL */
    __u64 handled;     /* how many signals the threads of this slot have had handlers for */
    __u64 due_ns;      /* of the limiter for those signals */

    /* The last crash's signal that a thread of this slot's process has sent to a whole process. */
    __u64 sender; /* its pid and its thread id */
    __u32 sent_number;
    __u32 sent_time; /* in units of 2^30 ns; it wraps */
};

union nb_bpf_record {
    struct nb_bpf_tick tick; /* first and without padding, so that an initializer zeroes all */
    struct nb_bpf_wait wait;
    struct nb_bpf_event event;
    struct nb_bpf_allocation allocation;
    struct nb_bpf_signal signal;
};

struct nb_bpf_sample {
    union nb_bpf_record record;
    char thread[16];
    __u8 cause;
    __u8 has_frames : 1;  /* an interpreter's frames follow */
    __u8 piece_count : 7; /* how many pieces have come before */
    __u16 copied_kib;     /* the low bits of the CPU's count; 0 in a tick */
    __u32 padding;        /* not sent, so that the rest and perf's length are a multiple of 8 */
};

#define NB_BPF_SAMPLE_SIZE (sizeof(struct nb_bpf_sample) - sizeof(__u32))

/* A tick whose stack is copied. Only on x86-64 is there a red zone, the bytes below sp that a
 * function may use, and elsewhere its place is not sent. */
struct nb_bpf_copied_tick {
    struct nb_bpf_sample sample;
    struct nb_bpf_probed_call calls[2];
    __u8 red_zone[128];
    __u64 padding;
};

#define NB_BPF_COPIED_TICK_SIZE(has_red_zone)                                                      \
    (sizeof(struct nb_bpf_copied_tick) - ((has_red_zone) ? 4 : 132))

/* An unwind rule. The caller's sp (the CFA) is an offset from sp or from the frame pointer. */
union nb_bpf_rule {
    struct {
        __u16 tag;                /* odd while the rule is in use */
        __u16 cfa;                /* the offset, with flags in its low two bits */
        __u16 pc_depth, fp_depth; /* bytes below the CFA of each saved value; 0 if not saved */
    };
    __u64 all;
};

#define NB_BPF_FROM_FP 1
#define NB_BPF_ROOT 2
#define NB_BPF_INVALID_TAG 2

enum nb_bpf_tail_call {
    NB_BPF_ON_TICK,
    NB_BPF_ON_WALK,
    NB_BPF_TAIL_CALL_COUNT,
};

#define NB_BPF_WAY_COUNT 4

struct nb_bpf_rule_set {
    union nb_bpf_rule ways[NB_BPF_WAY_COUNT]; /* the newest first */
};

/* A caller's rule is for one return address. A leaf can be at any instruction, so its rule is for
 * an aligned span of 1 << (NB_BPF_SPAN_BITS * span) bytes. */
#define NB_BPF_SPAN_BITS 3
#define NB_BPF_SPAN_COUNT 4
#define NB_BPF_CALLER NB_BPF_SPAN_COUNT

struct nb_bpf_slot {
    __u32 set;
    __u16 tag;
};

/* Returns a rule's place in the cache. The address's high half is ignored, with any pointer
 * authentication code. Leaves use the odd sets, so they cannot evict the rules for callers. */
static inline __attribute__((always_inline)) struct nb_bpf_slot
nb_bpf_slot_of(__u64 pid, __u64 pc, __u64 span, __u32 set_count)
{
    __u64 key = (pid << 3 | span) << 32 | (__u32)pc >> (span % NB_BPF_CALLER * NB_BPF_SPAN_BITS);
    __u64 hash = key * 0x9e3779b97f4a7c15;
    return (struct nb_bpf_slot){((__u32)(hash >> 48) & (set_count - 2)) |
                                    (__u32)(span / NB_BPF_CALLER),
                                (__u16)(hash >> 32 | 1)};
}

/* A stack of fewer bytes costs less to copy than to walk. */
#define NB_BPF_MIN_WALK_BYTES 8192
#define NB_BPF_STEP_LIMIT 255
#define NB_BPF_NO_WORD 0xffffffff

struct nb_bpf_word {
    __u32 offset; /* in bytes from the leaf's sp; or NB_BPF_NO_WORD */
    __u32 low, high;
};

/* The stack words that a walk has read. Only the steps that were taken are sent. */
struct nb_bpf_trail {
    struct nb_bpf_sample sample;
    struct nb_bpf_word steps[NB_BPF_STEP_LIMIT][2]; /* the frame pointer, and the return address */
    __u32 padding;
};

#define NB_BPF_TRAIL_SIZE(steps)                                                                   \
    (sizeof(struct nb_bpf_sample) + sizeof(struct nb_bpf_word[2]) * (steps) + sizeof(__u32))

#define NB_BPF_LONG_NS 20000000 /* a wait of this length is long, whatever the rate limit */

enum nb_bpf_ending {
    NB_BPF_EXITED = 1,
    NB_BPF_FREED, /* the agent must delete the entry */
};

struct nb_bpf_thread {
    __u64 totals[NB_BPF_TOTAL_COUNT];
    __u64 first_ns;     /* when the thread was first seen */
    __u64 since_ns;     /* when the thread left the CPU; 0 while it runs */
    __u64 due_ns;       /* the state of the thread's rate limiter */
    __u64 stackless_ns; /* time in long waits whose stacks found the ring full; in no total */
    __u64 woken_ns;     /* when it was last made ready to run, if wakeups are noted */
    __u32 runnable;     /* of its last captured wait, as in nb_bpf_wait */
    __u16 event;        /* the index of the --event that the entry counts */
    __u16 has_blocked;  /* the kernel said that the current wait is no preemption */
    __u32 pid, tid;     /* in the agent's namespace */
    __u16 stacks, stackless_waits; /* stacks that were sent, and waits with none; both wrap */
    __u8 cause;
    __u8 pending_total; /* the total for which the next wakeup sends a stack; or 0 */
    __u8 is_captured;   /* the current wait's stack was sent at switch-out */
    __u8 has_ended;     /* 0, or an nb_bpf_ending */
};

struct nb_bpf_allocation_key {
    __u64 address;
    __u64 pid;
};

/* A stamp's low bit: the sample found the ring full, so the agent must look in the map. */
#define NB_BPF_STACKLESS 1

struct nb_bpf_allocation_weight {
    __u64 stamp;          /* the time of the allocation in nanoseconds, made even; never 0 */
    __u64 objects, bytes; /* how many the sample stands for */
};

/* In bytes: the kernel's KSYM_NAME_LEN, so that no function's name is cut. */
#define NB_BPF_NAME_SIZE 512

_Static_assert(sizeof(struct nb_bpf_config) == 480, "the same on every architecture");
_Static_assert(sizeof(struct nb_bpf_sample) == 56, "the same on every architecture");
_Static_assert(sizeof(struct nb_bpf_thread) == 88, "the same on every architecture");
