/* Each thread's totals of waits, events and page faults. They are in a BPF map; or without eBPF, in
 * a table that this file fills from perf's records. */
#include "sampler/sampler.h"

#include <errno.h>
#include <signal.h>

/* In bytes. A context switch takes 64, and the largest ring holds 40 ms of 100,000 a second. */
#define LARGEST_SWITCH_RING (256 * NB_KIB)

/* A thread that has samples on one CPU within this time has very likely run all the time between.
 */
#define TIME_SLICE_NS (10 * NB_NS_PER_MS)

/* The table and the rings of switches take the memory that was planned for the BPF programs. */
bool nb_sampler_init_thread_table(struct nb_sampler *sampler)
{
    struct nb_sampler_config *config = &sampler->config;
    const struct nb_map_sizes *maps = &config->sizes.maps;
    const size_t page = nb_page_size();
    const size_t size = nb_round_up(nb_thread_table_size(maps->threads), page);
    const size_t for_each_cpu =
        (nb_programs_size(config->cpu_capacity, config->tracing, maps) - size) /
        config->cpu_capacity;
    config->switch_ring = page;
    while (2 * config->switch_ring + page <= for_each_cpu &&
           config->switch_ring < LARGEST_SWITCH_RING)
        config->switch_ring *= 2;
    if (!nb_region_init(&sampler->thread_memory, size, 0))
        return false;
    struct nb_arena arena = nb_arena_over(sampler->thread_memory.start, size);
    nb_thread_table_init(&sampler->threads, &arena, maps->threads, config->tracing);
    return true;
}

/* Takes faults for which no sample stands. Those that a period can explain go to the thread of the
 * CPU's previous sample. Any more had samples that were lost, and may be of any process, unless
 * that thread is known to have kept the CPU. */
static void count_unsampled_faults(struct nb_sampler *sampler, const struct nb_sampled_event *event,
                                   uint64_t faults, bool has_kept_cpu)
{
    if (has_kept_cpu || faults <= event->longest_period)
        nb_thread_table_add_faults(&sampler->threads, event->last_tid, faults);
    else
        sampler->lost_faults += faults;
}

bool nb_sampler_count_plain_sample(struct nb_sampler *sampler, struct nb_sampled_event *event,
                                   struct nb_raw_sample *sample, bool is_target)
{
    const struct nb_sampled_event before = *event;
    uint64_t events = nb_sampled_event_note_sample(event, sample->count, sample->time_ns);
    if (sample->cause == NB_BPF_FAULT && events > before.period) {
        count_unsampled_faults(sampler, &before, events - before.period,
                               sample->tid == before.last_tid &&
                                   sample->time_ns < before.last_ns + TIME_SLICE_NS);
        events = before.period;
    }
    is_target = is_target && sample->pid != 0 && sample->tid != 0;
    event->last_tid = is_target ? sample->tid : 0;
    return is_target && nb_thread_table_add_sample(&sampler->threads, sample, events);
}

static bool has_unread_switch(const struct nb_sampler *sampler, uint32_t tid)
{
    _Alignas(uint64_t) uint8_t scratch[NB_SWITCH_SIZE];
    struct perf_event_header header;
    struct nb_switch record;
    for (uint32_t i = 0; i < sampler->config.cpu_capacity; i++) {
        const struct nb_perf_ring *ring = &sampler->cpus[i].switches.ring;
        for (uint32_t at = 0;
             ring->control && nb_perf_ring_header(ring, at, &header) == NB_PERF_RING_RECORD;
             at += header.size) {
            if (nb_record_switch(nb_perf_ring_view(ring, at, header.size, scratch, sizeof(scratch)),
                                 &record) &&
                record.tid == tid)
                return true;
        }
    }
    return false;
}

static bool is_gone(const void *sampler, uint32_t tid)
{
    return kill((pid_t)tid, 0) != 0 && errno == ESRCH && !has_unread_switch(sampler, tid);
}

/* Gives the faults since a CPU's latest sample to that sample's thread. It matters after a burst,
 * which has raised the period. */
static void count_last_faults(struct nb_sampler *sampler, struct nb_cpu_events *events)
{
    struct nb_sampled_event *event = &events->sampled[NB_SAMPLED_FAULTS];
    if (event->fd < 0 || (sampler->running && event->period == event->least_period))
        return;
    const uint64_t count = nb_sampled_event_read(event);
    if (nb_perf_ring_unread_bytes(&events->samples.ring) > 0)
        return;
    count_unsampled_faults(sampler, event, count - event->count, false);
    event->count = count;
}

void nb_sampler_each_thread(struct nb_sampler *sampler, uint64_t now_ns, bool is_closing,
                            nb_bpf_thread_visitor *visit, void *context)
{
    if (sampler->bpf_failure == 0) {
        nb_programs_each_thread(&sampler->programs, is_closing, visit, context);
        return;
    }
    for (struct nb_cpu_events *it = sampler->cpus;
         it < sampler->cpus + sampler->config.cpu_capacity; it++) {
        if (it->cpu == NB_NONE)
            continue;
        count_last_faults(sampler, it);
        for (size_t i = 0; i < NB_SAMPLED_COUNT; i++)
            nb_sampled_event_relax(&it->sampled[i], now_ns);
    }
    nb_thread_table_each(&sampler->threads, &(struct nb_thread_table_visit){
                                                is_gone, sampler, is_closing, visit, context});
}

bool nb_sampler_claim_wait(struct nb_sampler *sampler, uint64_t key,
                           const struct nb_bpf_thread *thread, bool has_stack)
{
    if (sampler->bpf_failure == 0)
        return nb_programs_wait_start_ns(&sampler->programs, key) == thread->since_ns;
    return !has_unread_switch(sampler, thread->tid) &&
           nb_thread_table_claim_wait(&sampler->threads, key, has_stack);
}
