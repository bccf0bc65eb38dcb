#include "agent/memory_plan.h"

#include "agent/stop_signals.h"
#include "collect/live_allocations.h"
#include "collect/thread_totals.h"
#include "report/reporter.h"

#define DEFAULT_BUDGET (NB_BOARD_MEMORY_KIB * NB_KIB)
#define DEFAULT_PER_EXTRA_CPU (NB_BOARD_MEMORY_PER_EXTRA_CPU_KIB * NB_KIB)

/* The program size that the default budget allows for. A larger program raises the default. */
#define DEFAULT_IMAGE (1408 * NB_KIB)

/* The worst case that "./dev size" finds, rounded up. The main thread's stack can grow beyond it.
 */
#define COLLECTOR_STACK_SIZE (72 * NB_KIB)

/* Enough for libelf to read a debug file. glibc's resolver also needs plug-ins and 64 KiB. */
#ifdef __GLIBC__
#define LEAST_REPORTER_HEAP (160 * NB_KIB)
#else
#define LEAST_REPORTER_HEAP (28 * NB_KIB)
#endif

/* The sizes of a CPU's sample ring, and the least that a default ring must leave for the tables. */
#define SMALLEST_RING (64 * NB_KIB)
#define DEFAULT_RING (512 * NB_KIB)
#define LARGEST_RING (4 * NB_MIB)
#define TABLES_FOR_CPU (960 * NB_KIB)
#define TABLES_FOR_CPU_AND_PROBES (896 * NB_KIB) /* less, as bursts need a large ring */
#define TABLES_FOR_PROBES (704 * NB_KIB)         /* with no CPU samples to hold */
#define DEFAULT_THREADS 512 /* that probes track, even with half the default ring */

#define LOW_RATE_HZ 100 /* up to this frequency, a ring gets fuller before it is read */
#define BURST_HZ 700    /* the frequency assumed for probes, whose stacks come in bursts */

size_t nb_plan_sum(const struct nb_plan *plan, size_t first)
{
    size_t sum = 0;
    for (size_t share = first; share < plan->needs.share_count; share++)
        sum += plan->needs.shares[share].bytes;
    return sum;
}

static struct nb_map_sizes map_sizes(const struct nb_agent_config *config, size_t ring)
{
    const struct nb_tracing *tracing = &config->collect->tracing;
    size_t threads = NB_MAX(ring / 1024, NB_MIN(ring / 512, DEFAULT_THREADS));
    bool walks = !config->collect->copies_all && !tracing->skips_cpu && ring > SMALLEST_RING;
    return (struct nb_map_sizes){
        .family = config->collect->command ? (uint32_t)(ring / 512) : 0,
        .threads = (uint32_t)threads * (tracing->off_cpu + (tracing->event_count > 0)),
        .allocations = tracing->heap ? (uint32_t)(ring / 256) : 0,
        .rule_sets = walks ? (uint32_t)(ring / 512) : 0,
        .deepest_copy = (uint32_t)NB_MIN(ring / 4 - 2 * NB_KIB, NB_LARGEST_STACK_COPY),
        .far_pages = ring >= DEFAULT_RING && !tracing->skips_cpu ? NB_BPF_PAGE_LIMIT : 0,
    };
}

static size_t default_budget(const struct nb_agent_config *config, const struct nb_machine *machine)
{
    struct nb_needs needs = {.page_size = machine->page_size};
    nb_sinks_size(config->report, &needs);
    return DEFAULT_BUDGET + needs.extra_budget_bytes +
           (NB_MAX(machine->present_cpus, 2) - 2) * DEFAULT_PER_EXTRA_CPU +
           (NB_MAX(machine->image_size, DEFAULT_IMAGE) - DEFAULT_IMAGE);
}

/* Returns the bytes to copy of a stack of unknown depth. To outlast a stall of the collector, a
 * ring should hold 14 such copies, or 30 ms of them if that is more. */
static uint32_t stack_copy(size_t ring, uint32_t frequency_hz)
{
    size_t samples = NB_MAX(14, frequency_hz * 30 / 1000);
    size_t least = NB_MIN(ring / 8, 16 * NB_KIB);
    return (uint32_t)(NB_MIN(NB_MAX(ring / samples, least), NB_LARGEST_STACK_COPY) / NB_KIB *
                      NB_KIB);
}

/* Gives each share its minimum, for sample rings of `ring` bytes. */
static void plan_fixed(const struct nb_agent_config *config, const struct nb_machine *machine,
                       size_t ring, struct nb_plan *plan)
{
    size_t page = machine->page_size;
    uint32_t frequency_hz = NB_MAX(config->collect->frequency_hz,
                                   nb_tracing_is_on(&config->collect->tracing) ? BURST_HZ : 0);
    plan->sampler = (struct nb_sampler_sizes){
        .sample_ring = ring,
        .change_ring = NB_MAX(NB_MAX(ring / 8, 16 * NB_KIB), page),
        .stack_copy = stack_copy(ring, frequency_hz),
        .wakeup_bytes = (uint32_t)ring / 8 * (frequency_hz <= LOW_RATE_HZ ? 3 : 2),
        .maps = map_sizes(config, ring),
    };
    plan->sampler.maps.full_copies = (uint32_t)ring / 2 / plan->sampler.stack_copy;

    const struct nb_collect_config *collect = config->collect;
    const struct nb_map_sizes *maps = &plan->sampler.maps;
    const size_t sampled_cpus = collect->cpu == NB_NONE ? machine->present_cpus : 1;
    const bool has_totals = nb_tracing_is_on(&collect->tracing);
    struct nb_needs *needs = &plan->needs;
    *needs = (struct nb_needs){page, .share_count = NB_FIRST_SINK_SHARE};
    nb_sinks_size(config->report, needs);
    const struct nb_share own[NB_FIRST_SINK_SHARE] = {
        [NB_SHARE_IMAGE] = {"program", .bytes = machine->image_size},
        [NB_SHARE_STACKS] = {"thread_stacks",
                             .bytes =
                                 nb_round_up(NB_REPORTER_STACK_SIZE, page) +
                                 nb_round_up(NB_STOP_STACK_SIZE, page) + needs->stack_bytes +
                                 nb_round_up(COLLECTOR_STACK_SIZE + machine->arguments_size, page),
                             .weight = NB_WITH_DEMANGLING ? 10 : 0,
                             .max_extra_bytes = NB_REPORTER_EXTRA_STACK_SIZE},
        [NB_SHARE_BPF] = {"bpf", .bytes = nb_programs_size(machine->possible_cpus,
                                                           &collect->tracing, maps)},
        [NB_SHARE_RINGS] = {"rings",
                            .bytes = sampled_cpus * (ring + page) +
                                     machine->present_cpus * (plan->sampler.change_ring + page)},
        [NB_SHARE_STATE] = {"state", .bytes = nb_round_up(
                                         machine->state_size + NB_ARENA_ALIGN + needs->state_bytes +
                                             nb_sampler_size(machine->present_cpus, &plan->sampler),
                                         page)},
        [NB_SHARE_HEAP] = {"reporter_heap",
                           .bytes = LEAST_REPORTER_HEAP +
                                    nb_tls_heap_size(nb_report_tls_sessions(config->report))},
        [NB_SHARE_PROCESSES] = {"processes", 40 * NB_KIB, 12, 4 * NB_MIB},
        [NB_SHARE_UNWIND] = {"unwind", 32 * NB_KIB, 7, 2 * NB_MIB},
        [NB_SHARE_WINDOWS] = {"windows", 88 * NB_KIB, 20, 5032 * NB_KIB},
        [NB_SHARE_STACK_TOTALS] = {"ledger",
                                   has_totals *
                                       nb_round_up(nb_thread_totals_size(maps->threads) +
                                                       nb_live_allocations_size(maps->allocations) +
                                                       56 * NB_KIB,
                                                   NB_KIB),
                                   has_totals ? 14 : 0, 2504 * NB_KIB},
        [NB_SHARE_NAMES] = {"names", 56 * NB_KIB, 14, 8 * NB_MIB},
        [NB_SHARE_PROFILE] = {"profile", 44 * NB_KIB, 11, 2 * NB_MIB},
    };
    memcpy(needs->shares, own, sizeof(own));
}

/* The sum of the shares, plus a page since the region is mapped in whole pages. */
static size_t min_budget(const struct nb_plan *plan, const struct nb_machine *machine)
{
    return nb_plan_sum(plan, NB_SHARE_IMAGE) + machine->page_size;
}

/* Accepts a plan that leaves the tables a quarter more than the rings take. Rings up to the default
 * size need to leave only a fixed amount. */
static bool ring_size_fits(const struct nb_agent_config *config, const struct nb_plan *plan,
                           const struct nb_machine *machine)
{
    if (min_budget(plan, machine) > plan->budget)
        return false;
    size_t for_tables =
        plan->budget - min_budget(plan, machine) + nb_plan_sum(plan, NB_SHARE_PROCESSES);
    size_t enough = config->collect->tracing.skips_cpu            ? TABLES_FOR_PROBES
                    : nb_tracing_is_on(&config->collect->tracing) ? TABLES_FOR_CPU_AND_PROBES
                                                                  : TABLES_FOR_CPU;
    return for_tables >= plan->needs.shares[NB_SHARE_RINGS].bytes * 5 / 4 ||
           (plan->sampler.sample_ring <= DEFAULT_RING && for_tables >= enough);
}

static void distribute_spare(struct nb_needs *needs, size_t spare_kib)
{
    size_t weights = 0;
    for (size_t i = 0; i < needs->share_count; i++)
        weights += needs->shares[i].weight;
    for (struct nb_share *it = needs->shares; it < needs->shares + needs->share_count; it++)
        it->bytes +=
            NB_MIN(spare_kib * it->weight / NB_MAX(weights, 1) * NB_KIB, it->max_extra_bytes);
}

bool nb_plan_make(const struct nb_agent_config *config, const struct nb_machine *machine,
                  struct nb_plan *plan, struct nb_error *error)
{
    plan->budget = config->memory_bytes ? config->memory_bytes : default_budget(config, machine);
    const size_t largest_ring = machine->ring_limit ? machine->ring_limit : LARGEST_RING;
    size_t ring = largest_ring;
    plan_fixed(config, machine, ring, plan);
    while (ring > SMALLEST_RING && !ring_size_fits(config, plan, machine)) {
        ring /= 2;
        plan_fixed(config, machine, ring, plan);
    }

    plan->rings_can_grow = ring < largest_ring;
    size_t least = min_budget(plan, machine);
    if (least > plan->budget)
        return NB_FAIL(error,
                       "a budget of %zu KiB is too small for this run on %u CPU%s; "
                       "give --memory %zuK or more",
                       plan->budget / NB_KIB, machine->present_cpus,
                       machine->present_cpus == 1 ? "" : "s",
                       nb_round_up(least + machine->page_size, 16 * NB_KIB) / NB_KIB);
    const size_t *stacks = &plan->needs.shares[NB_SHARE_STACKS].bytes;
    const size_t least_stacks = *stacks;
    distribute_spare(&plan->needs, (plan->budget - least) / NB_KIB);
    plan->reporter_stack_bytes =
        NB_REPORTER_STACK_SIZE + (*stacks - least_stacks) / machine->page_size * machine->page_size;
    return true;
}

bool nb_plan_shrink_rings(const struct nb_agent_config *config, struct nb_machine *machine,
                          struct nb_plan *plan)
{
    machine->ring_limit = plan->sampler.sample_ring / 2;
    return machine->ring_limit >= SMALLEST_RING &&
           nb_plan_make(config, machine, plan, &(struct nb_error){0});
}
