#include "report/stats_writer.h"

#include <assert.h>
#include <inttypes.h>

static void put_key(struct nb_metrics_writer *metrics, const char *name)
{
    nb_writer_format(metrics->writer, "%s\n%*s\"%s\": ", metrics->is_empty ? "" : ",",
                     2 * (int)metrics->depth, "", name);
}

void nb_metrics_writer_begin(struct nb_metrics_writer *metrics, const char *name)
{
    assert(metrics->depth < NB_COUNT(metrics->groups));
    if (name && !metrics->as_metrics)
        put_key(metrics, name);
    nb_writer_text(metrics->writer, metrics->as_metrics ? "" : "{");
    metrics->groups[metrics->depth++] = name ? name : "nanobee";
    metrics->is_empty = true;
}

void nb_metrics_writer_begin_labelled(struct nb_metrics_writer *metrics, const char *name,
                                      const char *label)
{
    nb_metrics_writer_begin(metrics, name);
    metrics->label = label;
}

void nb_metrics_writer_end(struct nb_metrics_writer *metrics)
{
    metrics->depth--;
    metrics->label = NULL;
    metrics->is_empty = false;
    if (!metrics->as_metrics)
        nb_writer_format(metrics->writer, "\n%*s}", 2 * (int)metrics->depth, "");
}

static void put_metric_name(const struct nb_metrics_writer *metrics, const char *name,
                            bool only_rises)
{
    for (size_t i = 0; i < metrics->depth; i++)
        nb_writer_format(metrics->writer, "%s%s", i ? "_" : "", metrics->groups[i]);
    if (!metrics->label)
        nb_writer_format(metrics->writer, "_%s", name);
    nb_writer_text(metrics->writer, only_rises ? "_total" : "");
}

static void put_metric(const struct nb_metrics_writer *metrics, const char *name, bool only_rises)
{
    if (!metrics->label || metrics->is_empty) {
        nb_writer_text(metrics->writer, "# TYPE ");
        put_metric_name(metrics, name, only_rises);
        nb_writer_text(metrics->writer, only_rises ? " counter\n" : " gauge\n");
    }
    put_metric_name(metrics, name, only_rises);
    if (metrics->label)
        nb_writer_format(metrics->writer, "{%s=\"%s\"}", metrics->label, name);
}

static void put(struct nb_metrics_writer *metrics, const char *name, uint64_t value,
                bool only_rises)
{
    if (metrics->as_metrics)
        put_metric(metrics, name, only_rises);
    else
        put_key(metrics, name);
    nb_writer_format(metrics->writer, metrics->as_metrics ? " %" PRIu64 "\n" : "%" PRIu64, value);
    metrics->is_empty = false;
}

void nb_metrics_writer_count(struct nb_metrics_writer *metrics, const char *name, uint64_t value)
{
    put(metrics, name, value, true);
}

void nb_metrics_writer_level(struct nb_metrics_writer *metrics, const char *name, uint64_t value)
{
    put(metrics, name, value, false);
}

/* Prometheus wants each metric's lines together. */
void nb_metrics_writer_gauges(struct nb_metrics_writer *metrics, const char *name,
                              const char *const *names, const struct nb_gauge *gauges, size_t count)
{
    static const char *const parts[] = {"capacity", "peak", "overflows"};
    nb_metrics_writer_begin(metrics, name);
    for (size_t part = 0; metrics->as_metrics && part < NB_COUNT(parts); part++) {
        nb_metrics_writer_begin_labelled(metrics, parts[part], "table");
        for (size_t i = 0; i < count; i++) {
            const uint64_t values[] = {gauges[i].capacity, gauges[i].peak, gauges[i].overflows};
            put(metrics, names[i], values[part], part == 2);
        }
        nb_metrics_writer_end(metrics);
    }
    for (size_t i = 0; !metrics->as_metrics && i < count; i++) {
        put_key(metrics, names[i]);
        nb_writer_format(metrics->writer, "{\"%s\": %u, \"%s\": %u, \"%s\": %" PRIu64 "}", parts[0],
                         gauges[i].capacity, parts[1], gauges[i].peak, parts[2],
                         gauges[i].overflows);
        metrics->is_empty = false;
    }
    nb_metrics_writer_end(metrics);
}
