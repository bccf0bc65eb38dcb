#include "agent/memory_plan.h"

#include "agent/stop_signals.h"
#include "base/fixed_heap.h"
#include "collect/live_allocations.h"
#include "collect/thread_totals.h"
#include "collect/watch.h"
#include "control/control_socket.h"
#include "report/reporter.h"

#define DEFAULT_BUDGET (NB_BOARD_MEMORY_KIB * NB_KIB)
#define DEFAULT_PER_EXTRA_CPU (NB_BOARD_MEMORY_PER_EXTRA_CPU_KIB * NB_KIB)
#define DEFAULT_CPUS NB_BOARD_MEMORY_CPUS /* that the default budget allows for */
#define DEFAULT_PAGE (16 * NB_KIB) /* a CPU needs at least five pages, so larger ones cost more */

/* The program size that the default budget allows for. A larger program raises the default. */
#define DEFAULT_IMAGE (1600 * NB_KIB)

/* The worst case that "./dev size" finds, rounded up. The main thread's stack can grow
 * beyond it. */
#define COLLECTOR_STACK_SIZE (116 * NB_KIB)

/* The least bytes for the inventory's tables: with the archive of mappings, and without it. */
#define INVENTORY_FOR_CRASHES (72 * NB_KIB)
#define INVENTORY_FOR_SIZES (24 * NB_KIB)

/* Enough for musl's resolver. glibc's resolver also needs plug-ins and 64 KiB. */
#ifdef __GLIBC__
#define LEAST_REPORTER_HEAP (160 * NB_KIB)
#else
#define LEAST_REPORTER_HEAP (28 * NB_KIB)
#endif

/* The sizes of a CPU's sample ring. Two CPUs have the default size, and more CPUs divide as much
 * between them, down to the size that still holds the largest stack copy. */
#define SMALLEST_RING (32 * NB_KIB)
#define LEAST_DEFAULT_RING (128 * NB_KIB)
#define DEFAULT_RING (512 * NB_KIB)
#define LARGEST_RING (4 * NB_MIB)

/* The least that default rings must leave for the tables. */
#define TABLES_FOR_CPU (960 * NB_KIB)
#define TABLES_FOR_CPU_AND_PROBES (1120 * NB_KIB) /* with the table of totals */
#define TABLES_FOR_PROBES (704 * NB_KIB)          /* with no CPU samples to hold */
#define DEFAULT_THREADS 512 /* that probes track, even with half the default ring */
#define LEAST_FAR_PAGES 4   /* for the top of a second stack */
#define LEAST_FAMILY 128    /* descendants of a command */

#define RING_PER_INTERPRETER (8 * NB_KIB) /* so that the default follows 64 Python processes */

#define LOW_RATE_HZ 100 /* up to this frequency, a ring gets fuller before it is read */
#define BURST_HZ 700    /* the frequency assumed for probes, whose stacks come in bursts */

size_t nb_plan_sum(const struct nb_plan *plan, size_t first)
{
    size_t sum = 0;
    for (size_t share = first; share < plan->needs.share_count; share++)
        sum += plan->needs.shares[share].bytes;
    return sum;
}

/* Returns the size that the rings would have if two CPUs had them all, but no more than the default
 * unless they are larger already. What does not depend on the number of CPUs is sized from this. */
static size_t scale_of(size_t ring, size_t cpus)
{
    size_t scale = ring;
    while (scale < DEFAULT_RING && 2 * scale < ring * cpus)
        scale *= 2;
    return scale;
}

/* Returns the most bytes to copy of a stack of unknown depth. To outlast a stall of the collector,
 * the rings should hold 14 such copies for each of two CPUs, and each ring 30 ms of them. */
static uint32_t default_copy(size_t ring, size_t scale, uint32_t frequency_hz)
{
    const size_t wanted = NB_MIN(scale / 14, ring / NB_MAX(frequency_hz * 30 / 1000, 7));
    const size_t least = NB_MIN(NB_MAX(ring / 8, 6 * NB_KIB), 16 * NB_KIB);
    return (uint32_t)(NB_MIN(NB_MAX(wanted, least), NB_LARGEST_STACK_COPY) / NB_KIB * NB_KIB);
}

static struct nb_sampler_sizes sampler_sizes(const struct nb_collect_config *collect, size_t ring,
                                             size_t cpus, size_t page)
{
    const struct nb_tracing *tracing = &collect->tracing;
    const uint32_t frequency_hz =
        NB_MAX(collect->frequency_hz, nb_tracing_is_on(tracing) ? BURST_HZ : 0);
    const size_t scale = scale_of(ring, cpus);
    const size_t threads = NB_MAX(scale / 1024, NB_MIN(scale / 512, DEFAULT_THREADS));
    const bool walks = !collect->copies_all && !tracing->skips_cpu && scale >= LEAST_DEFAULT_RING;
    const bool has_pieces = scale > LEAST_DEFAULT_RING && (!tracing->skips_cpu || tracing->off_cpu);
    const bool has_deep_stacks =
        scale >= DEFAULT_RING && ring > LEAST_DEFAULT_RING && !tracing->skips_cpu;
    return (struct nb_sampler_sizes){
        .sample_ring = ring,
        .change_ring = NB_MAX(NB_MAX(NB_MIN(scale / 8, ring / 4), 16 * NB_KIB), page),
        .wakeup_bytes = (uint32_t)ring / 8 * (frequency_hz <= LOW_RATE_HZ ? 3 : 2),
        .maps =
            {
                .family = nb_collect_has_family(collect)
                              ? (uint32_t)NB_MAX(scale / 512, LEAST_FAMILY)
                              : 0,
                .threads = (uint32_t)threads *
                           (tracing->off_cpu + tracing->page_faults + (tracing->event_count > 0)),
                .allocations = tracing->heap ? (uint32_t)(scale / 256) : 0,
                .rule_sets = walks ? (uint32_t)(scale / 512) : 0,
                .interpreters = nb_collect_wants_python(collect) && scale >= LEAST_DEFAULT_RING
                                    ? (uint32_t)(scale / RING_PER_INTERPRETER)
                                    : 0,
                .deepest_copy = (uint32_t)NB_MIN(ring / 2 - 2 * NB_KIB, NB_LARGEST_STACK_COPY),
                .far_pages = has_deep_stacks ? NB_BPF_PAGE_LIMIT
                             : has_pieces    ? LEAST_FAR_PAGES
                                             : 0,
                .default_copy = default_copy(ring, scale, frequency_hz),
                .unread_limit = (uint32_t)ring / 2,
            },
    };
}

static size_t default_budget(const struct nb_agent_config *config, const struct nb_machine *machine)
{
    struct nb_needs needs = {.page_size = machine->page_size};
    nb_sinks_size(config->report, &needs);
    const size_t per_cpu = DEFAULT_PER_EXTRA_CPU * NB_MAX(machine->page_size / DEFAULT_PAGE, 1);
    return DEFAULT_BUDGET + needs.extra_budget_bytes +
           (NB_MAX(machine->present_cpus, DEFAULT_CPUS) - DEFAULT_CPUS) * per_cpu +
           (NB_MAX(machine->image_size, DEFAULT_IMAGE) - DEFAULT_IMAGE);
}

static size_t program_size(const struct nb_machine *machine, uint32_t code_parts)
{
    size_t size = machine->image_size - nb_start_heap_excess(machine->page_size);
    for (enum nb_code_part part = 0; part < NB_CODE_PART_COUNT; part++)
        size -= code_parts >> part & 1 ? 0 : machine->code_part_sizes[part];
    return size;
}

static size_t sampled_cpus_of(const struct nb_agent_config *config,
                              const struct nb_machine *machine)
{
    return config->collect->cpu == NB_NONE ? machine->present_cpus : 1;
}

/* Incidents and sizes give way where Python's frames do, unless they were asked for. */
static void plan_watch(const struct nb_agent_config *config, bool has_room, struct nb_plan *plan)
{
    const struct nb_report_config *report = config->report;
    const bool has_store = nb_report_has_store(report);
    const bool has_incidents = NB_WITH_STORE && report->incidents + has_room > NB_INCIDENTS_IF_ROOM;
    struct nb_share *shares = plan->needs.shares;
    plan->sampler.maps.has_signals = has_incidents;
    plan->records_rss = has_store && (has_room || has_incidents || report->exports_rss);
    shares[NB_SHARE_INCIDENTS] = (struct nb_share){.name = "incidents"};
    shares[NB_SHARE_WATCH] = (struct nb_share){.name = "inventory"};
    if (has_incidents)
        shares[NB_SHARE_INCIDENTS].bytes = nb_round_up(nb_incident_log_size(has_store), NB_KIB);
    if (!NB_WITH_STORE || !(has_incidents || plan->records_rss))
        return;
    shares[NB_SHARE_WATCH] =
        (struct nb_share){"inventory",
                          nb_round_up(nb_watch_overhead(has_incidents), NB_KIB) +
                              (has_incidents ? INVENTORY_FOR_CRASHES : INVENTORY_FOR_SIZES),
                          has_incidents ? 5 : 2, NB_MIB};
    plan->needs.code_parts |= 1U << NB_CODE_WATCH | 1U << NB_CODE_SPOOL;
}

/* Gives each share its minimum, for sample rings of `ring` bytes. */
static void plan_fixed(const struct nb_agent_config *config, const struct nb_machine *machine,
                       size_t ring, struct nb_plan *plan)
{
    const size_t page = machine->page_size;
    const struct nb_collect_config *collect = config->collect;
    const size_t sampled_cpus = sampled_cpus_of(config, machine);
    plan->sampler = sampler_sizes(collect, ring, sampled_cpus, page);
    const struct nb_map_sizes *maps = &plan->sampler.maps;
    const bool has_totals = nb_tracing_is_on(&collect->tracing);
    struct nb_needs *needs = &plan->needs;
    *needs = (struct nb_needs){page, .share_count = NB_FIRST_SINK_SHARE};
    nb_sinks_size(config->report, needs);
    plan_watch(config, scale_of(ring, sampled_cpus) >= LEAST_DEFAULT_RING, plan);
    needs->code_parts |= config->reload ? 1U << NB_CODE_OPTIONS : 0;
    needs->files += config->control_path ? NB_CONTROL_FILES : 0;
    const struct nb_share own[NB_FIRST_SINK_SHARE] = {
        [NB_SHARE_IMAGE] = {"program", .bytes = program_size(machine, needs->code_parts)},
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
        [NB_SHARE_INCIDENTS] = needs->shares[NB_SHARE_INCIDENTS],
        [NB_SHARE_WATCH] = needs->shares[NB_SHARE_WATCH],
        [NB_SHARE_INTERPRETERS] = {"python",
                                   .bytes = nb_stack_builder_interpreters_size(collect, maps)},
        [NB_SHARE_PROCESSES] = {"processes", 40 * NB_KIB, 17, 4 * NB_MIB},
        [NB_SHARE_UNWIND] = {"unwind", 32 * NB_KIB, 17, 2 * NB_MIB},
        [NB_SHARE_WINDOWS] = {"windows", (has_totals || maps->interpreters ? 128 : 96) * NB_KIB, 20,
                              5032 * NB_KIB},
        [NB_SHARE_STACK_TOTALS] = {"ledger",
                                   has_totals *
                                       nb_round_up(nb_thread_totals_size(maps->threads) +
                                                       nb_live_allocations_size(maps->allocations) +
                                                       56 * NB_KIB,
                                                   NB_KIB),
                                   has_totals ? 14 : 0, 2504 * NB_KIB},
        [NB_SHARE_NAMES] = {"names", 56 * NB_KIB, 17, 8 * NB_MIB},
        [NB_SHARE_PROFILE] = {"profile", 44 * NB_KIB, 14, 2 * NB_MIB},
    };
    memcpy(needs->shares, own, sizeof(own));
}

/* The sum of the shares, plus a page since the region is mapped in whole pages. */
static size_t min_budget(const struct nb_plan *plan, const struct nb_machine *machine)
{
    return nb_plan_sum(plan, NB_SHARE_IMAGE) + machine->page_size;
}

static size_t watch_size(const struct nb_plan *plan)
{
    return plan->needs.shares[NB_SHARE_INCIDENTS].bytes + plan->needs.shares[NB_SHARE_WATCH].bytes;
}

/* Accepts a plan that leaves the tables a quarter more than the rings take. Rings up to the default
 * size need to leave only a fixed amount. */
static bool ring_size_fits(const struct nb_agent_config *config, const struct nb_plan *plan,
                           const struct nb_machine *machine)
{
    if (min_budget(plan, machine) > plan->budget)
        return false;
    size_t for_tables = plan->budget - min_budget(plan, machine) +
                        nb_plan_sum(plan, NB_SHARE_PROCESSES) + watch_size(plan);
    size_t enough = config->collect->tracing.skips_cpu            ? TABLES_FOR_PROBES
                    : nb_tracing_is_on(&config->collect->tracing) ? TABLES_FOR_CPU_AND_PROBES
                                                                  : TABLES_FOR_CPU;
    const size_t usual_ring =
        NB_MAX(2 * DEFAULT_RING / NB_MAX(sampled_cpus_of(config, machine), 2), LEAST_DEFAULT_RING);
    return for_tables >= plan->needs.shares[NB_SHARE_RINGS].bytes * 5 / 4 ||
           (plan->sampler.sample_ring <= usual_ring && for_tables >= enough);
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
    while (ring > NB_MAX(SMALLEST_RING, machine->page_size) &&
           !ring_size_fits(config, plan, machine)) {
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
    return machine->ring_limit >= NB_MAX(SMALLEST_RING, machine->page_size) &&
           nb_plan_make(config, machine, plan, &(struct nb_error){0});
}
