/* The hand-over of windows, and their way through the sinks. */
#include "agent/rig.h"
#include "options/parse.h"
#include "symdb/rig.h"

static struct nb_agent_config agent;
static struct nb_plan plan;
static struct nb_pipeline *pipeline;

static void start(const char *flags, const struct path *store, uint32_t functions)
{
    assert_true(parse(flags));
    config.report.outputs[0].path = "/dev/null";
    config.report.store.path = store ? store->text : NULL;
    agent = nb_config_for_agent(&config);
    assert_true(nb_plan_make(&agent, &gateway, &plan, &error));
    pipeline = open_pipeline(&agent, &plan, gateway.present_cpus);
    kernel.functions = functions;
    assert_true(nb_pipeline_start(pipeline, clock_ns, 0, &error));
}

static void step(uint32_t ticks, bool flush, bool refresh)
{
    kernel.queued += ticks;
    kernel.taken += ticks;
    clock_ns += 100 * NB_NS_PER_MS;
    nb_pipeline_step(pipeline, clock_ns, flush, refresh);
}

static void await_reporter(void)
{
    nb_reporter_await(&pipeline->reporter, NB_NEVER);
}

static const struct nb_stats *finish(void)
{
    const struct nb_stats *stats = nb_pipeline_finish(pipeline, clock_ns, false, -1);
    assert_int_equal(nb_stats_get(stats, "samples", "taken"), kernel.taken);
    assert_int_equal(nb_stats_get(stats, "samples", "delivered") +
                         nb_stats_get(stats, NB_DROPPED, NULL) +
                         nb_stats_get(stats, "samples", "pending"),
                     kernel.taken);
    return stats;
}

TEST(every_sink_gets_each_sample_once_through_previews_and_flushes)
{
    struct path store = new_folder();
    size_t sinks = 0;
    start("--serve -o a.folded --stats-file /dev/null", &store, 50);
    for (int i = 0; i < 200; i++) {
        step(pick(40), pick(5) == 0, pick(2));
        if (pick(3) == 0)
            await_reporter();
    }
    assert_int_equal(nb_stats_get(finish(), "store", "samples"), kernel.taken);
    for (const struct nb_sink *it = pipeline->reporter.sinks.all; it < pipeline->reporter.sinks.end;
         it++) {
        assert_int_equal(it->samples, it->is_on ? kernel.taken : 0);
        sinks += it->is_on;
    }
    assert_int_equal(sinks, 3);
    assert_int_equal(nb_verify(open_scan(&store)->loader->reader).samples, kernel.taken);
    close_pipeline(pipeline);
    remove_folder(store);
}

TEST(a_window_is_closed_when_a_flush_is_due_or_early_when_it_fills)
{
    start("-o a.folded", NULL, 5);
    const uint32_t capacity = pipeline->windows[0].gauge.capacity;
    step(10, false, false);
    assert_int_equal(pipeline->closed_windows, 0);
    step(10, true, false);
    assert_true(pipeline->closed_windows == 1 && pipeline->windows[0].end_ns == clock_ns);
    for (int i = 0; i < 10; i++) {
        await_reporter();
        step(capacity / 10, false, false);
    }
    const struct nb_stats *stats = finish();
    assert_int_equal(nb_stats_get(stats, "", "early_flushes"), 1);
    assert_int_equal(nb_stats_get(stats, "", "windows"), 3);
    assert_int_equal(nb_stats_get(stats, "", "duration_ms"), 1200);
    assert_int_equal(nb_stats_get(stats, "samples", "delivered"), kernel.taken);
    close_pipeline(pipeline);
}

TEST(a_receiver_that_takes_nothing_holds_up_no_other_sink)
{
    start("-o a.folded --otlp-endpoint 127.0.0.1:1 --exit-timeout 0 --memory 2200K", NULL, 5000);
    for (int i = 0; i < 150; i++) {
        nb_reporter_await(&pipeline->reporter, 0);
        step(100, true, false);
    }
    const struct nb_stats *stats = finish();
    assert_int_equal(nb_stats_get(stats, "local", "samples"), kernel.taken);
    assert_true(nb_stats_get(stats, NB_DROPPED, "queue_full") > 0 &&
                nb_stats_get(stats, NB_DROPPED, "export_failed") > 0);
    assert_false(pipeline->reporter.is_healthy);
    close_pipeline(pipeline);
}

RUN(T(every_sink_gets_each_sample_once_through_previews_and_flushes),
    T(a_window_is_closed_when_a_flush_is_due_or_early_when_it_fills),
    T(a_receiver_that_takes_nothing_holds_up_no_other_sink))
