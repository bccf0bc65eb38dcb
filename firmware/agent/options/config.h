/* Everything that the flags, the environment and the settings file can set. An nb_config points
 * into argv and into itself, so it must not be copied. */
#pragma once

#include "agent/config.h"
#include "query/narrowing.h"
#include "query/ranking.h"

#define NB_CONFIG_PATH "/etc/nanobee.conf"
#define NB_OPTION_LIMIT 112
#define NB_COMMAND_WORD_LIMIT 63 /* for --cmd */

/* What the command line asks for. */
enum nb_action {
    NB_ACTION_PROFILE,
    NB_ACTION_HELP,
    NB_ACTION_FULL_HELP,
    NB_ACTION_MANUAL,
    NB_ACTION_COMPLETION,
    NB_ACTION_VERSION,
    NB_ACTION_CHECK,
    NB_ACTION_LIST_PROBES,
    NB_ACTION_ID,       /* of the files in config->files */
    NB_ACTION_SYMBFILE, /* of config->files[0] */
    NB_ACTION_DIFF,
    NB_ACTION_STATUS, /* this and the next three ask a running agent */
    NB_ACTION_MARK,
    NB_ACTION_RELOAD,
    NB_ACTION_CAPTURE,
    NB_ACTION_QUERY, /* this and the rest read a store */
    NB_ACTION_SYMBOLIZE,
    NB_ACTION_INCIDENTS,
    NB_ACTION_LIST_STORE,
    NB_ACTION_VERIFY_STORE,
};

/* One of the two profiles of a diff. */
struct nb_diff_side {
    const char *operand; /* a file or a range; NULL if it was left out */
    const char *store;   /* NULL for a file */
    struct nb_query query;
    const char *title; /* distinguishes this side from the other in messages */
};

struct nb_config {
    struct nb_collect_config collect;
    struct nb_report_config report;
    uint64_t duration_ms;              /* 0 for no limit */
    size_t memory_bytes;               /* 0 for the default */
    const char *control_path;          /* or NULL */
    bool is_control_optional;          /* it is the service's default */
    uint32_t digests[NB_OPTION_LIMIT]; /* for each option, a hash of the values that were given */
    char *command_words[NB_COMMAND_WORD_LIMIT + 1]; /* of --cmd */

    /* For subcommands. */
    struct nb_query query;
    struct nb_criteria criteria;
    bool has_types; /* the user has chosen the query's */
    enum nb_grouping by;
    uint64_t step_ms; /* 0 for the default */
    bool prints_stats, prints_json;
    uint32_t incident; /* an id; or 0 */
    const char *mark;
    char *const *files;
    const char *symbfile_path;
    struct nb_probe probe_to_list;
    struct nb_diff_side sides[2]; /* before and after */
    bool is_absolute, has_fail_above;
    double fail_above_points;

    /* Copies of the values that came from the environment or from files. */
    size_t text_size;
    char text[7 * NB_KIB];
};

static inline struct nb_agent_config nb_config_for_agent(const struct nb_config *config)
{
    return (struct nb_agent_config){
        &config->collect,     &config->report,
        config->duration_ms,  config->memory_bytes,
        config->control_path, .is_control_optional = config->is_control_optional};
}
