#include "agent/plan.h"

#include "agent/stop_signals.h"
#include "collect/live_allocations.h"
#include "collect/thread_totals.h"
#include "export/otlp_client.h"
#include "export/replay.h"
#include "report/outputs.h"
#include "report/views.h"
#include "upload/uploader.h"

#define DEFAULT_BUDGET (NB_BOARD_MEMORY_KIB * NB_KIB)
#define DEFAULT_PER_EXTRA_CPU (NB_BOARD_MEMORY_PER_EXTRA_CPU_KIB * NB_KIB)

/* A larger image, as with shared libraries, raises the default. */
#define DEFAULT_IMAGE (1408 * NB_KIB)

#define COLLECTOR_STACK_SIZE (68 * NB_KIB)

/* For libelf to read a debug file with. glibc's resolver loads plug-ins and takes 64 KiB replies.
 */
#ifdef __GLIBC__
#define LEAST_REPORTER_HEAP (160 * NB_KIB)
#else
#define LEAST_REPORTER_HEAP (28 * NB_KIB)
#endif

#define SMALLEST_RING (64 * NB_KIB)
#define USUAL_RING (512 * NB_KIB)
#define LARGEST_RING (4 * NB_MIB)
#define COMFORTABLE_TABLES (960 * NB_KIB)
#define TABLES_BESIDE_PROBES (896 * NB_KIB) /* whose bursts need the usual ring more */
#define TABLES_FOR_PROBES (704 * NB_KIB)    /* with no CPU samples to hold */
#define USUAL_THREADS 512 /* that the probes follow, also with rings of half the usual size */

#define CALM_HZ 100  /* up to which a ring may get fuller before it is read */
#define BURST_HZ 700 /* what probes count as, since their stacks come in bursts */

/* Each table gets its least, then a weighted part of what is left, up to its most. In KiB, and
 * beside its overhead. */
static const struct table {
    const char *name;
    size_t least, weight, most;
} tables[NB_SHARE_COUNT] = {
    [NB_SHARE_IMAGE] = {"program", 0, 0, 0},
    [NB_SHARE_STACKS] = {"thread_stacks", 0, 0, 0},
    [NB_SHARE_BPF] = {"bpf", 0, 0, 0},
    [NB_SHARE_RINGS] = {"rings", 0, 0, 0},
    [NB_SHARE_STATE] = {"state", 0, 0, 0},
    [NB_SHARE_HEAP] = {"reporter_heap", 0, 0, 0},
    [NB_SHARE_PROCESSES] = {"processes", 40, 12, 4096},
    [NB_SHARE_UNWIND] = {"unwind", 32, 7, 2048},
    [NB_SHARE_WINDOWS] = {"windows", 88, 20, 5120},
    [NB_SHARE_STACK_TOTALS] = {"ledger", 56, 14, 2560},
    [NB_SHARE_NAMES] = {"names", 56, 14, 8192},
    [NB_SHARE_PROFILE] = {"profile", 48, 12, 2048},
    [NB_SHARE_EXPORT] = {"export", 24, 2, 512},
    [NB_SHARE_QUEUE] = {"queue", 24, 20, 65536},
    [NB_SHARE_UPLOADS] = {"uploads", 0, 2, 1024},
    [NB_SHARE_STORE] = {"store", 32, 36, 4096},
    [NB_SHARE_TREE] = {"tally", 72, 36, 262144},
    [NB_SHARE_VIEWS] = {"views", 0, 36, 262144},
};

const char *nb_share_name(enum nb_share share)
{
    return tables[share].name;
}

size_t nb_plan_sum(const struct nb_plan *plan, enum nb_share first)
{
    size_t sum = 0;
    for (size_t share = first; share < NB_SHARE_COUNT; share++)
        sum += plan->shares[share];
    return sum;
}

static bool is_needed(const struct nb_config *config, size_t share)
{
    switch (share) {
    case NB_SHARE_EXPORT:
    case NB_SHARE_QUEUE:
        return config->exports;
    case NB_SHARE_UPLOADS:
        return config->export.uploads;
    case NB_SHARE_STORE:
        return nb_config_stores(config);
    case NB_SHARE_STACK_TOTALS:
        return nb_tracing_is_on(&config->tracing);
    case NB_SHARE_VIEWS:
        return nb_config_shows(config) || nb_config_serves_symbols(config);
    default:
        return share != NB_SHARE_TREE || nb_config_has_outputs(config);
    }
}

/* What a share needs whatever its size. */
static size_t overhead(const struct nb_config *config, const struct nb_map_sizes *maps,
                       size_t share)
{
    const struct nb_export_config *export = &config->export;
    switch (share) {
    case NB_SHARE_STACK_TOTALS:
        return nb_thread_totals_size(maps->threads) + nb_live_allocations_size(maps->blocks);
    case NB_SHARE_EXPORT:
        return nb_otlp_client_size(export->protocol) +
               nb_request_body_overhead(export->compression);
    case NB_SHARE_UPLOADS:
        return nb_uploader_size(export->upload_mode);
    case NB_SHARE_STORE:
        return NB_WITH_STORE ? nb_store_overhead() + (config->exports ? nb_replay_size() : 0) : 0;
    case NB_SHARE_TREE:
        return nb_outputs_overhead(config);
    case NB_SHARE_VIEWS:
        return nb_views_least_size(config);
    default:
        return 0;
    }
}

static struct nb_map_sizes map_sizes(const struct nb_config *config, size_t ring)
{
    const struct nb_tracing *tracing = &config->tracing;
    size_t threads = NB_MAX(ring / 1024, NB_MIN(ring / 512, USUAL_THREADS));
    bool walks = !config->copies_all && !tracing->skips_cpu && ring > SMALLEST_RING;
    return (struct nb_map_sizes){
        .family = config->command ? (uint32_t)(ring / 512) : 0,
        .threads = (uint32_t)threads * (tracing->off_cpu + (tracing->event_count > 0)),
        .blocks = tracing->heap ? (uint32_t)(ring / 256) : 0,
        .rule_sets = walks ? (uint32_t)(ring / 512) : 0,
        .deepest_copy = (uint32_t)NB_MIN(ring / 4 - 2 * NB_KIB, NB_LARGEST_STACK_COPY),
        .far_pages = ring >= USUAL_RING && !tracing->skips_cpu ? NB_BPF_PAGE_LIMIT : 0,
    };
}

static size_t default_budget(const struct nb_config *config, const struct nb_machine *machine)
{
    return DEFAULT_BUDGET + nb_views_extra_budget(config) +
           (NB_MAX(machine->present_cpus, 2) - 2) * DEFAULT_PER_EXTRA_CPU +
           (NB_MAX(machine->image_size, DEFAULT_IMAGE) - DEFAULT_IMAGE);
}

/* A ring should ride out a stall of the collector, even if no stack's depth is known. It holds 14
 * such, and so the copy's size does not hang on the frequency, until they span less than 30 ms. */
static uint32_t stack_copy(size_t ring, uint32_t frequency_hz)
{
    size_t samples = NB_MAX(14, frequency_hz * 30 / 1000);
    size_t least = NB_MIN(ring / 8, 16 * NB_KIB);
    return (uint32_t)(NB_MIN(NB_MAX(ring / samples, least), NB_LARGEST_STACK_COPY) / NB_KIB *
                      NB_KIB);
}

/* Sets all but the tables' shares, for rings of one size. */
static void plan_fixed(const struct nb_config *config, const struct nb_machine *machine,
                       size_t ring, struct nb_plan *plan)
{
    size_t page = machine->page_size;
    uint32_t frequency_hz =
        NB_MAX(config->frequency_hz, nb_tracing_is_on(&config->tracing) ? BURST_HZ : 0);
    plan->sampler = (struct nb_sampler_sizes){
        .sample_ring = ring,
        .change_ring = NB_MAX(NB_MAX(ring / 8, 16 * NB_KIB), page),
        .stack_copy = stack_copy(ring, frequency_hz),
        .waking_fill = (uint32_t)ring / 8 * (frequency_hz <= CALM_HZ ? 3 : 2),
        .maps = map_sizes(config, ring),
    };
    plan->sampler.maps.full_copies = (uint32_t)ring / 2 / plan->sampler.stack_copy;

    size_t sampled_cpus = config->cpu == NB_NONE ? machine->present_cpus : 1;
    size_t *shares = plan->shares;
    shares[NB_SHARE_IMAGE] = machine->image_size;
    shares[NB_SHARE_STACKS] = nb_round_up(NB_REPORTER_STACK_SIZE, page) +
                              nb_round_up(NB_STOP_STACK_SIZE, page) +
                              nb_views_stack_size(config, page) +
                              nb_round_up(COLLECTOR_STACK_SIZE + machine->arguments_size, page);
    shares[NB_SHARE_BPF] =
        nb_programs_size(machine->possible_cpus, &config->tracing, &plan->sampler.maps);
    shares[NB_SHARE_RINGS] =
        sampled_cpus * (ring + page) + machine->present_cpus * (plan->sampler.change_ring + page);
    shares[NB_SHARE_STATE] = nb_round_up(machine->state_size + NB_ARENA_ALIGN +
                                             nb_sampler_size(machine->present_cpus, &plan->sampler),
                                         page);
    shares[NB_SHARE_HEAP] = LEAST_REPORTER_HEAP + nb_tls_heap_size(nb_config_tls_sessions(config));
    for (size_t share = NB_SHARE_PROCESSES; share < NB_SHARE_COUNT; share++)
        shares[share] = is_needed(config, share)
                            ? nb_round_up(overhead(config, &plan->sampler.maps, share), NB_KIB) +
                                  tables[share].least * NB_KIB
                            : 0;
}

/* The region is mapped in whole pages, so the last one may be partly waste. */
static size_t needed(const struct nb_plan *plan, const struct nb_machine *machine)
{
    return nb_plan_sum(plan, NB_SHARE_IMAGE) + machine->page_size;
}

/* Rings may take as much as they leave the tables; up to the usual size, also more than that. */
static bool suits(const struct nb_config *config, const struct nb_plan *plan,
                  const struct nb_machine *machine)
{
    if (needed(plan, machine) > plan->budget)
        return false;
    size_t for_tables =
        plan->budget - needed(plan, machine) + nb_plan_sum(plan, NB_SHARE_PROCESSES);
    size_t enough = config->tracing.skips_cpu            ? TABLES_FOR_PROBES
                    : nb_tracing_is_on(&config->tracing) ? TABLES_BESIDE_PROBES
                                                         : COMFORTABLE_TABLES;
    return for_tables >= plan->shares[NB_SHARE_RINGS] * 5 / 4 ||
           (plan->sampler.sample_ring <= USUAL_RING && for_tables >= enough);
}

/* Beside a store, the queue holds only what is about to go. */
static size_t weight_of(const struct nb_config *config, size_t share)
{
    if (share == NB_SHARE_VIEWS && !nb_config_shows(config))
        return 0;
    return tables[share].weight / (share == NB_SHARE_QUEUE && nb_config_stores(config) ? 4 : 1);
}

static void share_out(const struct nb_config *config, size_t spare_kib, struct nb_plan *plan)
{
    size_t weights = 0;
    for (size_t share = NB_SHARE_PROCESSES; share < NB_SHARE_COUNT; share++)
        weights += is_needed(config, share) ? weight_of(config, share) : 0;
    for (size_t share = NB_SHARE_PROCESSES; share < NB_SHARE_COUNT; share++) {
        const struct table *table = &tables[share];
        if (is_needed(config, share))
            plan->shares[share] +=
                NB_MIN(spare_kib * weight_of(config, share) / weights, table->most - table->least) *
                NB_KIB;
    }
}

bool nb_plan_make(const struct nb_config *config, const struct nb_machine *machine,
                  struct nb_plan *plan, struct nb_error *error)
{
    plan->budget = config->memory_bytes ? config->memory_bytes : default_budget(config, machine);
    const size_t largest_ring = machine->ring_limit ? machine->ring_limit : LARGEST_RING;
    size_t ring = largest_ring;
    plan_fixed(config, machine, ring, plan);
    while (ring > SMALLEST_RING && !suits(config, plan, machine)) {
        ring /= 2;
        plan_fixed(config, machine, ring, plan);
    }

    plan->rings_can_grow = ring < largest_ring;
    size_t least = needed(plan, machine);
    if (least > plan->budget)
        return NB_FAIL(error,
                       "a budget of %zu KiB is too small for this run on %u CPU%s; "
                       "give --memory %zuK or more",
                       plan->budget / NB_KIB, machine->present_cpus,
                       machine->present_cpus == 1 ? "" : "s",
                       nb_round_up(least + machine->page_size, 16 * NB_KIB) / NB_KIB);
    share_out(config, (plan->budget - least) / NB_KIB, plan);
    return true;
}

bool nb_plan_shrink_rings(const struct nb_config *config, struct nb_machine *machine,
                          struct nb_plan *plan)
{
    machine->ring_limit = plan->sampler.sample_ring / 2;
    return machine->ring_limit >= SMALLEST_RING &&
           nb_plan_make(config, machine, plan, &(struct nb_error){0});
}
