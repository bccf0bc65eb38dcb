#include "commands/recording.h"

#include "commands/store_command.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool nb_recording_open(struct nb_config *config, struct nb_error *error)
{
    struct nb_report_config *report = &config->report;
    struct nb_output_file file;
    for (size_t i = 0; i < report->timed_count; i++) {
        if (!nb_output_file_check(&file, report->timed_outputs[i].path, error))
            return false;
    }
    snprintf(file.temporary, sizeof(file.temporary), "%s.XXXXXX", report->timed_outputs[0].path);
    report->recording_fd = mkostemp(file.temporary, O_CLOEXEC);
    return (report->recording_fd >= 0 && unlink(file.temporary) == 0) ||
           NB_FAIL(error,
                   "cannot record beside %s: %s; give a path in a folder that can be written",
                   report->timed_outputs[0].path, strerror(errno));
}

static bool copy_recording(int fd, const char *path)
{
    struct nb_output_file file;
    uint8_t bytes[4 * NB_KIB];
    struct nb_writer *writer = nb_output_file_open(&file, path);
    for (size_t size; !writer->failed && (size = nb_file_read_at(fd, nb_writer_offset(writer),
                                                                 bytes, sizeof(bytes))) > 0;)
        nb_writer_put(writer, bytes, size);
    return nb_output_file_commit_or_log(&file, true);
}

bool nb_recording_finish(struct nb_config *config, struct nb_heaps heaps)
{
    const struct nb_report_config run = config->report;
    char path[32];
    bool has_trace = false;
    bool is_written = true;
    if (lseek(run.recording_fd, 0, SEEK_END) <= 0)
        return true;
    for (const struct nb_timed_output *it = run.timed_outputs;
         it < run.timed_outputs + run.timed_count; it++) {
        has_trace |= it->format != NB_TIMED_RAW;
        is_written &= it->format != NB_TIMED_RAW || copy_recording(run.recording_fd, it->path);
    }

    snprintf(path, sizeof(path), "/proc/self/fd/%d", run.recording_fd);
    config->report = (struct nb_report_config){
        .store.path = path, .timed_count = run.timed_count, .recording_fd = run.recording_fd};
    memcpy(config->report.timed_outputs, run.timed_outputs, sizeof(run.timed_outputs));
    config->collect.pid = 0;
    config->memory_bytes = 0;
    is_written &=
        !has_trace || nb_store_command_run(NB_ACTION_QUERY, config, heaps) == EXIT_SUCCESS;
    config->report.store.path = NULL;
    return is_written;
}
