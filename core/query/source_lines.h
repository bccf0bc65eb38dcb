/* Adds source files, lines and inlined functions to a store's native frames, in an arena.
 *
 * The agent has no reader of DWARF. So a first scan collects the addresses, nanobee-symbol-server
 * looks all of them up, and the profiles of later scans are rewritten with its answers. */
#pragma once

#include "base/error.h"
#include "query/narrowing.h"
#include "symdb/query_scan.h"

/* Only the largest stores touch most of these pages. */
#define NB_SOURCE_LINES_MEMORY (64 * NB_MIB)

struct nb_source_frame {
    uint32_t function, file; /* in `strings` */
    uint32_t line;
};

struct nb_source_lines {
    struct nb_string_set strings;
    struct nb_table addresses;
    struct nb_source_frame *frames;
    uint32_t frame_count, frame_capacity;
    uint32_t found;   /* addresses that have frames */
    uint32_t inexact; /* those of them that are only their function's, and so get no line */
    bool is_full;

    struct nb_scan_visitor visitor; /* that gets the rewritten profiles */
    struct nb_narrowing *narrowing; /* whose pattern those must match; or NULL */
    uint64_t samples;               /* that the visitor has got */
    struct nb_string_table string_table;
    struct nb_profile profile;
};

/* Takes NB_SOURCE_LINES_MEMORY bytes. */
struct nb_source_lines *nb_source_lines_new(struct nb_arena *arena);

/* Returns the visitor for the first scan, whose loader must have `marks_addresses`. */
struct nb_scan_visitor nb_source_lines_collector(struct nb_source_lines *lines);

/* Looks the addresses up in the files under `folders`, a list that ends in NULL. */
NB_MUST_CHECK bool nb_source_lines_resolve(struct nb_source_lines *lines,
                                           const char *const *folders, struct nb_error *error);

/* Returns a visitor that passes each profile on to `visitor`, rewritten. */
struct nb_scan_visitor nb_source_lines_wrap(struct nb_source_lines *lines,
                                            struct nb_scan_visitor visitor);
