#include "sampler/perf_record.h"

#include <string.h>
#include <sys/sysmacros.h>

static uint32_t u32(struct nb_cursor *record)
{
    return (uint32_t)nb_cursor_le(record, 4);
}

static uint64_t u64(struct nb_cursor *record)
{
    return nb_cursor_le(record, 8);
}

static const uint64_t *words(struct nb_cursor *record, uint64_t count)
{
    record->failed |= count > UINT16_MAX || record->offset % sizeof(uint64_t) != 0;
    return (const uint64_t *)nb_cursor_view(record, count * sizeof(uint64_t));
}

size_t nb_record_time_offset(const struct perf_event_header *header)
{
    return header->type == PERF_RECORD_SAMPLE ? sizeof(*header) + 2 * sizeof(uint32_t)
                                              : header->size - sizeof(uint64_t);
}

static void read_kernel_stack(struct nb_cursor *record, struct nb_raw_sample *sample)
{
    uint64_t depth = u64(record);
    const uint64_t *stack = words(record, depth);
    if (stack && depth > 0 && stack[0] == (uint64_t)PERF_CONTEXT_KERNEL) {
        sample->kernel_stack = stack + 1;
        sample->kernel_depth = (size_t)depth - 1;
    }
}

static void read_user_side(struct nb_cursor *record, size_t register_count,
                           struct nb_raw_sample *sample)
{
    uint64_t abi = u64(record);
    sample->registers_are_64 = abi == PERF_SAMPLE_REGS_ABI_64;
    if (abi != PERF_SAMPLE_REGS_ABI_NONE)
        sample->registers = words(record, register_count);

    uint64_t room = u64(record);
    sample->stack = nb_cursor_view(record, room);
    uint64_t copied = room > 0 ? u64(record) : 0;
    sample->stack_size = (size_t)NB_MIN(copied, room);
    sample->stack_was_cut = room > 0 && copied == room;
}

/* Reads a trail's steps. The cursor is at the end of the nb_bpf_sample that starts the trail. */
static void read_trail(struct nb_cursor *record, uint32_t size, struct nb_stack_trail *trail)
{
    const size_t count = (size - NB_BPF_TRAIL_SIZE(0)) / sizeof(*trail->steps);
    record->failed |= count > NB_BPF_STEP_LIMIT || size != NB_BPF_TRAIL_SIZE(count) ||
                      record->offset % sizeof(uint32_t) != 0;
    u32(record);
    trail->steps = (const void *)nb_cursor_view(record, count * sizeof(*trail->steps));
    trail->count = trail->steps ? count : 0;
    u32(record);
}

/* Reads the rest of an nb_bpf_copied_tick, likewise. */
static void read_copied_tick(struct nb_cursor *record, uint32_t size, bool has_red_zone,
                             struct nb_raw_sample *sample)
{
    const size_t zone_size = size - NB_BPF_COPIED_TICK_SIZE(false);
    u32(record);
    nb_cursor_read(record, sample->probed_calls, sizeof(sample->probed_calls));
    sample->red_zone.bytes = nb_cursor_view(record, zone_size);
    sample->red_zone.size = has_red_zone ? zone_size : 0;
    u32(record);
}

static void read_raw(struct nb_cursor *record, struct nb_raw_sample *sample)
{
    struct nb_bpf_sample raw;
    uint32_t size = u32(record);
    nb_cursor_read(record, &raw, NB_BPF_SAMPLE_SIZE);
    if (raw.cause == NB_BPF_WALKED_TICK)
        read_trail(record, size, &sample->trail);
    else if (size != NB_BPF_SAMPLE_SIZE)
        read_copied_tick(record, size, raw.record.tick.has_red_zone == 1, sample);
    sample->piece_count = raw.piece_count;
    sample->record = raw.record;
    sample->has_frames = raw.has_frames;
    sample->copied_kib = raw.copied_kib;
    memcpy(sample->thread, raw.thread, sizeof(raw.thread));
    sample->idle = raw.cause == NB_BPF_IDLE_TICK;
    sample->cause = NB_MIN(raw.cause, NB_BPF_TICK);
}

bool nb_record_sample(struct nb_cursor record, size_t register_count, bool has_raw,
                      struct nb_raw_sample *sample)
{
    struct perf_event_header header;
    nb_cursor_read(&record, &header, sizeof(header));
    *sample = (struct nb_raw_sample){.cause = NB_BPF_TICK,
                                     .in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) !=
                                                  PERF_RECORD_MISC_USER};
    sample->pid = u32(&record);
    sample->tid = u32(&record);
    sample->time_ns = u64(&record);
    if (sample->pid == UINT32_MAX) /* already reaped */
        sample->pid = 0;
    if (!has_raw) {
        sample->count = u64(&record);
        sample->event_id = u64(&record);
    }
    read_kernel_stack(&record, sample);
    if (has_raw)
        read_raw(&record, sample);
    read_user_side(&record, register_count, sample);
    return header.type == PERF_RECORD_SAMPLE && !record.failed;
}

bool nb_record_is_tick(struct nb_cursor record)
{
    struct perf_event_header header;
    struct nb_raw_sample sample;
    struct nb_bpf_sample raw;
    nb_cursor_read(&record, &header, sizeof(header));
    nb_cursor_skip(&record, 2 * sizeof(uint64_t)); /* the ids and the time */
    /* This fails for a piece of a stack, whose magic number reads as an impossible depth. */
    read_kernel_stack(&record, &sample);
    u32(&record);
    nb_cursor_read(&record, &raw, NB_BPF_SAMPLE_SIZE);
    return header.type == PERF_RECORD_SAMPLE && !record.failed && raw.cause >= NB_BPF_TICK;
}

bool nb_record_piece(struct nb_cursor record, struct nb_raw_piece *raw)
{
    struct perf_event_header header;
    nb_cursor_read(&record, &header, sizeof(header));
    nb_cursor_skip(&record,
                   2 * sizeof(uint64_t) + sizeof(uint32_t)); /* the ids, the time, a length */
    bool is_piece = header.type == PERF_RECORD_SAMPLE && u32(&record) == NB_BPF_PIECE_MAGIC;
    raw->index = (uint16_t)nb_cursor_le(&record, 2);
    raw->is_goroutine = nb_cursor_le(&record, 2);
    raw->piece.size = u32(&record);
    raw->piece.address = u64(&record);
    raw->piece.bytes = nb_cursor_view(&record, raw->piece.size);
    return is_piece && !record.failed;
}

bool nb_record_frame(struct nb_cursor record, struct nb_raw_frame *frame)
{
    struct perf_event_header header;
    nb_cursor_read(&record, &header, sizeof(header));
    nb_cursor_skip(&record, 2 * sizeof(uint64_t)); /* the ids and the time */
    nb_cursor_read(&record, &frame->head, sizeof(frame->head));
    frame->body = record;
    return header.type == PERF_RECORD_SAMPLE && frame->head.magic == NB_BPF_FRAME_MAGIC &&
           !record.failed;
}

static bool read_map(struct nb_cursor *record, struct nb_map *map)
{
    map->start = u64(record);
    map->end = map->start + u64(record);
    map->offset = u64(record);
    uint32_t major = u32(record);
    uint32_t minor = u32(record);
    map->device = makedev(major, minor);
    map->inode = u64(record);
    map->generation = (uint32_t)u64(record);
    nb_cursor_skip(record, 2 * sizeof(uint32_t)); /* protection and flags */

    size_t size = (size_t)nb_cursor_left(record);
    map->path = (const char *)nb_cursor_view(record, size);
    if (!map->path || !memchr(map->path, '\0', size))
        return false;
    nb_map_hide_shared_memory(map);
    return map->start < map->end;
}

bool nb_record_change(struct nb_cursor record, struct nb_change *change)
{
    struct perf_event_header header;
    nb_cursor_read(&record, &header, sizeof(header));
    struct nb_cursor trailer = record;
    trailer.offset = nb_record_time_offset(&header);
    *change = (struct nb_change){.time_ns = u64(&trailer)};
    record.end = NB_MIN(record.end, nb_record_time_offset(&header));

    change->pid = u32(&record);
    if (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT)
        change->parent = u32(&record);
    change->tid = u32(&record);
    if (record.failed || trailer.failed)
        return false;

    switch (header.type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change->kind = header.type == PERF_RECORD_FORK ? NB_CHANGE_FORK : NB_CHANGE_EXIT;
        return change->pid == change->tid; /* only a main thread's start or exit is a change */
    case PERF_RECORD_COMM:
        change->kind = NB_CHANGE_EXEC;
        return header.misc & PERF_RECORD_MISC_COMM_EXEC;
    case PERF_RECORD_MMAP2:
        change->kind = NB_CHANGE_MAP;
        return read_map(&record, &change->map);
    default:
        return false;
    }
}

bool nb_record_task(struct nb_cursor record, struct nb_task_event *event)
{
    struct perf_event_header header;
    nb_cursor_read(&record, &header, sizeof(header));
    struct nb_cursor trailer = record;
    trailer.offset = nb_record_time_offset(&header);
    record.end = NB_MIN(record.end, nb_record_time_offset(&header));
    *event = (struct nb_task_event){
        .kind = NB_TASK_NAMED, .pid = u32(&record), .time_ns = u64(&trailer)};
    if (header.type == PERF_RECORD_COMM) {
        event->tid = u32(&record);
        nb_cursor_read(&record, event->name,
                       (size_t)NB_MIN(nb_cursor_left(&record), sizeof(event->name)));
        return !record.failed;
    }
    event->kind = header.type == PERF_RECORD_FORK ? NB_TASK_STARTED : NB_TASK_ENDED;
    event->parent_pid = u32(&record);
    event->tid = u32(&record);
    event->parent_tid = u32(&record);
    return !record.failed && (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT);
}

bool nb_record_switch(struct nb_cursor record, struct nb_switch *change)
{
    struct perf_event_header header;
    nb_cursor_read(&record, &header, sizeof(header));
    nb_cursor_skip(&record, 2 * sizeof(uint32_t)); /* the ids of the other thread */
    change->pid = u32(&record);
    change->tid = u32(&record);
    change->time_ns = u64(&record);
    change->is_out = header.misc & PERF_RECORD_MISC_SWITCH_OUT;
    change->is_preempted = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    /* The ids are 0 for the idle task and outside our pid namespace, and -1 once reaped. */
    return header.type == PERF_RECORD_SWITCH_CPU_WIDE && !record.failed &&
           (int32_t)change->pid > 0 && (int32_t)change->tid > 0;
}

uint32_t nb_record_current_tid(struct nb_cursor record)
{
    struct perf_event_header header;
    nb_cursor_read(&record, &header, sizeof(header));
    record.offset = nb_record_time_offset(&header) - sizeof(uint32_t);
    return u32(&record);
}

uint64_t nb_record_lost(struct nb_cursor record)
{
    struct perf_event_header header;
    nb_cursor_read(&record, &header, sizeof(header));
    nb_cursor_skip(&record, sizeof(uint64_t)); /* the event's id */
    return header.type == PERF_RECORD_LOST ? u64(&record) : 0;
}
