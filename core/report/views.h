/* The live views and the agent's own server, as one sink. Each has a thread of its own, which the
 * reporter waits for only while it copies what it is to show. */
#pragma once

#include "report/stats.h"
#include "tui/tui.h"

struct nb_views {
    const struct nb_config *config;
    const struct nb_plan *plan;
    struct nb_tui *tui; /* either may be NULL */
    struct nb_web *web;
    struct nb_live_trees *lives[3]; /* it ends in NULL */
    struct nb_stats *stats;         /* for the page, under its lock */
};

/* What the configured views need: at least, of their share; by default, beyond the usual budget;
 * for their threads; and of descriptors. */
size_t nb_views_least_size(const struct nb_config *config);
size_t nb_views_extra_budget(const struct nb_config *config);
size_t nb_views_stack_size(const struct nb_config *config, size_t page_size);
uint32_t nb_views_files(const struct nb_config *config);

/* Takes all of the arena. `title` must last. */
void nb_views_init(struct nb_views *views, struct nb_arena *arena, const struct nb_config *config,
                   const struct nb_plan *plan, const char *title);

/* ---- The main thread's ---- */

/* Before there is another thread. It needs nb_views_close even if it fails. */
NB_MUST_CHECK bool nb_views_open(struct nb_views *views, struct nb_terminal *terminal,
                                 struct nb_error *error);
NB_MUST_CHECK bool nb_views_start(struct nb_views *views, int niceness, struct nb_error *error);

/* Readable when the user asks to stop; or -1. */
int nb_views_quit_fd(const struct nb_views *views);

void nb_views_leave_terminal(struct nb_views *views);
void nb_views_close(struct nb_views *views);

/* ---- The reporter's ---- */

/* A window's samples from `first` on are added between these two, and `types` then end a round. */
void nb_views_begin(struct nb_views *views, const struct nb_window *window, uint32_t first);
void nb_views_add(struct nb_views *views, const struct nb_profile *profile);
void nb_views_end(struct nb_views *views, uint32_t types, const struct nb_stats *stats,
                  bool has_ended);

/* For --symbol-server-listen. */
void nb_views_serve_file(struct nb_views *views, const struct nb_named_file *file);

void nb_views_update_stats(const struct nb_views *views, struct nb_stats *stats);
