/* nanobee incidents: lists a store's incidents, or shows one. Also narrows a query to an incident.
 */
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "commands/store_command.h"
#include "incident/describe.h"
#include "incident/incident_files.h"
#include "os/file.h"

#include <errno.h>

#define LEAD_UP_MS 60000

/* Totals are dated at the end of their window, which an incident brings about a moment later. */
#define WINDOW_END_MS 3000

struct listing {
    struct nb_store_command *command;
    struct nb_incident_files files;
    struct nb_boot boot;
};

size_t nb_incidents_memory(void)
{
    return nb_round_up(sizeof(struct listing), NB_KIB);
}

static struct listing *open_listing(struct nb_store_command *command)
{
    struct listing *listing = nb_arena_take(&command->arena, sizeof(*listing));
    listing->command = command;
    errno = nb_incident_files_open(&listing->files, &command->folder) ? 0 : errno;
    if (errno == 0 || errno == ENOENT || command->folder.is_recording)
        return listing;
    nb_log("cannot read %s/" NB_INCIDENT_FOLDER ": %s; check its owner and its mode",
           command->folder.path, strerror(errno));
    return NULL;
}

/* Logs a failure, unless the incident has merely expired and was not asked for. */
static bool read_incident(struct listing *listing, uint32_t id, struct nb_incident *incident)
{
    struct nb_store_command *command = listing->command;
    if (nb_incident_files_read(&listing->files, id, incident)) {
        nb_incident_correct_clock(incident, &command->reader, &listing->boot);
        return true;
    }
    if (errno != ENOENT && errno != EBADF)
        nb_log("cannot read incident %u in %s: %s", id, command->folder.path,
               errno == EBADMSG ? "it is damaged, or a later release wrote it"
                                : nb_file_strerror(errno));
    else if (id == command->config->incident)
        nb_log("there is no incident %u in %s; nanobee incidents lists those that there are", id,
               command->folder.path);
    return false;
}

bool nb_incidents_narrow_query(struct nb_store_command *command, struct nb_query *query)
{
    struct listing *listing = open_listing(command);
    struct nb_incident incident;
    struct nb_boot boot = {0};
    const bool is_read = listing && read_incident(listing, command->config->incident, &incident);
    if (listing)
        nb_close(&listing->files.folder.fd);
    if (!is_read)
        return false;
    const uint64_t time_ms = nb_incident_wall_ms(&incident);
    query->from_ms = query->from_ms ? query->from_ms : time_ms - NB_MIN(time_ms, LEAD_UP_MS);
    if (query->to_ms == UINT64_MAX)
        query->to_ms = time_ms + (query->types == 1U << NB_TYPE_CPU ? 1 : WINDOW_END_MS);
    /* Boots whose clock was not set have the same times. */
    for (query->boots_back = 0;
         nb_count_boots(&command->reader, query->boots_back, &boot) > query->boots_back &&
         !nb_boot_equals(&boot, &incident.boot);)
        query->boots_back++;
    return true;
}

static bool name_frame(void *symbolizer, struct nb_incident_frame frame, char name[NB_NAME_SIZE])
{
    const char *at = strrchr(frame.name, 'x');
    uint64_t address;
    at = at ? at + 1 : "";
    return nb_text_number(&at, 16, &address) &&
           nb_offline_symbolizer_name(symbolizer, frame.build_id, address, name);
}

static void write_row(const struct nb_incident *incident, struct nb_frame_namer namer,
                      bool is_first, struct nb_writer *writer)
{
    char text[NB_SUMMARY_SIZE];
    if (is_first)
        nb_writer_format(writer, "%5s  %-20s  %-8s  %6s  what happened\n", "id", "time", "kind",
                         "count");
    nb_writer_format(writer, "%5u  %s  %-8s  %6u  ", incident->id,
                     nb_timestamp_text(nb_incident_wall_ms(incident)).text,
                     nb_incident_kind_name(incident->kind), incident->state.count);
    nb_writer_text(writer, nb_incident_summary(incident, namer, text));
    nb_writer_text(writer, "\n");
}

/* Returns how many it has written. */
static uint32_t write_incidents(struct listing *listing, struct nb_writer *writer)
{
    const struct nb_config *config = listing->command->config;
    const struct nb_frame_namer namer = {name_frame, &listing->command->symbolizer};
    const struct nb_folder *folder = &listing->files.folder;
    struct nb_incident incident;
    uint32_t count = 0;
    for (uint32_t id = config->incident ? config->incident : nb_folder_after(folder, 0); id != 0;
         id = config->incident ? 0 : nb_folder_after(folder, id)) {
        if (!read_incident(listing, id, &incident))
            continue;
        nb_writer_text(writer, !config->prints_json ? "" : count ? ",\n" : "\n");
        if (config->prints_json)
            nb_incident_write_json(&incident, namer, writer);
        else if (config->incident)
            nb_incident_write_text(&incident, namer, writer);
        else
            write_row(&incident, namer, count == 0, writer);
        count++;
    }
    return count;
}

bool nb_incidents_show(struct nb_store_command *command)
{
    const struct nb_config *config = command->config;
    struct listing *listing = open_listing(command);
    if (!listing)
        return false;
    struct nb_writer *writer = nb_output_file_open_stdout(&command->file);
    nb_writer_text(writer, config->prints_json ? "[" : "");
    const uint32_t count = write_incidents(listing, writer);
    nb_writer_text(writer, !config->prints_json ? "" : count ? "\n]\n" : "]\n");
    nb_close(&listing->files.folder.fd);
    if (count == 0 && !config->incident && !config->prints_json)
        nb_log(nb_folder_after(&command->folder, 0)
                   ? "there are no incidents in %s"
                   : "there are no incidents in %s, and no samples; check the path",
               command->folder.path);
    return nb_output_file_commit_or_log(&command->file, true) && (count > 0 || !config->incident);
}
