#include "options/reread.h"

#include "base/log.h"
#include "options/option.h"

#include <stdio.h>

#define WORD_LIMIT 256

void nb_rereader_init(struct nb_rereader *rereader, struct nb_option_sources sources)
{
    struct nb_writer words = nb_writer_over(rereader->flags.words, sizeof(rereader->flags.words));
    rereader->sources = sources;
    /* Of a command, only the first word matters to the settings. */
    for (char **word = sources.argv;
         *word && !(word > sources.argv + 2 && strcmp(word[-2], "--") == 0); word++) {
        words.failed |= word - sources.argv == WORD_LIMIT;
        nb_writer_string(&words, *word);
    }
    rereader->flags.size = words.failed ? SIZE_MAX : words.size;
}

/* The settings point into the flags. */
struct reading {
    struct nb_saved_flags flags;
    char *argv[WORD_LIMIT + 1];
    struct nb_config config;
};

/* The warnings are those that the start has given. */
static bool read_again(const struct nb_rereader *rereader, bool wants_only_secrets,
                       struct reading *reading, struct nb_error *error)
{
    struct nb_option_sources sources = rereader->sources;
    enum nb_action action;
    sources.wants_only_secrets = wants_only_secrets;
    if (rereader->flags.size == SIZE_MAX)
        return NB_FAIL(
            error,
            "the agent's flags are too long to be read again; move some to the settings file");
    reading->flags.size = rereader->flags.size;
    char *words = memcpy(reading->flags.words, rereader->flags.words, reading->flags.size);
    char **next = sources.argv = reading->argv;
    for (char *word = words; word < words + reading->flags.size; word += strlen(word) + 1)
        *next++ = word;
    *next = NULL;
    nb_log_mute(true);
    const bool is_read = nb_options_parse(sources, &reading->config, &action, error);
    nb_log_mute(false);
    return is_read;
}

static bool reload(void *context, unsigned abilities, struct nb_reloaded *settings,
                   struct nb_error *error)
{
    const struct nb_rereader *rereader = context;
    struct reading new;
    if (!read_again(rereader, false, &new, error))
        return false;
    *settings =
        (struct nb_reloaded){new.config.collect.frequency_hz, new.config.report.flush_interval_ms,
                             new.config.collect.triggers, ""};
    struct nb_writer names = nb_writer_over(settings->unapplied, sizeof(settings->unapplied) - 1);
    for (size_t i = 0; i < nb_option_count; i++) {
        if (new.config.digests[i] != rereader->config->digests[i] &&
            !(nb_options[i].reloads & abilities))
            nb_writer_format(&names, "%s%s", names.size ? ", " : "", nb_options[i].name);
    }
    return true;
}

static bool are_equal(const char *const *a, const char *const *b)
{
    while (*a && *b && strcmp(*a, *b) == 0)
        a++, b++;
    return !*a && !*b;
}

/* A file that is being replaced may be empty or missing for a moment. The next refusal tries again.
 */
static bool reread_headers(void *context)
{
    struct nb_rereader *rereader = context;
    const char **header = rereader->config->report.export.headers;
    struct reading new;
    const char *const *fresh = new.config.report.export.headers;
    if (!read_again(rereader, true, &new, &(struct nb_error){0}) || are_equal(header, fresh))
        return false;
    for (char *text = rereader->headers; *fresh; fresh++) {
        *header++ = text;
        text = stpcpy(text, *fresh) + 1;
    }
    *header = NULL;
    return true;
}

static bool reread_token(void *context)
{
    struct nb_rereader *rereader = context;
    const char **old = &rereader->config->report.export.upload.authorization;
    struct reading new;
    if (!read_again(rereader, true, &new, &(struct nb_error){0}))
        return false;
    const char *fresh = new.config.report.export.upload.authorization;
    if (are_equal((const char *[]){*old, NULL}, (const char *[]){fresh, NULL}))
        return false;
    snprintf(rereader->authorization, sizeof(rereader->authorization), "%s", fresh ? fresh : "");
    *old = fresh ? rereader->authorization : NULL;
    return true;
}

void nb_rereader_attach(struct nb_rereader *rereader, struct nb_config *config,
                        struct nb_agent_config *agent)
{
    struct nb_export_config *export = &config->report.export;
    if (!config->control_path && !export->has_header_from_file && !export->upload.authorization)
        return;
    rereader->config = config;
    agent->reload = reload;
    agent->reload_context = rereader;
    export->header_reader = (struct nb_secret_reader){reread_headers, rereader};
    export->upload.token_reader =
        (struct nb_secret_reader){export->upload.is_enabled ? reread_token : NULL, rereader};
}
