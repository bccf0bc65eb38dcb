/* The thread that feeds the sinks, and the hand-over of a window to it. It takes a window even in
 * the middle of a wait for the network, so no peer can hold one up.
 * These functions are the collector's side. While the reporter is busy, the job is its alone. */
#pragma once

#include "os/thread.h"
#include "report/sinks.h"

#include <stdatomic.h>

struct nb_reporter {
    struct nb_interlude interlude; /* first, to be cast back; its fd is raised with each flag */
    struct nb_sinks sinks;
    struct nb_job job;
    atomic_bool busy;
    atomic_bool hurried; /* the window is needed back */
    atomic_bool aborted; /* the user will not wait for the network */
    atomic_bool has_ended;
    int done_fd; /* readable when it has finished a job */
    struct nb_thread worker;
    int niceness;

    /* The thread's own. */
    bool has_begun;  /* the job */
    uint64_t end_ns; /* NB_NEVER until the last job */
};

/* Needs nb_reporter_deinit even if it fails. The caller then sets up `sinks`. Sets errno. */
NB_MUST_CHECK bool nb_reporter_init(struct nb_reporter *reporter);
void nb_reporter_deinit(struct nb_reporter *reporter);

/* Sets errno on failure. */
NB_MUST_CHECK bool nb_reporter_start(struct nb_reporter *reporter, int niceness);

bool nb_reporter_is_busy(struct nb_reporter *reporter);

/* It must not be busy. */
void nb_reporter_submit(struct nb_reporter *reporter, const struct nb_job *job);

/* Makes it finish its job, even if the oldest in the queue must go. */
void nb_reporter_hurry(struct nb_reporter *reporter);

/* Whether it has been hurried, and is still busy. */
bool nb_reporter_is_late(struct nb_reporter *reporter);

/* Waits until it is not busy, and hurries it at `deadline_ns`. */
void nb_reporter_await(struct nb_reporter *reporter, uint64_t deadline_ns);

/* After NB_FLUSH_LAST: waits for it to deliver what it can, or until another signal comes. */
void nb_reporter_join(struct nb_reporter *reporter, int signal_fd);
