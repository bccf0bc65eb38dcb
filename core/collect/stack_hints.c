#include "collect/stack_hints.h"

#include "process/go_thread.h"

/* In bytes: how much more of a stack is asked for than has been needed so far. */
#define MARGIN (12 * NB_KIB)

/* How many words of a frame that has left a goroutine's stack may hold the goroutine's address. */
#define GO_FRAME_WORDS 6

/* ---- The end of the stack ---- */

/* A known end is not lowered by a little, since an unwind that ended on a guess may be short. */
static void update_end(const struct nb_sampler *sampler, const struct nb_raw_sample *sample,
                       struct nb_stack_extent extent)
{
    const struct nb_map_sizes *sizes = &sampler->config.sizes.maps;
    const uint64_t known = sample->record.tick.stack_end;
    const uint64_t end = extent.is_whole ? extent.address & ~UINT64_C(1)
                                         : (extent.address + sizes->deepest_copy) | 1;
    const bool had_all =
        sample->stack_size >= sizes->deepest_copy &&
        (sample->pieces ? sample->pieces->size : 0) >= (size_t)sizes->far_pages * NB_BPF_PAGE_SIZE;
    if (sample->trail.steps || extent.address == 0 ||
        (!extent.is_whole && (had_all || sample->record.tick.is_partial)))
        return;
    if (!extent.is_whole)
        nb_programs_set_stack_end(
            &sampler->programs, (struct nb_bpf_stack_end){
                                    .tid = NB_BPF_REGION_OF(extent.address - sample->stack_size)});
    if (known % 2 != 0 || known - end >= sizes->deepest_copy)
        nb_programs_set_stack_end(
            &sampler->programs,
            (struct nb_bpf_stack_end){
                end, sample->record.tick.tid,
                .extra = nb_programs_stack_end(&sampler->programs, sample->record.tick.tid).extra});
}

/* ---- Other frames ---- */

/* Go keeps a goroutine's address in a register, and on the stack when it calls C. */
static uint64_t find_goroutine_slot(const struct nb_raw_sample *sample, const struct nb_arch *arch,
                                    uint64_t frame_sp)
{
    struct nb_registers registers = {0};
    arch->from_perf(sample->registers, &registers);
    const struct nb_go_thread thread = {sample->pid, sample->tid, arch->word_size, frame_sp};
    uint64_t slot = nb_go_thread_find_slot(thread, registers.value[arch->goroutine_register]);
    struct nb_cursor frame = nb_cursor_over(sample->stack, sample->stack_size);
    nb_cursor_skip(&frame, frame_sp - registers.value[arch->sp]);
    for (int left = GO_FRAME_WORDS; slot == 0 && frame_sp != 0 && left > 0; left--)
        slot = nb_go_thread_find_slot(thread, nb_cursor_le(&frame, arch->word_size));
    return slot;
}

/* Returns `known`, changed to cover what was missing too. `room` is the most bytes that it can
 * cover. */
static struct nb_bpf_extra_stack cover(struct nb_bpf_extra_stack known,
                                       struct nb_missing_stack missing, uint64_t room)
{
    struct nb_bpf_extra_stack extra = {missing.origin, .size = MARGIN};
    uint64_t size = 0;
    if (missing.kind == NB_MISSING_PAST_HOLE) {
        const uint64_t start = missing.address - missing.address % NB_BPF_PAGE_SIZE;
        const uint64_t lowest = NB_MIN(start, known.start);
        size = NB_MAX(start + MARGIN, known.start + known.size) - lowest;
        extra.kind = NB_BPF_PAST_HOLE;
        extra.start = known.kind == extra.kind && size <= room ? lowest : start;
        size = known.kind == extra.kind && size <= room ? size : 0;
    } else {
        extra.kind = missing.kind == NB_MISSING_GOROUTINE ? NB_BPF_GOROUTINE : NB_BPF_INTERRUPTED;
        size = MARGIN + (extra.kind == NB_BPF_GOROUTINE ? missing.start - missing.address
                                                        : missing.address - missing.start);
        size = NB_MAX(size <= room + MARGIN ? size : 0, known.kind == extra.kind ? known.size : 0);
    }
    extra.size = (uint32_t)NB_MIN(NB_MAX(size, extra.size), room);
    return extra;
}

/* A thread has one such hint. That for a goroutine also covers a signal that interrupts it. */
static void update_extra(const struct nb_sampler *sampler, const struct nb_raw_sample *sample,
                         const struct nb_arch *arch, struct nb_missing_stack missing)
{
    const uint64_t room = (uint64_t)sampler->config.sizes.maps.far_pages * NB_BPF_PAGE_SIZE;
    if (missing.kind == NB_MISSING_NOTHING || room == 0 || sample->trail.steps ||
        (sample->cause != NB_BPF_TICK && sample->cause != NB_BPF_WAIT))
        return;
    struct nb_bpf_stack_end end = nb_programs_stack_end(
        &sampler->programs, sample->cause == NB_BPF_TICK ? sample->record.tick.tid : sample->tid);
    const bool had_goroutine = sample->pieces && sample->pieces->goroutine.size > 0;
    if (missing.origin == 0 && end.extra.kind == NB_BPF_GOROUTINE)
        return;
    if (missing.kind == NB_MISSING_GOROUTINE)
        missing.origin = find_goroutine_slot(sample, arch, missing.origin);
    if (missing.origin == 0 || (had_goroutine && missing.kind != NB_MISSING_GOROUTINE))
        return;
    end.extra = cover(end.extra, missing, room);
    end.extra.word_size = arch->word_size;
    nb_programs_set_stack_end(&sampler->programs, end);
}

void nb_stack_hints_update(const struct nb_sampler *sampler, const struct nb_raw_sample *sample,
                           const struct nb_arch *arch, struct nb_stack_extent extent)
{
    if (sampler->bpf_failure)
        return;
    if (sample->cause == NB_BPF_TICK)
        update_end(sampler, sample, extent);
    update_extra(sampler, sample, arch, extent.missing);
}
