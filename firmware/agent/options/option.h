/* Internal to options/. One table of options drives the flags, the environment, the settings file,
 * --help, the man page and completion. An nb_parser holds the state while they are read. */
#pragma once

#include "options/config.h"

#define NB_HEADER_SEPARATORS "=:" /* between a name and its value */
#define NB_QUERY_TYPE_CHOICES NB_TYPE_CHOICES("|heap|all")

/* In the order that they are read. The first origin that sets an option wins. */
enum nb_setting_origin {
    NB_FROM_FLAGS = 1,
    NB_FROM_ENVIRONMENT,
    NB_FROM_FILE,
};

struct nb_parser {
    struct nb_config *config;
    enum nb_action action;
    enum nb_setting_origin origin;
    bool wants_only_secrets;            /* as in nb_option_sources */
    uint8_t origins[NB_OPTION_LIMIT];   /* for each option; 0 until it is set */
    const char *texts[NB_OPTION_LIMIT]; /* for each option, its latest value */
    bool is_undone[NB_OPTION_LIMIT];    /* by --no-NAME: only a flag can set the option */

    /* What has been set so far, which a later origin cannot replace. */
    bool wants_cpu;
    bool has_target;
    size_t earlier_labels, earlier_headers;

    /* Settings that can only be applied or checked once every origin has been read. */
    bool has_duration, has_protocol, has_frames, has_symbol_server, has_incidents;
    bool wants_plaintext, wants_tls;
    bool forces_tls;           /* TLS even for an http:// URL; a variable cannot set this */
    bool path_is_exact;        /* the endpoint came from ..._PROFILES_ENDPOINT */
    bool prefers_http;         /* a variable named an HTTP protocol, even one that we lack */
    bool service_is_attribute; /* from OTEL_RESOURCE_ATTRIBUTES */
    size_t store_count, service_count; /* how often diff was given each option */
    const char *config_path, *token_path, *serve_token_path, *proxy, *no_proxy;
    size_t header_count, header_bytes;
};

/* The one argument of an option's setter. */
struct nb_setting {
    struct nb_parser *parser;
    struct nb_config *config;
    char *text;
    uint64_t number; /* the parsed value, unless the option's kind is text */
    struct nb_error *error;
};

enum {
    NB_FOR_SYMBFILE = 1,
    NB_FOR_QUERY = 2,
    NB_FOR_STORE = 4,
    NB_FOR_DIFF = 8,
    NB_FOR_CHECK = 16,
    NB_NOT_FOR_PROFILING = 32,
    NB_FOR_INCIDENTS = 64,
    NB_FOR_STATUS = 128,
    NB_FOR_MARK_OR_RELOAD = 256,
    NB_FOR_CAPTURE = 512,
    NB_FOR_SYMBOLIZE = 1024,
};

/* The subcommands that take options, in the order of the help. The last has no name. */
extern const struct nb_subcommand {
    const char *name;
    enum nb_action action;
    uint16_t bit;
} nb_subcommands[];

/* For a run that profiles, returns the last entry, whose bit is 0. */
const struct nb_subcommand *nb_subcommand_of(enum nb_action action);

struct nb_option {
    const char *name;
    int letter;
    enum {
        NB_OPTION_FLAG,     /* may be followed by =true or =false */
        NB_OPTION_BOOL,     /* like a flag, but the value may also be the next word */
        NB_OPTION_OPTIONAL, /* text, which may be left out */
        NB_OPTION_NUMBER,
        NB_OPTION_DURATION,
        NB_OPTION_CHOICE, /* one of the words in `placeholder` */
        NB_OPTION_TEXT,
        NB_OPTION_TEXTS, /* repeatable */
        NB_OPTION_PAIRS, /* repeatable KEY=VALUE; every origin can add keys */
    } kind;
    const char *placeholder;
    bool (*set)(const struct nb_setting *setting);
    const char *help;
    uint64_t least, most;
    const char *variable; /* a * is tried as PROFILES_, and then as nothing */
    const char *heading;  /* set on the first option of each group in the help */
    bool is_rare;         /* only --help=all lists the option */
    bool is_only_a_flag;
    bool is_strict;      /* a bad variable is fatal, as the option decides who gets the data */
    uint8_t reloads;     /* the nb_reload_need for a change while the agent runs; or 0 */
    uint16_t taken_by;   /* the NB_FOR_ bits of the subcommands that take the option */
    uint16_t single_for; /* the subcommands that refuse a second, different value */
};

extern const struct nb_option nb_options[];
extern const size_t nb_option_count;

/* If there is no such option, returns NULL and suggests the nearest, written with `prefix`. */
const struct nb_option *nb_option_named(const char *name, const char *prefix,
                                        struct nb_error *error);

/* Borrows `text`, which is NULL for a flag with no value. The error does not name the option. */
NB_MUST_CHECK bool nb_option_apply(struct nb_parser *parser, const struct nb_option *option,
                                   char *text, struct nb_error *error);

/* Copies `text` into the config. Returns NULL if there is no room. */
char *nb_parser_copy(struct nb_parser *parser, const char *text, struct nb_error *error);

/* In labels_and_headers.c. */
NB_MUST_CHECK bool nb_set_label(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_header(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_header_file(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_check_label_text(const char *text, struct nb_error *error);

/* In incident_options.c. */
NB_MUST_CHECK bool nb_set_trigger(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_parser_validate_incidents(struct nb_parser *parser, struct nb_error *error);

/* In query_options.c. */
NB_MUST_CHECK bool nb_set_thread(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_match(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_parser_validate_answers(struct nb_parser *parser, struct nb_error *error);

/* In target_options.c. nb_append_text adds to a list that ends in NULL, and has room for `limit`.
 */
NB_MUST_CHECK bool nb_set_pid(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_command(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_self_profile(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_name(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_exclude(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_append_text(const struct nb_setting *setting, const char **list,
                                  size_t limit);

/* The first three are in live_views.c, the next three in diff_sides.c, and the last in table.c. */
NB_MUST_CHECK bool nb_set_serve(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_serve_host(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_symbol_listen(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_store(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_query_service(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_fail_above(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_read_boot(const char *text, uint32_t *boots_back, struct nb_error *error);

/* In environment_and_file.c. */
NB_MUST_CHECK bool nb_read_environment(struct nb_parser *parser, char *const *environment,
                                       struct nb_error *error);
NB_MUST_CHECK bool nb_read_config_file(struct nb_parser *parser, const char *path,
                                       struct nb_error *error);
void nb_log_keys_from_file(const struct nb_parser *parser, const char *path);
bool nb_is_service(char *const *environment);

/* Each derives the settings that depend on others, and refuses conflicts. The first two are in
 * validate.c (the second is for query, store and diff), the third in live_views.c,
 * and the last in diff_sides.c. */
NB_MUST_CHECK bool nb_parser_validate(struct nb_parser *parser, struct nb_error *error);
NB_MUST_CHECK bool nb_parser_validate_query(struct nb_parser *parser, struct nb_error *error);
NB_MUST_CHECK bool nb_parser_validate_views(struct nb_parser *parser, struct nb_error *error);
NB_MUST_CHECK bool nb_parser_validate_diff(struct nb_parser *parser, struct nb_error *error);

void nb_options_write_completion(struct nb_writer *writer);
