#include "commands/list_probes.h"

#include "base/log.h"
#include "base/text.h"

struct listing {
    struct nb_writer *writer;
    enum nb_probe_kind kind;
};

static void put_text(struct nb_writer *writer, const char *bytes, const char *after)
{
    char text[NB_NAME_SIZE];
    nb_text_clean(bytes, strlen(bytes), text, sizeof(text));
    nb_writer_text(writer, text);
    nb_writer_text(writer, after);
}

static bool put_site(void *context, const struct nb_probe_site *site, struct nb_error *error)
{
    const struct listing *listing = context;
    (void)error;
    nb_writer_text(listing->writer, nb_probe_prefix(listing->kind));
    if (site->path)
        put_text(listing->writer, site->path, ":");
    put_text(listing->writer, site->name, "");
    if (site->inside)
        nb_writer_format(listing->writer, "+0x%x", site->inside);
    nb_writer_text(listing->writer, site->refusal ? "  # " : "");
    put_text(listing->writer, site->refusal ? site->refusal : "", "\n");
    return true;
}

bool nb_list_probes(const struct nb_config *config, struct nb_writer *writer)
{
    struct nb_error error;
    struct nb_tracefs tracefs = NB_NO_TRACEFS;
    struct nb_probe_search search = {&tracefs,
                                     config->collect.pid,
                                     config->collect.tracing.command,
                                     put_site,
                                     &(struct listing){writer, config->probe_to_list.kind},
                                     config->report.debug_folders};
    bool is_found = nb_probe_sites_find(&search, &config->probe_to_list, &error);
    nb_tracefs_close(&tracefs);
    if (!is_found)
        nb_log("%s", error.message);
    return is_found;
}
