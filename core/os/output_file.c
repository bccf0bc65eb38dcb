#include "os/output_file.h"

#include "base/log.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a write waits for the reader of a full pipe. */
#define STALL_NS (10 * NB_NS_PER_S)

static void keep_errno(struct nb_output_file *file, bool succeeded)
{
    if (!succeeded && !file->cause)
        file->cause = errno;
}

static bool await_reader(const struct nb_output_file *file)
{
    return nb_wait_for_fd(file->fd, POLLOUT, nb_clock_now_ns() + STALL_NS);
}

static bool write_all(void *context, const void *bytes, size_t size)
{
    struct nb_output_file *file = context;
    for (size_t done = 0; done < size && !file->cause;) {
        ssize_t written = write(file->fd, (const char *)bytes + done, size - done);
        keep_errno(file, written >= 0 || errno == EINTR || (errno == EAGAIN && await_reader(file)));
        done += (size_t)NB_MAX(written, 0);
    }
    return !file->cause;
}

static void reset(struct nb_output_file *file, const char *name)
{
    file->writer = nb_writer_to(write_all, file, file->buffer, sizeof(file->buffer));
    file->fd = -1;
    file->cause = 0;
    file->name = name;
    file->temporary[0] = '\0';
}

static bool is_stream(const char *path)
{
    struct stat status;
    if (strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0)
        return true;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static void open_temporary(struct nb_output_file *file, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT)
        file->cause = errno;
    else if (exists && S_ISDIR(old.st_mode))
        file->cause = EISDIR;
    if (file->cause)
        return;

    if (!exists || !realpath(path, file->target))
        snprintf(file->target, sizeof(file->target), "%s", path);
    int folder_length = (int)(nb_text_basename(file->target) - file->target);
    snprintf(file->temporary, sizeof(file->temporary), "%.*s.nanobee-%d.tmp", folder_length,
             file->target, (int)getpid());
    unlink(file->temporary); /* left by a process with the same pid in an earlier boot */
    file->fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    keep_errno(file, file->fd >= 0);
    if (exists && file->fd >= 0)
        fchmod(file->fd, old.st_mode & 0777); /* some file systems have no modes to keep */
}

struct nb_writer *nb_output_file_open(struct nb_output_file *file, const char *path)
{
    reset(file, path);
    if (is_stream(path)) {
        file->fd = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        keep_errno(file, file->fd >= 0);
    } else {
        open_temporary(file, path);
    }
    return &file->writer;
}

static struct nb_writer *open_stream(struct nb_output_file *file, int fd, const char *name)
{
    reset(file, name);
    file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    keep_errno(file, file->fd >= 0);
    return &file->writer;
}

struct nb_writer *nb_output_file_open_stdout(struct nb_output_file *file)
{
    return open_stream(file, STDOUT_FILENO, "standard output");
}

struct nb_writer *nb_output_file_open_stderr(struct nb_output_file *file)
{
    return open_stream(file, STDERR_FILENO, "standard error");
}

static const char *errno_hint(int cause)
{
    switch (cause) {
    case ENOENT:
        return "create the folder or choose another path";
    case ENXIO:
    case EPIPE:
    case ETIMEDOUT:
        return "have something read the pipe";
    case ENOSPC:
    case EDQUOT:
        return "free some space or choose another path";
    default:
        return "choose another path";
    }
}

static bool finish(struct nb_output_file *file, bool keep, struct nb_error *error)
{
    nb_close(&file->fd);
    if (file->temporary[0]) {
        if (keep && !file->cause)
            keep_errno(file, rename(file->temporary, file->target) == 0);
        if (!keep || file->cause)
            unlink(file->temporary);
    }
    if (file->cause)
        return NB_FAIL(error, "cannot write %s: %s; %s", file->name, strerror(file->cause),
                       errno_hint(file->cause));
    return true;
}

bool nb_output_file_commit(struct nb_output_file *file, struct nb_error *error)
{
    if (!nb_writer_flush(&file->writer) && !file->cause)
        file->cause = ENOMEM; /* a compressor has failed */
    /* Without this, a power cut soon after the rename can leave an empty file. */
    if (file->temporary[0] && !file->cause)
        keep_errno(file, fdatasync(file->fd) == 0 || errno == EINVAL);
    return finish(file, true, error);
}

bool nb_output_file_check(struct nb_output_file *file, const char *path, struct nb_error *error)
{
    reset(file, path);
    if (is_stream(path))
        keep_errno(file, access(path, W_OK) == 0);
    else
        open_temporary(file, path);
    return finish(file, false, error);
}

bool nb_output_file_commit_or_log(struct nb_output_file *file, bool logs)
{
    struct nb_error error;
    bool written = nb_output_file_commit(file, &error);
    if (!written && logs)
        nb_log("%s", error.message);
    return written;
}
