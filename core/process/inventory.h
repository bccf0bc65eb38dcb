/* The inventory lists every process of the target, whether or not it is ever sampled, with its
 * names and its resident size. It lives in an arena, and belongs to the collector.
 *
 * The reporter reads the names, and the fields that nb_inventory_close_window sets. Only that
 * function changes those, or moves an entry. */
#pragma once

#include "process/archived_mappings.h"
#include "process/processes.h"

struct nb_listed_process {
    uint32_t pid;
    uint32_t kib, peak_kib; /* the latest reading; and the highest in this window, or 0 */
    uint32_t io_kib;        /* for the caller's use; it wraps */
    struct nb_mapping_run mappings;
    uint16_t service, program, script; /* ids in the inventory's names */
    uint8_t triggers;                  /* for the caller's use */
    bool has_ended;
    uint16_t listed_at; /* in units of about an eighth of a second; it wraps */

    uint32_t reported_kib; /* its value from the end of some window on; 0 until it has one */
    bool has_changed;      /* that window is the latest */
    bool is_gone;          /* it, or the run, ended with the latest window */
};

struct nb_inventory {
    struct nb_processes *processes; /* borrowed */
    const char *service;            /* for every process; or "" */
    int proc;
    struct nb_listed_process *entries;
    uint32_t count;
    struct nb_gauge gauge;
    struct nb_string_set names;
    struct nb_archived_mappings archive; /* it has no room unless it was asked for */
    uint64_t listing_due_ns; /* when /proc is next searched for processes that were missed */
};

/* Takes all of the arena. With a visitor, mappings are archived too. */
void nb_inventory_init(struct nb_inventory *inventory, struct nb_arena *arena,
                       struct nb_processes *processes, const char *service,
                       struct nb_file_visitor visitor);
void nb_inventory_deinit(struct nb_inventory *inventory);

void nb_inventory_apply(struct nb_inventory *inventory, const struct nb_change *change);
void nb_inventory_note_gap(struct nb_inventory *inventory);

/* Returns the newest entry with this pid, even if its process has ended; or NULL. */
struct nb_listed_process *nb_inventory_find(const struct nb_inventory *inventory, uint32_t pid);

/* Lists a process that has died before it was read. The caller may then set its peak. */
void nb_inventory_add_dead(struct nb_inventory *inventory, uint32_t pid, const char *service,
                           const char *program, const char *script);

/* Reads the size of one process of the target, which is added if need be. Returns NULL if it has
 * gone, is a kernel thread, or finds no room. */
struct nb_listed_process *nb_inventory_read(struct nb_inventory *inventory, uint32_t pid);

/* Adds the processes that are new, and reads the sizes of all. */
void nb_inventory_update(struct nb_inventory *inventory, uint64_t now_ns);

/* Adds the processes that live on after the exit of their first thread. Call this before
 * nb_processes_sweep, which forgets them. */
void nb_inventory_add_survivors(struct nb_inventory *inventory);

/* Updates the inventory, and decides which values have changed. Unless the window `is_last`, a
 * change of under 1% does not count. */
void nb_inventory_close_window(struct nb_inventory *inventory, uint64_t now_ns, bool is_last);

static inline const char *nb_inventory_name(const struct nb_inventory *inventory, uint16_t id)
{
    return nb_string_set_at(&inventory->names, id);
}
