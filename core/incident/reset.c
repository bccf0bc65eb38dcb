#include "incident/reset.h"

#include "os/file.h"
#include "symdb/segment_iterator.h"

#include <fcntl.h>
#include <unistd.h>

#define RUNNING_NAME "running"

bool nb_reset_find(struct nb_incident_log *log, struct nb_incident *reset)
{
    int fd = nb_file_open_regular(log->files.folder.fd, RUNNING_NAME, O_NOFOLLOW);
    const size_t size = nb_file_read_at(fd, 0, log->files.bytes, sizeof(log->files.bytes));
    nb_close(&fd);
    if (!nb_incident_parse(reset, log->files.bytes, size) ||
        nb_boot_equals(&reset->boot, &log->store->setup.boot))
        return false;
    const uint64_t end_ms = nb_boot_find_end(&log->store->spool.reader, &reset->boot);
    reset->time_ms = NB_MAX(reset->time_ms, end_ms);
    for (uint32_t i = log->count; i > 0; i--) { /* an incident is synced sooner than samples are */
        struct nb_incident last;
        if (nb_incident_files_read(&log->files, log->entries[i - 1].id, &last)) {
            if (nb_boot_equals(&last.boot, &reset->boot) && last.kind == NB_INCIDENT_RESET)
                return false; /* it was recorded, and then this file could not be replaced */
            if (nb_boot_equals(&last.boot, &reset->boot))
                reset->time_ms = NB_MAX(reset->time_ms, last.time_ms);
            break;
        }
    }
    reset->state = (struct nb_incident_state){nb_incident_wall_ms(reset), 1, true};
    return true;
}

bool nb_reset_note_start(struct nb_incident_log *log, uint64_t now_ns)
{
    const struct nb_disk *disk = log->store->writer.disk;
    struct nb_writer out = nb_incident_log_writer(log);
    nb_incident_begin(&(struct nb_incident){.kind = NB_INCIDENT_RESET,
                                            .boot = log->store->setup.boot,
                                            .time_ms = now_ns / NB_NS_PER_MS},
                      &out);
    nb_incident_end(&out);
    int fd = openat(log->files.folder.fd, RUNNING_NAME,
                    O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    const bool is_written = fd >= 0 && disk->write(fd, out.bytes, out.size) && disk->sync(fd) &&
                            disk->sync(log->files.folder.fd);
    nb_close(&fd);
    return is_written;
}

/* A store with no incidents is left with no folder for them. */
void nb_reset_note_stop(struct nb_incident_log *log)
{
    const struct nb_segment_writer *writer = &log->store->writer;
    if (unlinkat(log->files.folder.fd, RUNNING_NAME, 0) != 0)
        return;
    writer->disk->sync(log->files.folder.fd);
    unlinkat(writer->folder.fd, NB_INCIDENT_FOLDER, AT_REMOVEDIR);
}

void nb_reset_forget(const struct nb_store *store)
{
    unlinkat(store->writer.folder.fd, NB_INCIDENT_FOLDER "/" RUNNING_NAME, 0);
}
