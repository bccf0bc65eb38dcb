#include "agent/pipeline.h"
#include "os/memory.h"
#include "unit.h"

static const struct nb_machine gateway = {2, 2, 4096, 600 * NB_KIB, 48 * NB_KIB, 2000, 0};

TEST(two_cpus_get_four_mebibytes)
{
    struct nb_plan plan;
    struct nb_error error;
    assert_true(
        nb_plan_make(&(struct nb_config){.cpu = NB_NONE, .frequency_hz = 99, .exports = true},
                     &gateway, &plan, &error));
    assert_int_equal(plan.budget, 4 * NB_MIB);
    assert_true(plan.sampler.stack_copy >= 32 * NB_KIB);
    assert_int_equal(plan.shares[NB_SHARE_TREE], 0);
}

TEST(the_default_pays_for_what_each_further_cpu_needs)
{
    static char *const command[] = {"x", NULL};
    const struct nb_config config = {
        .command = command, .cpu = NB_NONE, .frequency_hz = 99, .exports = true, .top = true};
    struct nb_machine machine = gateway;
    struct nb_plan plan;
    struct nb_error error;
    for (uint32_t cpus = 1; cpus <= 64; cpus++) {
        machine.present_cpus = machine.possible_cpus = cpus;
        assert_true(nb_plan_make(&config, &machine, &plan, &error));
        assert_true(plan.sampler.sample_ring >= 512 * NB_KIB);
    }
}

/* Any share that is too small for its tables aborts. */
static void build_tables(const struct nb_config *config, const struct nb_plan *plan)
{
    static struct nb_stack_builder builder;
    static struct nb_sinks sinks;
    struct nb_window window;
    struct nb_region memory;
    assert_true(nb_region_init(&memory, nb_plan_sum(plan, NB_SHARE_PROCESSES), 0));
    struct nb_arena region = nb_arena_over(memory.start, memory.size);
    struct nb_arena processes = nb_arena_split(&region, plan->shares[NB_SHARE_PROCESSES]);
    struct nb_arena unwind = nb_arena_split(&region, plan->shares[NB_SHARE_UNWIND]);
    struct nb_arena windows = nb_arena_split(&region, plan->shares[NB_SHARE_WINDOWS]);
    struct nb_arena half = nb_arena_split(&windows, windows.left / 2);
    nb_stack_builder_init(&builder, config, &processes, &unwind, &(struct nb_sampler){0}, 1000);
    nb_window_init(&window, &half);
    if (nb_tracing_is_on(&config->tracing)) {
        const struct nb_map_sizes *maps = &plan->sampler.maps;
        struct nb_sampler sampler = {.config.sizes.maps = *maps};
        struct nb_arena arena = nb_arena_split(&region, plan->shares[NB_SHARE_STACK_TOTALS]);
        struct nb_thread_totals threads;
        struct nb_live_allocations blocks;
        nb_thread_totals_init(&threads, &arena, &builder, &sampler);
        nb_live_allocations_init(&blocks, &arena, &builder, &sampler);
        nb_stack_totals_init(&builder.stack_totals, &arena, &window, 45);
        assert_true(threads.table.gauge.capacity == maps->threads &&
                    blocks.table.gauge.capacity == maps->blocks);
        assert_true(builder.stack_totals.stacks.frames.gauge.capacity > NB_FRAME_LIMIT &&
                    builder.stack_totals.accounts.gauge.capacity > 100);
    }
    nb_sinks_init(&sinks, &region, &(struct nb_sinks_setup){config, plan, .model = &window});

    assert_true(window.frames.gauge.capacity > 2 * NB_FRAME_LIMIT);
    assert_true(sinks.profile.nodes.gauge.capacity > NB_FRAME_LIMIT);
    for (enum nb_type type = 0; config->top && type < NB_TYPE_COUNT; type++)
        assert_true(!nb_types_have(nb_config_types(config), type) ||
                    sinks.outputs.trees.of[type].nodes.gauge.capacity > 2 * NB_FRAME_LIMIT);
    for (struct nb_live_trees *const *live = sinks.views.lives; *live; live++)
        assert_true((*live)->trees.of[0].nodes.gauge.capacity > 2 * NB_FRAME_LIMIT);
    assert_true(!config->exports || sinks.sender.exporter.body.gauge.capacity > 16 * NB_KIB);
    assert_true(!config->export.uploads ||
                sinks.sender.uploader->maker.sorted_symbols.capacity > 400);
    nb_stack_builder_deinit(&builder);
    nb_region_deinit(&memory);
}

TEST(any_plan_keeps_to_its_budget_or_names_one_that_will_do)
{
    static char *const command[] = {"x", NULL};
    for (int round = 0; round < 400; round++) {
        struct nb_machine machine = gateway;
        machine.present_cpus = machine.possible_cpus = 1 + pick(pick(4) ? 4 : 64);
        machine.page_size = pick(4) ? 4096 : 65536;
        struct nb_config config = {.command = pick(2) ? command : NULL,
                                   .cpu = NB_NONE,
                                   .frequency_hz = 1 + pick(pick(2) ? 200 : 10000),
                                   .memory_bytes = pick(8) ? 1 + pick(1U << (20 + pick(7))) : 0,
                                   .exports = pick(2)};
        config.export.uploads = config.exports && pick(2);
        config.export.upload_mode = pick(3);
        config.export.protocol = pick(2);
        config.export.compression = pick(3);
        config.export.receiver.tls = config.export.symbol_server.tls = pick(2) ? &config.tls : NULL;
        config.tracing =
            (struct nb_tracing){.off_cpu = !pick(3), .heap = !pick(3), .event_count = !pick(3)};
        config.top = !config.exports || pick(2);
        config.tui = !pick(4);
        config.web.viewer.any.sa_family = pick(4) ? 0 : AF_INET;
        config.web.symbols.any.sa_family = pick(4) ? 0 : AF_INET;

        struct nb_plan plan;
        struct nb_error error;
        if (!nb_plan_make(&config, &machine, &plan, &error)) {
            assert_int_not_equal(config.memory_bytes, 0);
            config.memory_bytes =
                strtoul(strstr(error.message, "--memory ") + 9, NULL, 10) * NB_KIB;
            assert_true(nb_plan_make(&config, &machine, &plan, &error));
        }
        assert_true(nb_plan_sum(&plan, NB_SHARE_IMAGE) <= plan.budget);
        assert_true(plan.sampler.sample_ring >=
                    (size_t)4 * (plan.sampler.stack_copy + NB_SAMPLE_OVERHEAD));
        build_tables(&config, &plan);
    }
}

RUN(T(two_cpus_get_four_mebibytes), T(the_default_pays_for_what_each_further_cpu_needs),
    T(any_plan_keeps_to_its_budget_or_names_one_that_will_do))
