/* Named whole numbers in groups, written as JSON or in Prometheus's text form. The names are all
 * our own, so there is nothing to escape. */
#pragma once

#include "os/output_file.h"

struct nb_metrics_writer {
    struct nb_writer *writer;
    bool as_metrics;

    size_t depth;
    const char *groups[4];
    const char *label; /* under which the open group's members are one metric; or NULL */
    bool is_empty;     /* the open group has no member yet */
};

/* The outermost group has no name. */
void nb_metrics_writer_begin(struct nb_metrics_writer *metrics, const char *name);
void nb_metrics_writer_begin_labelled(struct nb_metrics_writer *metrics, const char *name,
                                      const char *label);
void nb_metrics_writer_end(struct nb_metrics_writer *metrics);

/* One that only rises, and one that goes either way. */
void nb_metrics_writer_count(struct nb_metrics_writer *metrics, const char *name, uint64_t value);
void nb_metrics_writer_level(struct nb_metrics_writer *metrics, const char *name, uint64_t value);

/* A group of gauges. */
void nb_metrics_writer_gauges(struct nb_metrics_writer *metrics, const char *name,
                              const char *const *names, const struct nb_gauge *gauges,
                              size_t count);
