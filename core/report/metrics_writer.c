#include "report/metrics_writer.h"

#include <assert.h>
#include <inttypes.h>

static void put_key(struct nb_figures *figures, const char *name)
{
    nb_writer_format(figures->writer, "%s\n%*s\"%s\": ", figures->is_empty ? "" : ",",
                     2 * (int)figures->depth, "", name);
}

void nb_figures_begin(struct nb_figures *figures, const char *name)
{
    assert(figures->depth < NB_COUNT(figures->groups));
    if (name && !figures->as_metrics)
        put_key(figures, name);
    nb_writer_text(figures->writer, figures->as_metrics ? "" : "{");
    figures->groups[figures->depth++] = name ? name : "nanobee";
    figures->is_empty = true;
}

void nb_figures_begin_labelled(struct nb_figures *figures, const char *name, const char *label)
{
    nb_figures_begin(figures, name);
    figures->label = label;
}

void nb_figures_end(struct nb_figures *figures)
{
    figures->depth--;
    figures->label = NULL;
    figures->is_empty = false;
    if (!figures->as_metrics)
        nb_writer_format(figures->writer, "\n%*s}", 2 * (int)figures->depth, "");
}

static void put_metric_name(const struct nb_figures *figures, const char *name, bool only_rises)
{
    for (size_t i = 0; i < figures->depth; i++)
        nb_writer_format(figures->writer, "%s%s", i ? "_" : "", figures->groups[i]);
    if (!figures->label)
        nb_writer_format(figures->writer, "_%s", name);
    nb_writer_text(figures->writer, only_rises ? "_total" : "");
}

static void put_metric(const struct nb_figures *figures, const char *name, bool only_rises)
{
    if (!figures->label || figures->is_empty) {
        nb_writer_text(figures->writer, "# TYPE ");
        put_metric_name(figures, name, only_rises);
        nb_writer_text(figures->writer, only_rises ? " counter\n" : " gauge\n");
    }
    put_metric_name(figures, name, only_rises);
    if (figures->label)
        nb_writer_format(figures->writer, "{%s=\"%s\"}", figures->label, name);
}

static void put(struct nb_figures *figures, const char *name, uint64_t value, bool only_rises)
{
    if (figures->as_metrics)
        put_metric(figures, name, only_rises);
    else
        put_key(figures, name);
    nb_writer_format(figures->writer, figures->as_metrics ? " %" PRIu64 "\n" : "%" PRIu64, value);
    figures->is_empty = false;
}

void nb_figures_count(struct nb_figures *figures, const char *name, uint64_t value)
{
    put(figures, name, value, true);
}

void nb_figures_level(struct nb_figures *figures, const char *name, uint64_t value)
{
    put(figures, name, value, false);
}

/* Prometheus wants each metric's lines together. */
void nb_figures_gauges(struct nb_figures *figures, const char *name, const char *const *names,
                       const struct nb_gauge *gauges, size_t count)
{
    static const char *const parts[] = {"capacity", "peak", "overflows"};
    nb_figures_begin(figures, name);
    for (size_t part = 0; figures->as_metrics && part < NB_COUNT(parts); part++) {
        nb_figures_begin_labelled(figures, parts[part], "table");
        for (size_t i = 0; i < count; i++) {
            const uint64_t values[] = {gauges[i].capacity, gauges[i].peak, gauges[i].overflows};
            put(figures, names[i], values[part], part == 2);
        }
        nb_figures_end(figures);
    }
    for (size_t i = 0; !figures->as_metrics && i < count; i++) {
        put_key(figures, names[i]);
        nb_writer_format(figures->writer, "{\"%s\": %u, \"%s\": %u, \"%s\": %" PRIu64 "}", parts[0],
                         gauges[i].capacity, parts[1], gauges[i].peak, parts[2],
                         gauges[i].overflows);
        figures->is_empty = false;
    }
    nb_figures_end(figures);
}
