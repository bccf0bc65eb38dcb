#include "agent/rig.h"
#include "report/output_trees.h"
#include "symdb/rig.h"

extern const struct nb_sink_ops nb_file_sink;

static char *const command[] = {"x", NULL};
static struct nb_collect_config collect;
static struct nb_report_config report;
static struct nb_agent_config config = {&collect, .report = &report};
static struct nb_plan plan;
static struct nb_error error;

TEST(up_to_four_cpus_get_four_mebibytes_and_each_further_cpu_96_kib)
{
    struct nb_machine machine = gateway;
    collect = (struct nb_collect_config){command, .cpu = NB_NONE, .frequency_hz = 99};
    report = (struct nb_report_config){.types = 1, .exports = true, .top = true};
    for (uint32_t cpus = 1; cpus <= 64; cpus++) {
        machine.present_cpus = machine.possible_cpus = cpus;
        assert_true(nb_plan_make(&config, &machine, &plan, &error));
        assert_int_equal(plan.budget, 4 * NB_MIB + 96 * NB_KIB * (NB_MAX(cpus, 4) - 4));
        assert_true(plan.sampler.sample_ring * cpus >= 512 * NB_KIB);
        assert_true(cpus > 4 || plan.sampler.maps.default_copy >= 32 * NB_KIB);
        assert_true(cpus > 8 || plan.sampler.maps.deepest_copy >= 60 * NB_KIB);
    }
}

TEST(a_sink_that_is_off_gets_no_share_and_its_code_is_not_counted)
{
    struct nb_machine machine = gateway;
    machine.code_part_sizes[NB_CODE_FILES] = 40 * NB_KIB;
    machine.code_part_sizes[NB_CODE_START] = 100 * NB_KIB;
    collect = (struct nb_collect_config){.cpu = NB_NONE, .frequency_hz = 99};
    report = (struct nb_report_config){.types = 1, .exports = true};
    assert_true(nb_plan_make(&config, &machine, &plan, &error));
    const size_t kept = machine.image_size - nb_start_heap_excess(machine.page_size);
    assert_int_equal(plan.needs.shares[NB_SHARE_IMAGE].bytes, kept - 140 * NB_KIB);
    for (const struct nb_share *it = plan.needs.shares;
         it < plan.needs.shares + plan.needs.share_count; it++)
        assert_true(it->bytes == 0 || strcmp(it->name, "tally") != 0);

    report.top = true;
    assert_true(nb_plan_make(&config, &machine, &plan, &error));
    assert_int_equal(plan.needs.shares[NB_SHARE_IMAGE].bytes, kept - 100 * NB_KIB);
}

static void check_tables(struct nb_pipeline *pipeline)
{
    const struct nb_collector *collector = &pipeline->collector;
    const struct nb_stack_totals *totals = &collector->builder.stack_totals;
    const struct nb_outputs *outputs = nb_sinks_find(&pipeline->reporter.sinks, &nb_file_sink);
    struct nb_stats stats;
    nb_sinks_gather_stats(&pipeline->reporter.sinks, &stats);
    assert_true(pipeline->windows[0].frames.gauge.capacity > 2 * NB_FRAME_LIMIT);
    assert_true(collector->threads.table.gauge.capacity == plan.sampler.maps.threads &&
                collector->allocations.table.gauge.capacity == plan.sampler.maps.allocations);
    assert_true(!nb_tracing_is_on(&collect.tracing) ||
                (totals->stacks.frames.gauge.capacity > NB_FRAME_LIMIT &&
                 totals->accounts.gauge.capacity > 100));
    assert_true(nb_stats_get_table(&stats, "profile_nodes").capacity > NB_FRAME_LIMIT);
    for (enum nb_type type = 0; report.top && type < NB_TYPE_COUNT; type++)
        assert_true(!nb_types_have(report.types, type) ||
                    outputs->trees.of[type].nodes.gauge.capacity > 2 * NB_FRAME_LIMIT);
    assert_true(!nb_report_has_live_view(&report) ||
                nb_stats_get_table(&stats, "view_nodes").capacity > 2 * NB_FRAME_LIMIT);
    assert_true(!report.exports ||
                nb_stats_get_table(&stats, "request_bytes").capacity > 16 * NB_KIB);
}

static void pick_settings(const struct path *store)
{
    struct nb_export_config *export = &report.export;
    collect = (struct nb_collect_config){
        pick(2) ? command : NULL, .cpu = NB_NONE, .frequency_hz = 1 + pick(pick(2) ? 200 : 10000),
        .tracing = {.off_cpu = !pick(3), .heap = !pick(3), .event_count = !pick(3)}};
    report = (struct nb_report_config){.types = nb_collect_types(&collect),
                                       .frequency_hz = collect.frequency_hz,
                                       .exports = pick(2),
                                       .store = {pick(4) ? NULL : store->text, NB_MIB, 0, false},
                                       .tui = !pick(4)};
    report.top = !report.exports || pick(2);
    report.web.viewer.any.sa_family = pick(4) ? 0 : AF_INET;
    report.web.symbols.any.sa_family = pick(4) ? 0 : AF_INET;
    export->upload = (struct nb_upload_config){report.exports && pick(2), .mode = pick(3)};
    export->protocol = pick(2);
    export->compression = pick(3);
    export->receiver.tls = export->upload.server.tls = pick(2) ? &report.tls : NULL;
    config.memory_bytes = pick(8) ? 1 + pick(1U << (20 + pick(7))) : 0;
}

TEST(any_plan_keeps_to_its_budget_or_names_one_that_will_do)
{
    for (int round = 0; round < 400; round++) {
        struct path store = new_folder();
        struct nb_machine machine = gateway;
        machine.present_cpus = machine.possible_cpus = 1 + pick(pick(4) ? 4 : 64);
        machine.page_size = pick(4) ? 4096 : 65536;
        pick_settings(&store);
        if (!nb_plan_make(&config, &machine, &plan, &error)) {
            if (config.memory_bytes == 0)
                fail_msg("with pages of %zu bytes, %s", machine.page_size, error.message);
            config.memory_bytes =
                strtoul(strstr(error.message, "--memory ") + 9, NULL, 10) * NB_KIB;
            assert_true(nb_plan_make(&config, &machine, &plan, &error));
        }
        assert_true(nb_plan_sum(&plan, NB_SHARE_IMAGE) <= plan.budget);
        assert_true(plan.sampler.sample_ring >=
                    (size_t)4 * (plan.sampler.maps.default_copy + NB_SAMPLE_OVERHEAD));
        struct nb_pipeline *pipeline = open_pipeline(&config, &plan, machine.present_cpus);
        check_tables(pipeline);
        nb_sinks_finish(&pipeline->reporter.sinks);
        close_pipeline(pipeline);
        remove_folder(store);
    }
}

RUN(T(up_to_four_cpus_get_four_mebibytes_and_each_further_cpu_96_kib),
    T(a_sink_that_is_off_gets_no_share_and_its_code_is_not_counted),
    T(any_plan_keeps_to_its_budget_or_names_one_that_will_do))
