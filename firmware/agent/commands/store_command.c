#include "commands/store_command.h"

#include "base/log.h"
#include "os/file.h"
#include "os/memory.h"
#include "symdb/verify.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#define LOGGED_DAMAGE 10 /* the most damaged places that are logged, except by verify */

/* Bytes for the malloc heap of the thread that looks up a host name. */
#define LOOKUP_HEAP (256 * NB_KIB)

static bool verify(struct nb_store_command *command)
{
    command->reader.log_limit = UINT32_MAX;
    struct nb_verify_counts verified = nb_verify(&command->reader);
    const uint64_t damaged = command->reader.damaged - command->reader.torn;
    nb_output_file_open_stdout(&command->file);
    nb_writer_format(&command->file.writer,
                     "segments: %" PRIu64 ", bytes: %" PRIu64 ", sound records: %" PRIu64
                     ", samples: %" PRIu64 ", damaged places: %" PRIu64 "\n",
                     verified.segments, verified.bytes, verified.records, verified.samples,
                     damaged);
    if (command->reader.torn > 0)
        nb_writer_format(&command->file.writer,
                         "torn tails, as a power cut leaves them: %" PRIu64 "\n",
                         command->reader.torn);
    return nb_output_file_commit_or_log(&command->file, true) && damaged == 0;
}

static bool list(struct nb_store_command *command,
                 struct nb_writer *(*open_stream)(struct nb_output_file *))
{
    open_stream(&command->file);
    nb_store_list(command, &command->file.writer);
    return nb_output_file_commit_or_log(&command->file, true);
}

static bool query(struct nb_store_command *command)
{
    const struct nb_config *config = command->config;
    uint64_t shown = 0;
    uint64_t sent = 0;
    bool succeeded = config->is_by_process ? nb_query_sizes(command, &shown)
                                           : !nb_report_has_outputs(&config->report) ||
                                                 nb_query_show(command, &shown);
    succeeded = succeeded && (!config->report.exports || nb_query_export(command, &sent));
    if (succeeded && shown + sent == 0) {
        nb_log("no sample matches; %s has these:", config->report.store.path);
        list(command, nb_output_file_open_stderr);
    }
    return succeeded && shown + sent > 0;
}

static bool open_folder(struct nb_store_command *command, struct nb_error *error)
{
    const char *path = command->config->report.store.path;
    if (!nb_folder_open(&command->folder, path))
        return NB_FAIL(error, "cannot read the store in %s: %s; check the path", path,
                       strerror(errno));
    nb_reader_init(&command->reader, &command->folder, nb_codec_new(&command->arena),
                   LOGGED_DAMAGE);
    return nb_folder_check(&command->folder, error);
}

bool nb_store_command_open(struct nb_store_command *command, struct nb_error *error)
{
    return open_folder(command, error) &&
           (nb_folder_after(&command->folder, 0) != 0 ||
            NB_FAIL(error, "there is no store in %s; check the path, or record one with --store",
                    command->folder.path));
}

/* A store may have incidents and no samples. */
static bool run(struct nb_store_command *command, enum nb_action action, struct nb_query *narrowed)
{
    struct nb_error error;
    if (!(action == NB_ACTION_INCIDENTS || command->config->incident
              ? open_folder
              : nb_store_command_open)(command, &error)) {
        nb_log("%s", error.message);
        return false;
    }
    bool succeeded = action == NB_ACTION_QUERY ? (!command->config->incident ||
                                                  nb_incidents_narrow_query(command, narrowed)) &&
                                                     query(command)
                     : action == NB_ACTION_INCIDENTS  ? nb_incidents_show(command)
                     : action == NB_ACTION_LIST_STORE ? list(command, nb_output_file_open_stdout)
                                                      : verify(command);
    if (command->reader.damaged > command->reader.log_limit)
        nb_log("more is damaged; nanobee store verify lists it all");
    nb_reader_close(&command->reader);
    return succeeded;
}

int nb_store_command_run(enum nb_action action, struct nb_config *config, struct nb_heaps heaps)
{
    struct nb_region region;
    size_t size = LOOKUP_HEAP + nb_codec_size() + NB_STORE_LIST_MEMORY +
                  (nb_report_has_outputs(&config->report) || config->is_by_process
                       ? nb_query_show_memory(config)
                       : 0) +
                  (action == NB_ACTION_INCIDENTS || config->incident ? nb_incidents_memory() : 0) +
                  (config->report.exports ? NB_QUERY_EXPORT_MEMORY : 0);
    if (!nb_region_reserve(&region, size)) {
        nb_log("cannot reserve %zu MiB: %s; lower --memory, or copy the store to a larger machine",
               size / NB_MIB, strerror(errno));
        return EXIT_FAILURE;
    }
    struct nb_store_command command = {config, nb_arena_over(region.start, size), .folder.fd = -1};
    nb_fixed_heap_init(heaps.reporter, nb_arena_take(&command.arena, LOOKUP_HEAP), LOOKUP_HEAP);
    signal(SIGXFSZ, SIG_IGN);
    bool succeeded = run(&command, action, &config->query);
    nb_close(&command.folder.fd);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE; /* malloc's heap still points into the region */
}
