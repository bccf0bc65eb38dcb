/* The reporter: the thread that gives windows to the sinks, and steps the sinks between windows. It
 * waits only in its one poll, so no peer can hold up a window.
 *
 * The collector's thread calls these functions. While the reporter is busy, only the reporter may
 * use `job`, whose window it has borrowed. */
#pragma once

#include "os/thread.h"
#include "report/incident_reporter.h"
#include "report/sinks.h"

#include <stdatomic.h>

/* The least covers the worst case that "./dev size" finds. The extra, which the plan adds as the
 * budget allows, is for the demanglers: a name that outgrows the stack stays mangled. */
#define NB_REPORTER_STACK_SIZE ((NB_WITH_DEMANGLING ? 84 : 72) * NB_KIB)
#define NB_REPORTER_EXTRA_STACK_SIZE (NB_WITH_DEMANGLING ? 64 * NB_KIB : 0)

struct nb_reporter {
    struct nb_sinks sinks;
    struct nb_job job;
    atomic_bool busy;
    atomic_bool is_urgent; /* the window is needed back */
    atomic_bool aborted;   /* the user will not wait for the network */
    atomic_bool has_ended;
    atomic_int status_fd; /* a control client that waits for the status; or -1 */
    bool is_status_json;
    int wake_fd; /* a flag, raised when `busy`, `is_urgent` or `aborted` has been set */
    int done_fd; /* a flag, raised when the reporter has finished a job or has ended */
    struct nb_thread worker;
    int niceness;

    /* Only the reporter's thread uses the rest. */
    struct nb_incident_reporter incidents;
    bool has_begun;     /* the current job has been begun and not finished */
    uint64_t end_ns;    /* NB_NEVER until the last job */
    bool are_stats_due; /* for --stats-file */
    bool have_stats_failed;
    bool is_healthy; /* at the end: every sink and the stats file took the latest flush */
};

/* The context must be set as for nb_sinks_init. Needs nb_reporter_deinit even if it fails. */
NB_MUST_CHECK bool nb_reporter_init(struct nb_reporter *reporter, size_t stack_bytes,
                                    struct nb_sinks_setup *setup, struct nb_error *error);
void nb_reporter_deinit(struct nb_reporter *reporter);

/* Starts the threads of the reporter and the sinks. The sinks show `stats` until the first job. */
NB_MUST_CHECK bool nb_reporter_start(struct nb_reporter *reporter, const struct nb_stats *stats,
                                     int niceness, struct nb_error *error);

bool nb_reporter_is_busy(struct nb_reporter *reporter);

/* The reporter must not be busy. */
void nb_reporter_submit(struct nb_reporter *reporter, const struct nb_job *job);

/* Makes the reporter finish its job, even if a sink must drop older profiles for that. */
void nb_reporter_make_urgent(struct nb_reporter *reporter);

/* Has the reporter answer a control client with its stats, after any job that it can finish at
 * once. It takes one client at a time, and raises `done_fd` when it can take another. */
void nb_reporter_send_status(struct nb_reporter *reporter, int client, bool as_json);
bool nb_reporter_takes_status(struct nb_reporter *reporter);

/* Has the headers and the token read again, before the next request. */
void nb_reporter_reread_secrets(struct nb_reporter *reporter);

/* Whether the reporter's job has been made urgent, and is still not finished. */
bool nb_reporter_is_late(struct nb_reporter *reporter);

/* Waits until the reporter is not busy, and makes its job urgent at `deadline_ns`. */
void nb_reporter_await(struct nb_reporter *reporter, uint64_t deadline_ns);

/* After NB_FLUSH_LAST, waits for the sinks to deliver what they can, or until another signal can be
 * read from `signal_fd`. Returns the final stats. */
const struct nb_stats *nb_reporter_join(struct nb_reporter *reporter, int signal_fd);
