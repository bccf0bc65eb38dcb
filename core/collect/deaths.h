/* Turns signals and the kernel's reports into incidents of the kinds crash and oom, one for each
 * process that dies. The caller owns the struct, which borrows the rest. */
#pragma once

#include "collect/stack_builder.h"
#include "process/inventory.h"
#include "report/incident_queue.h"

/* A signal that a handler has taken. It is the cause if its process dies before the handler is
 * done.
 */
struct nb_taken_signal {
    uint64_t time_ns;
    uint32_t pid, tid;
    uint32_t handled; /* the thread's count of such signals, with this one and those within its
                         handler */
    struct nb_bpf_signal signal;
    struct nb_stack_ref stack;
    struct nb_user_place place;
    struct nb_user_place last_place; /* of the latest signal within its handler; or else `place` */
    char thread[NB_SHOWN_THREAD_SIZE];
};

struct nb_deaths {
    struct nb_stack_builder *builder;
    struct nb_inventory *inventory;
    struct nb_incident_queue *queue;
    int log_fd, exits_fd; /* as in death_reports.h; -1 if not needed or not available */
    uint64_t oom_kills;   /* without the log: how many of the system's have been accounted for */
    struct nb_taken_signal taken[8];
    struct nb_recent_death {
        uint64_t time_ns;
        uint32_t pid;
    } recent[16];
    uint32_t recent_count; /* it wraps */
};

/* These open the kernel's log, and its exit reports; or return -1 if those are of no use here. */
int nb_deaths_open_log(void);
int nb_deaths_open_exits(void);

/* The caller has set the first four fields. */
void nb_deaths_init(struct nb_deaths *deaths);
void nb_deaths_deinit(struct nb_deaths *deaths);

void nb_deaths_add_signal(struct nb_deaths *deaths, const struct nb_raw_sample *sample,
                          bool in_gap);

/* Reads the kernel's reports. The rings must just have been drained. */
void nb_deaths_read_reports(struct nb_deaths *deaths, uint64_t now_ns);

/* Call this when the stack builder has switched from `old` to another window. */
void nb_deaths_change_window(struct nb_deaths *deaths, const struct nb_window *old);
