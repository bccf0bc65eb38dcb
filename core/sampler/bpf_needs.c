/* Which BPF programs and maps a run needs, and the memory that they take. */
#include "sampler/bpf_programs.h"

#include "os/memory.h"
#include "unwind/arch.h"

#include <elf.h>

/* The bytes that an entry of a preallocated hash map takes beside its key and value, with slack. */
#define ENTRY_COST 80
#define CALL_SIZE 64 /* bytes of a key and a struct call in bpf/heap.h */
#define WALK_PAGES 7 /* for the walk's code, and the headers of its maps */
#define WALK_SIZE (sizeof(struct nb_bpf_trail) + NB_BPF_PAGE_SIZE + 128)
#define PYTHON_PAGES 5 /* for each walk of Python's stacks */
#define SIGNAL_PAGES 6 /* for the two programs and their map */
#define EVENT_PAGES 3  /* for each further copy of a program, and for the rules */
#define PYTHON_WALK_SIZE 1024
#define EVENT_COST 1536 /* kernel bytes for one tier's perf event */

bool nb_bpf_is_needed(enum nb_program program, const struct nb_tracing *tracing, bool has_family,
                      bool has_python, bool has_signals)
{
    switch (program) {
    case NB_PYTHON_TICK:
        return has_python;
    case NB_PYTHON_WAIT:
        return has_python && (tracing->off_cpu || has_signals);
    case NB_ON_SIGNAL:
    case NB_ON_KILL:
        return has_signals;
    case NB_PYTHON_TRACE:
        return has_python && tracing->event_count > 0;
    case NB_PYTHON_PROBE:
        return has_python && (tracing->event_count > 0 || tracing->heap);
    case NB_ON_TICK:
    case NB_ON_WALK:
        return true;
    case NB_ON_TRACEPOINT:
    case NB_ON_PROBE:
        return tracing->event_count > 0;
    case NB_ON_FAULT:
        return tracing->page_faults;
    case NB_ON_TASK_FREED:
        return has_family || tracing->off_cpu;
    case NB_ON_TASK_EXIT:
        return tracing->heap || tracing->off_cpu;
    case NB_ON_NEW_TASK:
        return has_family;
    case NB_ON_WAKEUP:
        return tracing->waits != NB_WAITS_NONE;
    case NB_ON_WAKING:
    case NB_ON_SWITCH:
        return tracing->off_cpu;
    default:
        return tracing->heap;
    }
}

uint32_t nb_bpf_piece_buffers(const struct nb_tracing *tracing, const struct nb_map_sizes *sizes)
{
    return sizes->far_pages > 0 ? 1 + tracing->off_cpu : 0;
}

bool nb_bpf_inherits_stacks(const struct nb_map_sizes *sizes)
{
    return NB_ARCH_NATIVE.machine == EM_AARCH64 && sizes->far_pages == NB_BPF_PAGE_LIMIT &&
           nb_page_size() == NB_BPF_PAGE_SIZE;
}

bool nb_bpf_notes_calls(const struct nb_tracing *tracing)
{
    return tracing->heap && !tracing->skips_cpu && tracing->event_count == 0;
}

size_t nb_programs_size(uint32_t possible_cpus, const struct nb_tracing *tracing,
                        const struct nb_map_sizes *sizes)
{
    size_t pages = 14; /* the usual programs and maps, of under a page each */
    for (enum nb_program it = NB_ON_TRACEPOINT; nb_tracing_is_on(tracing) && it < NB_PROGRAM_COUNT;
         it++)
        pages += nb_bpf_is_needed(it, tracing, false, false, false) ? 2 : 0;
    for (enum nb_program it = NB_PYTHON_TICK; it <= NB_PYTHON_PROBE; it++)
        pages += nb_bpf_is_needed(it, tracing, false, sizes->interpreters > 0, sizes->has_signals)
                     ? PYTHON_PAGES
                     : 0;
    pages += nb_tracing_is_on(tracing); /* `copies_read` */
    pages += (NB_MAX(tracing->event_count, 1) - 1) * EVENT_PAGES +
             (nb_tracing_has_fields(tracing) ? EVENT_PAGES : 0);
    pages += sizes->has_signals ? SIGNAL_PAGES : 0;
    pages += sizes->rule_sets ? WALK_PAGES : 0;
    size_t maps =
        NB_BPF_STACK_END_COUNT * sizeof(struct nb_bpf_stack_end) +
        sizes->rule_sets * sizeof(struct nb_bpf_rule_set) +
        (size_t)sizes->interpreters * (ENTRY_COST + 8 + sizeof(struct nb_python_process)) +
        (size_t)sizes->family * (ENTRY_COST + 16) +
        (size_t)sizes->threads * (ENTRY_COST + 8 + sizeof(struct nb_bpf_thread)) +
        (size_t)sizes->allocations * (ENTRY_COST + sizeof(struct nb_bpf_allocation_key) +
                                      sizeof(struct nb_bpf_allocation_weight)) +
        (nb_bpf_inherits_stacks(sizes)
             ? NB_BPF_INHERITED_COUNT * sizeof(struct nb_bpf_inherited_stack) + 2 * nb_page_size()
             : 0) +
        (nb_bpf_notes_calls(tracing)
             ? NB_BPF_PROBED_THREAD_COUNT * sizeof(struct nb_bpf_probed_thread)
             : 0) +
        (tracing->heap ? NB_BPF_CALL_CAPACITY * (ENTRY_COST + CALL_SIZE) : 0);
    size_t for_a_cpu = 256 + (NB_BPF_TIER_COUNT - 1) * EVENT_COST +
                       nb_bpf_piece_buffers(tracing, sizes) * sizeof(struct nb_bpf_piece) +
                       (sizes->rule_sets ? WALK_SIZE : 0) +
                       (sizes->interpreters ? PYTHON_WALK_SIZE : 0);
    return nb_round_up(pages * nb_page_size() + possible_cpus * for_a_cpu + maps, nb_page_size());
}
