/* The thread that feeds the sinks, and the hand-over of a window to it.
 * These functions are the collector's side. While the reporter is busy, the job is its alone. */
#pragma once

#include "agent/sinks.h"
#include "os/memory.h"

#include <pthread.h>
#include <stdatomic.h>

struct nb_job {
    const struct nb_window *window;
    enum nb_flush flush;
    struct nb_stats stats;
};

struct nb_reporter {
    struct nb_sinks sinks;
    struct nb_job job;
    atomic_bool busy;
    int wake_fd;
    int done_fd;  /* readable when it has finished a job */
    int hurry_fd; /* the sinks' cancel_fd */
    struct nb_region stack;
    pthread_t thread;
    int niceness;
};

/* Needs nb_reporter_deinit even if it fails. The caller then sets up `sinks`. Sets errno. */
NB_MUST_CHECK bool nb_reporter_init(struct nb_reporter *reporter);
void nb_reporter_deinit(struct nb_reporter *reporter);

/* Its first job is to greet the endpoint. Sets errno on failure. */
NB_MUST_CHECK bool nb_reporter_start(struct nb_reporter *reporter, int niceness);

bool nb_reporter_is_busy(struct nb_reporter *reporter);

/* It must not be busy. After NB_FLUSH_LAST, waits for the thread to end. */
void nb_reporter_submit(struct nb_reporter *reporter, const struct nb_job *job);

/* Makes it give up on the network for the rest of its job. */
void nb_reporter_hurry(struct nb_reporter *reporter);

/* Waits until it is not busy, and hurries it at `deadline_ns`. */
void nb_reporter_await(struct nb_reporter *reporter, uint64_t deadline_ns);
