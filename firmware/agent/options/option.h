/* The one table of options, which drives the flags, the environment, the file, --help, the man
 * page and the completion; and what those share while the settings are read. */
#pragma once

#include "options/config.h"

#define NB_OPTION_LIMIT 80
#define NB_HEADER_SEPARATORS "=:" /* between a name and its value */
#define NB_QUERY_TYPE_CHOICES NB_TYPE_CHOICES("|heap|all")

/* In the order that they are read. The first to set an option has the last word. */
enum nb_setting_origin {
    NB_FROM_FLAGS = 1,
    NB_FROM_ENVIRONMENT,
    NB_FROM_FILE,
};

struct nb_parser {
    struct nb_config *config;
    enum nb_intent intent;
    enum nb_setting_origin origin;
    uint8_t origins[NB_OPTION_LIMIT];   /* by option; 0 until it is set */
    const char *texts[NB_OPTION_LIMIT]; /* by option; its latest value */

    /* What earlier origins have settled. */
    bool wants_cpu;
    bool has_target;
    size_t earlier_labels, earlier_headers;

    /* What can only be judged once all is read. */
    bool has_duration, has_protocol, has_frames, has_symbol_server;
    bool wants_plaintext, wants_tls;
    bool forces_tls; /* even for http://, which a variable cannot do */
    bool path_is_exact;
    bool prefers_http;         /* a variable named a protocol over HTTP, perhaps one that we lack */
    bool service_is_attribute; /* from OTEL_RESOURCE_ATTRIBUTES */
    size_t store_count, service_count; /* of a diff */
    const char *config_path, *token_path, *serve_token_path, *proxy, *no_proxy;
    size_t header_count, header_bytes;
};

/* The one argument of an option's setter. */
struct nb_setting {
    struct nb_parser *parser;
    struct nb_config *config;
    char *text;
    uint64_t number; /* for all kinds but text */
    struct nb_error *error;
};

enum {
    NB_FOR_SYMBFILE = 1,
    NB_FOR_QUERY = 2,
    NB_FOR_STORE = 4,
    NB_FOR_DIFF = 8,
    NB_NOT_FOR_PROFILING = 16,
};

/* 0 for a run that profiles. */
static inline uint8_t nb_subcommand_bit(enum nb_intent intent)
{
    return intent == NB_INTENT_SYMBFILE ? NB_FOR_SYMBFILE
           : intent == NB_INTENT_DIFF   ? NB_FOR_DIFF
           : intent == NB_INTENT_QUERY  ? NB_FOR_QUERY
           : intent > NB_INTENT_QUERY   ? NB_FOR_STORE
                                        : 0;
}

struct nb_option {
    const char *name;
    int letter;
    enum {
        NB_OPTION_FLAG,     /* it may be given =true or =false */
        NB_OPTION_BOOL,     /* likewise, and also as the next word */
        NB_OPTION_OPTIONAL, /* text, which may be left out */
        NB_OPTION_NUMBER,
        NB_OPTION_DURATION,
        NB_OPTION_CHOICE, /* one of those in the placeholder */
        NB_OPTION_TEXT,
        NB_OPTION_TEXTS, /* repeatable */
        NB_OPTION_PAIRS, /* repeatable; all origins add to it, by key */
    } kind;
    const char *placeholder;
    bool (*set)(const struct nb_setting *setting);
    const char *help;
    uint64_t least, most;
    const char *variable; /* a * stands for PROFILES_, and then for nothing */
    const char *heading;  /* of the group that it starts */
    bool is_rare;         /* so --help leaves it out */
    bool is_only_a_flag;
    bool is_strict;     /* a bad variable stops the start, since it decides who gets the data */
    uint8_t taken_by;   /* the subcommands that take it */
    uint8_t single_for; /* those that refuse a second value, since their result depends on it */
};

extern const struct nb_option nb_options[];
extern const size_t nb_option_count;

/* NULL, with an error that offers the nearest, if there is none. `prefix` is how it was spelled. */
const struct nb_option *nb_option_named(const char *name, const char *prefix,
                                        struct nb_error *error);

/* `text` must last; it is NULL for a flag that has no value. The error holds only the cause. */
NB_MUST_CHECK bool nb_option_apply(struct nb_parser *parser, const struct nb_option *option,
                                   char *text, struct nb_error *error);

/* A lasting copy, or NULL. */
char *nb_parser_copy(struct nb_parser *parser, const char *text, struct nb_error *error);

/* For options of pairs. */
NB_MUST_CHECK bool nb_set_label(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_header(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_header_file(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_check_label_text(const char *text, struct nb_error *error);

/* For the views, and for diff. */
NB_MUST_CHECK bool nb_set_serve(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_serve_host(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_symbol_listen(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_store(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_query_service(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_set_fail_above(const struct nb_setting *setting);
NB_MUST_CHECK bool nb_read_boot(const char *text, uint32_t *boots_back, struct nb_error *error);

NB_MUST_CHECK bool nb_read_environment(struct nb_parser *parser, char *const *environment,
                                       struct nb_error *error);
NB_MUST_CHECK bool nb_read_config_file(struct nb_parser *parser, const char *path,
                                       struct nb_error *error);

/* Fills in what follows from the settings together, and refuses those that clash. */
NB_MUST_CHECK bool nb_parser_validate(struct nb_parser *parser, struct nb_error *error);
NB_MUST_CHECK bool nb_parser_validate_query(struct nb_parser *parser, struct nb_error *error);
NB_MUST_CHECK bool nb_parser_validate_views(struct nb_parser *parser, struct nb_error *error);
NB_MUST_CHECK bool nb_parser_validate_diff(struct nb_parser *parser, struct nb_error *error);

void nb_options_write_completion(struct nb_writer *writer);
