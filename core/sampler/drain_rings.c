/* Reads the sampler's rings, and merges their records in time order. */
#include "os/clock.h"
#include "sampler/frame_lookahead.h"
#include "sampler/sampler.h"

#include <unistd.h>

/* A record that is dated further in the future than this is taken to be corrupt. It would otherwise
 * hold up its ring until that time. */
#define FUTURE_LIMIT_NS (10 * NB_NS_PER_S)

/* How often to count again when a tick has been counted by the kernel but is not yet in a ring. */
#define COUNT_ATTEMPTS 10
#define COUNT_PAUSE_US 500

/* In bytes: room for a switch, and for the record of a loss that the kernel would put before it. */
#define SWITCH_RING_MARGIN (3 * NB_SWITCH_SIZE)

static void note_gap(struct nb_sampler *sampler, const struct nb_sampler_handlers *handlers)
{
    sampler->gap_end_ns = nb_clock_now_ns();
    sampler->filter.gaps++;
    handlers->on_gap(handlers->context);
}

/* Discards all that is unread after a corrupt record, since the next record cannot be found. */
static void reset(struct nb_sampler *sampler, struct nb_ring_reader *reader, bool has_changes,
                  const struct nb_sampler_handlers *handlers)
{
    nb_perf_ring_consume(&reader->ring, nb_perf_ring_unread_bytes(&reader->ring));
    reader->next_ns = NB_NEVER;
    sampler->ring_resets++;
    if (has_changes)
        note_gap(sampler, handlers);
}

/* Reads the header and the time of the ring's oldest record. False if the record is impossible. */
static bool peek(struct nb_ring_reader *reader, uint64_t now_ns)
{
    const struct nb_perf_ring *ring = &reader->ring;
    enum nb_perf_ring_content content =
        ring->control ? nb_perf_ring_header(ring, 0, &reader->next) : NB_PERF_RING_END;
    reader->next_ns = NB_NEVER;
    if (content != NB_PERF_RING_RECORD)
        return content == NB_PERF_RING_END;
    nb_perf_ring_copy(ring, (uint32_t)nb_record_time_offset(&reader->next), &reader->next_ns,
                      sizeof(reader->next_ns));
    return reader->next_ns <= now_ns || reader->next_ns <= nb_clock_now_ns() + FUTURE_LIMIT_NS;
}

/* The kernel reports a loss only with its next record, which is too late for the samples between.
 * But only the collector makes room, so a ring that has lost a record is still nearly full. */
static bool may_have_overflowed(const struct nb_perf_ring *ring)
{
    return nb_perf_ring_unread_bytes(ring) + NB_CHANGE_SIZE_LIMIT > ring->size;
}

static void handle_piece(struct nb_sampler *sampler, struct nb_raw_piece raw)
{
    struct nb_pieces *pieces = &sampler->pieces;
    if (raw.index == 0) {
        *pieces = (struct nb_pieces){0};
        sampler->next_piece = 0;
    }
    if (raw.index != sampler->next_piece || raw.index == NB_BPF_PIECE_LIMIT ||
        raw.piece.size > nb_sampler_piece_room(&sampler->config.sizes) - pieces->size) {
        sampler->next_piece = NB_NONE;
        return;
    }
    raw.piece.bytes = memcpy(sampler->piece_bytes + pieces->size, raw.piece.bytes, raw.piece.size);
    *(raw.is_goroutine ? &pieces->goroutine : &pieces->stacks[pieces->stack_count++]) = raw.piece;
    pieces->size += raw.piece.size;
    sampler->next_piece++;
}

/* Without eBPF, finds what the sample is of. Returns whether to pass it on. */
static bool filter_sample(struct nb_sampler *sampler, struct nb_cpu_events *events,
                          struct nb_raw_sample *sample)
{
    const bool is_target = nb_sample_filter_keep(&sampler->filter, sample);
    for (size_t i = 0; i < NB_SAMPLED_COUNT; i++) {
        if (events->sampled[i].period != 0 && events->sampled[i].id == sample->event_id) {
            sample->cause = i == NB_SAMPLED_FAULTS ? NB_BPF_FAULT : NB_BPF_WAIT;
            return nb_sampler_count_plain_sample(sampler, &events->sampled[i], sample, is_target);
        }
    }
    return is_target;
}

static void dispatch_sample(struct nb_sampler *sampler, struct nb_cpu_events *events,
                            struct nb_raw_sample *sample,
                            const struct nb_sampler_handlers *handlers)
{
    const struct nb_ring_reader *reader = &events->samples;
    if (sample->piece_count > 0 && sample->piece_count == sampler->next_piece)
        sample->pieces = &sampler->pieces;
    if (sampler->bpf_failure != 0 && !filter_sample(sampler, events, sample))
        return;
    const bool is_tick = sample->cause == NB_BPF_TICK;
    struct nb_frame_lookahead lookahead;
    lookahead.ring = &reader->ring;
    lookahead.sample = sample;
    lookahead.offset = reader->next.size;
    lookahead.index = 0;
    if (NB_WITH_PYTHON && sample->has_frames)
        sample->frames = (struct nb_raw_frames){nb_frame_lookahead_next, &lookahead};
    sample->cpu = reader->cpu;
    sample->weight = is_tick ? sampler->weight : 1;
    if (sample->cause == NB_BPF_WAIT && sample->record.wait.which != NB_BPF_CAPTURED &&
        sampler->programs.wakes_at_sys_exit)
        sample->kernel_depth = 0;
    handlers->on_sample(handlers->context, sample);
    sample->frames = (struct nb_raw_frames){0};
    sampler->filter.counts.taken += is_tick && sampler->bpf_failure != 0;
    sampler->ticks_read += is_tick ? sample->weight : 0;
}

/* The kernel stops a clock that passes kernel.perf_event_max_sample_rate, until the scheduler's
 * next tick. An idle CPU has no such ticks, and so passes it at any rate; that matters only if idle
 * time is sampled. */
static void handle_throttling(struct nb_sampler *sampler, struct nb_ring_reader *reader,
                              struct nb_cursor record)
{
    const struct nb_target *target = &sampler->config.target;
    if (reader->next.type == PERF_RECORD_THROTTLE) {
        bool matters = nb_record_current_tid(record) != 0 ||
                       (target->scope == NB_SCOPE_SYSTEM && !target->skip_idle);
        sampler->throttles += matters;
        reader->throttled_since_ns = matters ? reader->next_ns : 0;
    } else if (reader->throttled_since_ns != 0) {
        sampler->throttled_ns +=
            reader->next_ns - NB_MIN(reader->throttled_since_ns, reader->next_ns);
        reader->throttled_since_ns = 0;
    }
}

/* Without eBPF, the lost ticks' process is unknown, so they count as the target's. If other events
 * share the ring, the ticks among the lost records are found from how long the ring was full. */
static void handle_loss(struct nb_sampler *sampler, const struct nb_ring_reader *reader,
                        uint64_t lost)
{
    const struct nb_sampler_config *config = &sampler->config;
    if (lost > 0 && nb_tracing_is_on(config->tracing)) {
        sampler->lost_ns += reader->next_ns - NB_MIN(reader->previous_ns, reader->next_ns);
        lost = config->tracing->skips_cpu ? 0 : NB_MIN(lost, sampler->lost_ns / config->period_ns);
        sampler->lost_ns %= config->period_ns;
    }
    sampler->filter.counts.taken += lost;
    sampler->filter.counts.lost += lost;
}

/* False if the record says that it is a sample, and cannot be read as one. */
static bool handle_sample(struct nb_sampler *sampler, struct nb_cpu_events *events,
                          struct nb_cursor record, const struct nb_sampler_handlers *handlers)
{
    struct nb_ring_reader *reader = &events->samples;
    const uint32_t type = reader->next.type;
    struct nb_raw_sample sample;
    struct nb_raw_piece piece;
    struct nb_raw_frame frame;
    reader->has_pieces = nb_record_piece(record, &piece);
    if (reader->cpu != sampler->piece_cpu)
        sampler->next_piece = NB_NONE;
    sampler->piece_cpu = reader->cpu;
    if (reader->has_pieces) {
        handle_piece(sampler, piece);
    } else if (nb_record_frame(record, &frame)) {
        /* It was read with its sample. */
    } else if (type == PERF_RECORD_SAMPLE) {
        const size_t register_count = (size_t)__builtin_popcountll(sampler->config.register_mask);
        if (!nb_record_sample(record, register_count, sampler->bpf_failure == 0, &sample))
            return false;
        dispatch_sample(sampler, events, &sample, handlers);
    } else if (type == PERF_RECORD_THROTTLE || type == PERF_RECORD_UNTHROTTLE) {
        handle_throttling(sampler, reader, record);
    } else {
        handle_loss(sampler, reader, nb_record_lost(record));
    }
    reader->previous_ns = reader->next_ns;
    sampler->next_piece = reader->has_pieces ? sampler->next_piece : NB_NONE;
    nb_gauge_note(&sampler->sample_gauge,
                  NB_MIN(nb_perf_ring_unread_bytes(&reader->ring), reader->ring.size));
    reader->bytes_read += reader->next.size;
    sampler->sample_bytes = NB_MAX(sampler->sample_bytes, reader->bytes_read);
    nb_perf_ring_consume(&reader->ring, reader->next.size);
    return true;
}

/* A full ring has lost the switches from its newest record until now. */
static void handle_switch(struct nb_sampler *sampler, struct nb_ring_reader *reader,
                          struct nb_cursor record)
{
    struct nb_perf_ring *ring = &reader->ring;
    struct nb_switch change;
    if (nb_record_switch(record, &change) &&
        (!change.is_out || nb_sample_filter_is_target(&sampler->filter, change.pid)))
        nb_thread_table_add_switch(&sampler->threads, &change);

    const uint32_t unread = nb_perf_ring_unread_bytes(ring);
    if (unread + SWITCH_RING_MARGIN > ring->size) {
        reader->gap_position = reader->gap_end_ns ? reader->gap_position : ring->tail + unread;
        reader->gap_end_ns = nb_clock_now_ns();
    }
    nb_perf_ring_consume(ring, reader->next.size);
    if (reader->gap_end_ns && (int32_t)(ring->tail - reader->gap_position) >= 0) {
        nb_thread_table_add_gap(&sampler->threads, reader->next_ns, reader->gap_end_ns);
        reader->gap_end_ns = 0;
    }
}

static void handle_task_event(struct nb_sampler *sampler, const struct nb_task_event *event)
{
    nb_sample_filter_note(&sampler->filter, event);
    if (sampler->config.tracing->off_cpu && event->pid != 0 &&
        nb_sample_filter_is_target(&sampler->filter, event->pid))
        nb_thread_table_add_task_event(&sampler->threads, event);
}

static void handle_change(struct nb_sampler *sampler, struct nb_ring_reader *reader,
                          struct nb_cursor record, const struct nb_sampler_handlers *handlers)
{
    struct nb_task_event event;
    struct nb_change change;
    if (sampler->bpf_failure != 0 && nb_record_task(record, &event))
        handle_task_event(sampler, &event);
    if (reader->next_ns > sampler->gap_end_ns && nb_record_change(record, &change))
        handlers->on_change(handlers->context, &change);

    bool overflowed = may_have_overflowed(&reader->ring);
    const uint32_t fill = NB_MIN(nb_perf_ring_unread_bytes(&reader->ring), reader->ring.size);
    sampler->change_fill = NB_MAX(sampler->change_fill, fill);
    nb_gauge_note(&sampler->change_gauge, fill);
    nb_perf_ring_consume(&reader->ring, reader->next.size);
    if (overflowed) {
        sampler->change_gauge.overflows += reader->next_ns > sampler->gap_end_ns;
        note_gap(sampler, handlers);
    }
}

/* Of records with the same time, a change comes first, and a switch after its sample. */
static struct nb_ring_reader *oldest_ring_of(struct nb_cpu_events *events)
{
    struct nb_ring_reader *oldest =
        events->samples.next_ns < events->changes.next_ns ? &events->samples : &events->changes;
    return events->switches.next_ns < oldest->next_ns ? &events->switches : oldest;
}

/* Returns a CPU's place in the merge. One that has sent pieces goes first: they have one buffer. */
static uint64_t next_ns_of(struct nb_cpu_events *events, uint64_t now_ns)
{
    return events->samples.has_pieces && events->samples.next_ns <= now_ns
               ? 0
               : oldest_ring_of(events)->next_ns;
}

/* A change that a sample depends on was published before the sample was taken. `now_ns` has passed,
 * so no change that a sample up to then needs can still be on its way. */
void nb_sampler_drain(struct nb_sampler *sampler, uint64_t now_ns,
                      const struct nb_sampler_handlers *handlers)
{
    struct nb_cpu_events *const end = sampler->cpus + sampler->config.cpu_capacity;
    sampler->drains++;
    for (struct nb_cpu_events *events = sampler->cpus; events < end; events++) {
        if (!peek(&events->changes, now_ns))
            reset(sampler, &events->changes, true, handlers);
        if (!peek(&events->samples, now_ns))
            reset(sampler, &events->samples, false, handlers);
        if (!peek(&events->switches, now_ns))
            reset(sampler, &events->switches, false, handlers);
    }
    for (;;) {
        struct nb_cpu_events *oldest = sampler->cpus;
        for (struct nb_cpu_events *events = oldest + 1; events < end; events++)
            oldest = next_ns_of(events, now_ns) < next_ns_of(oldest, now_ns) ? events : oldest;
        if (next_ns_of(oldest, now_ns) > now_ns)
            return;

        struct nb_ring_reader *reader = oldest_ring_of(oldest);
        struct nb_cursor record = nb_perf_ring_view(&reader->ring, 0, reader->next.size,
                                                    sampler->scratch, sampler->scratch_size);
        reader->current_size = reader->next.size;
        bool is_valid = true;
        if (reader == &oldest->samples)
            is_valid = handle_sample(sampler, oldest, record, handlers);
        else if (reader == &oldest->changes)
            handle_change(sampler, reader, record, handlers);
        else
            handle_switch(sampler, reader, record);
        reader->current_size = 0;
        if (!is_valid || !peek(reader, now_ns))
            reset(sampler, reader, reader == &oldest->changes, handlers);
    }
}

/* ---- What is still in the rings ---- */

static uint64_t count_unread_ticks(const struct nb_sampler *sampler)
{
    _Alignas(uint64_t) uint8_t scratch[NB_SAMPLE_OVERHEAD];
    struct perf_event_header header;
    uint64_t ticks = 0;
    for (uint32_t i = 0; sampler->bpf_failure == 0 && i < sampler->config.cpu_capacity; i++) {
        const struct nb_perf_ring *ring = &sampler->cpus[i].samples.ring;
        for (uint32_t at = 0;
             ring->control && nb_perf_ring_header(ring, at, &header) == NB_PERF_RING_RECORD;
             at += header.size)
            ticks += nb_record_is_tick(
                nb_perf_ring_view(ring, at, header.size, scratch, sizeof(scratch)));
    }
    return ticks * sampler->weight;
}

struct nb_sample_counts nb_sampler_count_with_unread(const struct nb_sampler *sampler)
{
    struct nb_sample_counts counts;
    uint64_t seen;
    int attempts = COUNT_ATTEMPTS;
    do {
        uint64_t unread = count_unread_ticks(sampler);
        counts = nb_sampler_count(sampler);
        counts.unread = unread;
        seen = counts.lost + sampler->ticks_read + unread;
    } while (counts.taken != seen && sampler->ring_resets == 0 && --attempts > 0 &&
             usleep(COUNT_PAUSE_US) == 0);
    /* What a reset discards cannot be read, and so cannot be counted in any other way. */
    counts.discarded = sampler->ring_resets > 0 ? counts.taken - NB_MIN(seen, counts.taken) : 0;
    return counts;
}

static bool each_unread_change(void *context, void (*visit)(void *, const struct nb_change *),
                               void *visitor)
{
    const struct nb_sampler *sampler = context;
    _Alignas(uint64_t) uint8_t scratch[NB_CHANGE_SIZE_LIMIT];
    bool complete = true;
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++) {
        const struct nb_ring_reader *reader = &sampler->cpus[i].changes;
        if (!reader->ring.control)
            continue;
        struct perf_event_header header;
        struct nb_change change;
        enum nb_perf_ring_content content;
        for (uint32_t at = reader->current_size;
             (content = nb_perf_ring_header(&reader->ring, at, &header)) == NB_PERF_RING_RECORD;
             at += header.size) {
            if (nb_record_change(
                    nb_perf_ring_view(&reader->ring, at, header.size, scratch, sizeof(scratch)),
                    &change))
                visit(visitor, &change);
        }
        complete &= content == NB_PERF_RING_END && !may_have_overflowed(&reader->ring);
    }
    return complete;
}

struct nb_unread_changes nb_sampler_unread_changes(struct nb_sampler *sampler)
{
    return (struct nb_unread_changes){each_unread_change, sampler};
}
