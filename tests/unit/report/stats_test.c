#include "report/stats.h"
#include "unit.h"

static const char *written(void (*write_stats)(const struct nb_stats *, struct nb_writer *))
{
    static char text[2 * NB_KIB];
    struct nb_writer writer = nb_writer_over(memset(text, 0, sizeof(text)), sizeof(text) - 1);
    struct nb_stats stats = {0};
    nb_stats_count(&stats, NB_DROPPED, "full", 1);
    nb_stats_table(&stats, "ring", (struct nb_gauge){8, 2, 1});
    nb_stats_level(&stats, "samples", "pending", 5);
    nb_stats_count(&stats, "", "windows", UINT64_MAX);
    nb_stats_count(&stats, NB_DROPPED, "late", 2);
    nb_stats_count(&stats, NB_DROPPED, "full", 3);
    nb_stats_table(&stats, "ring", (struct nb_gauge){4, 3, 1});
    assert_int_equal(nb_stats_get(&stats, NB_DROPPED, NULL), 6);
    write_stats(&stats, &writer);
    return text;
}

TEST(json_nests_the_groups_in_whatever_order_they_were_added)
{
    assert_string_equal(
        written(nb_stats_write_json),
        "{\n  \"windows\": 18446744073709551615,\n  \"memory\": {\n    \"high_water\": {\n"
        "      \"ring\": {\"capacity\": 8, \"peak\": 3, \"overflows\": 2}\n    }\n  },\n"
        "  \"samples\": {\n    \"pending\": 5,\n    \"dropped\": {\n      \"full\": 4,\n"
        "      \"late\": 2\n    }\n  }\n}\n");
}

TEST(prometheus_gets_a_labelled_group_as_one_metric)
{
    const char *text = written(nb_stats_write_prometheus);
    assert_contains(text, "# TYPE nanobee_samples_pending gauge\nnanobee_samples_pending 5\n"
                          "# TYPE nanobee_samples_dropped_total counter\n"
                          "nanobee_samples_dropped_total{reason=\"full\"} 4\n"
                          "nanobee_samples_dropped_total{reason=\"late\"} 2\n");
    assert_contains(text, "gauge\nnanobee_memory_high_water_peak{table=\"ring\"} 3\n");
    assert_contains(text, "counter\nnanobee_memory_high_water_overflows_total{table=\"ring\"} 2\n");
}

RUN(T(json_nests_the_groups_in_whatever_order_they_were_added),
    T(prometheus_gets_a_labelled_group_as_one_metric))
