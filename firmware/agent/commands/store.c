#include "commands/store.h"

#include "os/file.h"
#include "os/memory.h"
#include "symdb/verify.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#define LOGGED_DAMAGE 10

/* For the thread that looks up a host's name. */
#define LOOKUP_HEAP (256 * NB_KIB)

static bool verify(struct nb_archive *archive)
{
    archive->reader.log_limit = UINT32_MAX;
    struct nb_verified it = nb_verify(&archive->reader);
    const uint64_t damaged = archive->reader.damaged - archive->reader.torn;
    nb_writer_open_stdout(&archive->writer);
    nb_writer_format(&archive->writer,
                     "segments: %" PRIu64 ", bytes: %" PRIu64 ", sound records: %" PRIu64
                     ", samples: %" PRIu64 ", damaged places: %" PRIu64 "\n",
                     it.segments, it.bytes, it.records, it.samples, damaged);
    if (archive->reader.torn > 0)
        nb_writer_format(&archive->writer, "torn tails, as a power cut leaves them: %" PRIu64 "\n",
                         archive->reader.torn);
    return nb_writer_commit_or_log(&archive->writer, true) && damaged == 0;
}

static bool list(struct nb_archive *archive, void (*open_stream)(struct nb_writer *))
{
    open_stream(&archive->writer);
    nb_archive_list(archive, &archive->writer);
    return nb_writer_commit_or_log(&archive->writer, true);
}

static bool query(struct nb_archive *archive)
{
    const struct nb_config *config = archive->config;
    uint64_t shown = 0;
    uint64_t sent = 0;
    bool succeeded = !nb_config_tallies(config) || nb_archive_show(archive, &shown);
    succeeded = succeeded && (!config->exports || nb_archive_send(archive, &sent));
    if (succeeded && shown + sent == 0) {
        nb_log("no sample matches; %s has these:", config->store.path);
        list(archive, nb_writer_open_stderr);
    }
    return succeeded && shown + sent > 0;
}

bool nb_archive_open(struct nb_archive *archive, struct nb_error *error)
{
    const char *path = archive->config->store.path;
    if (!nb_folder_open(&archive->folder, path))
        return NB_FAIL(error, "cannot read the store in %s: %s; check the path", path,
                       strerror(errno));
    nb_reader_init(&archive->reader, &archive->folder, nb_codec_new(&archive->arena),
                   LOGGED_DAMAGE);
    return nb_folder_check(&archive->folder, error) &&
           (nb_folder_after(&archive->folder, 0) != 0 ||
            NB_FAIL(error, "there is no store in %s; check the path, or record one with --store",
                    path));
}

static bool run(struct nb_archive *archive, enum nb_intent intent)
{
    struct nb_error error;
    if (!nb_archive_open(archive, &error)) {
        nb_log("%s", error.message);
        return false;
    }
    bool succeeded = intent == NB_INTENT_QUERY        ? query(archive)
                     : intent == NB_INTENT_LIST_STORE ? list(archive, nb_writer_open_stdout)
                                                      : verify(archive);
    if (archive->reader.damaged > archive->reader.log_limit)
        nb_log("more is damaged; nanobee store verify lists it all");
    nb_reader_close(&archive->reader);
    return succeeded;
}

int nb_archive_run(enum nb_intent intent, const struct nb_config *config, struct nb_heaps heaps)
{
    struct nb_region region;
    size_t size = LOOKUP_HEAP + nb_codec_size() + NB_ARCHIVE_LIST_MEMORY +
                  (nb_config_tallies(config) ? nb_archive_show_memory(config) : 0) +
                  (config->exports ? NB_ARCHIVE_SEND_MEMORY : 0);
    if (!nb_region_reserve(&region, size)) {
        nb_log("cannot reserve %zu MiB: %s; lower --memory, or copy the store to a larger machine",
               size / NB_MIB, strerror(errno));
        return EXIT_FAILURE;
    }
    struct nb_archive archive = {config, nb_arena_over(region.start, size), .folder.fd = -1};
    nb_heap_init(heaps.reporter, nb_arena_take(&archive.arena, LOOKUP_HEAP), LOOKUP_HEAP);
    signal(SIGXFSZ, SIG_IGN);
    bool succeeded = run(&archive, intent);
    nb_close(&archive.folder.fd);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE; /* a lookup may still be using the region */
}
