/* Parses perf's records, in the layouts that our events ask for. Results point into the record. */
#pragma once

#include "base/cursor.h"
#include "process/change.h"
#include "shared.h"
#include "unwind/unwind.h"

#include <linux/perf_event.h>

/* Events that the BPF programs write to also have PERF_SAMPLE_RAW. The others have
 * PERF_SAMPLE_READ, with PERF_FORMAT_ID. */
#define NB_SAMPLE_FIELDS                                                                           \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |          \
     PERF_SAMPLE_STACK_USER)
#define NB_PAGE_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW)
#define NB_CHANGE_FIELDS PERF_SAMPLE_TIME
#define NB_SWITCH_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define NB_SWITCH_SIZE 32 /* bytes */

/* The most bytes in a sample beside its stack copy, and in a mapping record with a long path. */
#define NB_SAMPLE_OVERHEAD 1664
#define NB_CHANGE_SIZE_LIMIT 4224

#define NB_LARGEST_STACK_COPY (62 * NB_KIB) /* a perf record's size has 16 bits */

#define NB_THREAD_NAME_SIZE 16

/* An interpreter's frame, as a BPF program sent it. */
struct nb_raw_frame {
    struct nb_bpf_frame_head head;
    struct nb_cursor body; /* the interpreter's own part */
};

/* The frames that follow a sample. `next` returns false if the next frame was lost. */
struct nb_raw_frames {
    bool (*next)(void *context, struct nb_raw_frame *frame); /* NULL if no frames follow */
    void *context;
};

/* The pieces that have been sent ahead of a sample. */
struct nb_pieces {
    struct nb_stack_piece stacks[NB_BPF_PIECE_LIMIT], goroutine;
    size_t stack_count, size; /* `size` is that of all their bytes */
};

struct nb_raw_piece {
    struct nb_stack_piece piece;
    uint16_t index;
    bool is_goroutine;
};

struct nb_raw_sample {
    uint64_t time_ns;
    uint32_t pid, tid; /* 0 outside our pid namespace */
    uint32_t cpu;
    enum nb_bpf_cause cause;
    uint32_t weight;            /* of a tick, in periods; otherwise 1 */
    union nb_bpf_record record; /* all zero for a tick without eBPF */
    uint64_t count, event_id;   /* without eBPF, of the perf event that took the sample */
    uint64_t short_total_ns;    /* without eBPF, a waiting thread's total NB_BPF_SHORT so far */
    uint16_t copied_kib;        /* as in nb_bpf_sample */
    bool idle, has_frames;
    bool in_kernel;
    char thread[NB_THREAD_NAME_SIZE + 1]; /* any bytes */

    const uint64_t *kernel_stack; /* leaf first */
    size_t kernel_depth;

    const uint64_t *registers; /* NULL if the thread has no user mode */
    bool registers_are_64;
    bool has_only_sp_and_pc; /* `registers` is {sp, pc}, and not in perf's layout */
    const uint8_t *stack;
    size_t stack_size;
    bool stack_was_cut;
    struct nb_stack_piece red_zone; /* its address is not set */
    uint8_t piece_count;            /* as the BPF program sent them */
    const struct nb_pieces *pieces; /* NULL unless they have all arrived */
    struct nb_probed_call probed_calls[2];
    struct nb_stack_trail trail;
    struct nb_raw_frames frames;
};

/* The start, renaming or end of any thread. An nb_change, in contrast, is about a process. */
struct nb_task_event {
    enum {
        NB_TASK_STARTED,
        NB_TASK_NAMED,
        NB_TASK_ENDED
    } kind;
    uint32_t pid, tid;
    uint32_t parent_pid, parent_tid;
    char name[NB_THREAD_NAME_SIZE];
    uint64_t time_ns;
};

/* A thread's arrival on a CPU, or its departure. */
struct nb_switch {
    uint64_t time_ns;
    uint32_t pid, tid;
    bool is_out;
    bool is_preempted; /* it leaves while ready to run; never set before Linux 4.17 */
};

/* Each parses a whole record, aligned to 8 bytes, and returns false for another kind. */
NB_MUST_CHECK bool nb_record_sample(struct nb_cursor record, size_t register_count, bool has_raw,
                                    struct nb_raw_sample *sample);
NB_MUST_CHECK bool nb_record_piece(struct nb_cursor record, struct nb_raw_piece *raw);
NB_MUST_CHECK bool nb_record_frame(struct nb_cursor record, struct nb_raw_frame *frame);
NB_MUST_CHECK bool nb_record_change(struct nb_cursor record, struct nb_change *change);
NB_MUST_CHECK bool nb_record_task(struct nb_cursor record, struct nb_task_event *event);
NB_MUST_CHECK bool nb_record_switch(struct nb_cursor record, struct nb_switch *change);

/* Whether a BPF program's record is a tick. Reads at most NB_SAMPLE_OVERHEAD bytes. */
bool nb_record_is_tick(struct nb_cursor record);

/* For a clock's throttling record, returns the thread that was running; or 0 for none. */
uint32_t nb_record_current_tid(struct nb_cursor record);

/* Returns how many records a PERF_RECORD_LOST reports; 0 for any other kind. */
uint64_t nb_record_lost(struct nb_cursor record);

/* Returns the byte offset of a record's timestamp. */
size_t nb_record_time_offset(const struct perf_event_header *header);
