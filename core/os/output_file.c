#include "os/output_file.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STALL_NS (10 * NB_NS_PER_S)

static void note(struct nb_writer *writer, bool succeeded)
{
    if (!succeeded && !writer->cause)
        writer->cause = errno;
}

static void reset(struct nb_writer *writer, const char *name)
{
    writer->fd = -1;
    writer->send = NULL;
    writer->cause = 0;
    writer->name = name;
    writer->used = 0;
    writer->temporary[0] = '\0';
}

static bool is_stream(const char *path)
{
    struct stat status;
    if (strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0)
        return true;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static void open_temporary(struct nb_writer *writer, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT)
        writer->cause = errno;
    else if (exists && S_ISDIR(old.st_mode))
        writer->cause = EISDIR;
    if (writer->cause)
        return;

    if (!exists || !realpath(path, writer->target))
        snprintf(writer->target, sizeof(writer->target), "%s", path);
    int folder_length = (int)(nb_text_basename(writer->target) - writer->target);
    snprintf(writer->temporary, sizeof(writer->temporary), "%.*s.nanobee-%d.tmp", folder_length,
             writer->target, (int)getpid());
    unlink(writer->temporary); /* left by an earlier boot's process of the same number */
    writer->fd = open(writer->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    note(writer, writer->fd >= 0);
    if (exists && writer->fd >= 0)
        fchmod(writer->fd, old.st_mode & 0777); /* some file systems have no modes to keep */
}

void nb_writer_open(struct nb_writer *writer, const char *path)
{
    reset(writer, path);
    if (!is_stream(path)) {
        open_temporary(writer, path);
        return;
    }
    writer->fd = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    note(writer, writer->fd >= 0);
}

static void open_stream(struct nb_writer *writer, int fd, const char *name)
{
    reset(writer, name);
    writer->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    note(writer, writer->fd >= 0);
}

void nb_writer_open_stdout(struct nb_writer *writer)
{
    open_stream(writer, STDOUT_FILENO, "standard output");
}

void nb_writer_open_stderr(struct nb_writer *writer)
{
    open_stream(writer, STDERR_FILENO, "standard error");
}

void nb_writer_open_sender(struct nb_writer *writer, nb_send_function *send, void *context)
{
    reset(writer, "a reply");
    writer->send = send;
    writer->context = context;
}

static bool await_reader(const struct nb_writer *writer)
{
    return nb_file_wait(writer->fd, POLLOUT, nb_clock_now_ns() + STALL_NS);
}

static void flush(struct nb_writer *writer)
{
    if (writer->send && writer->used > 0 && !writer->cause)
        note(writer, writer->send(writer->context, writer->buffer, writer->used));
    for (size_t done = 0; !writer->send && done < writer->used && !writer->cause;) {
        ssize_t written = write(writer->fd, writer->buffer + done, writer->used - done);
        note(writer, written >= 0 || errno == EINTR || (errno == EAGAIN && await_reader(writer)));
        done += (size_t)NB_MAX(written, 0);
    }
    writer->used = 0;
}

void nb_writer_put(struct nb_writer *writer, const void *bytes, size_t size)
{
    for (const char *next = bytes; size > 0;) {
        size_t part = NB_MIN(size, sizeof(writer->buffer) - writer->used);
        memcpy(writer->buffer + writer->used, next, part);
        writer->used += part;
        next += part;
        size -= part;
        if (writer->used == sizeof(writer->buffer))
            flush(writer);
    }
}

void nb_writer_text(struct nb_writer *writer, const char *text)
{
    nb_writer_put(writer, text, strlen(text));
}

void nb_writer_format(struct nb_writer *writer, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    assert(length >= 0 && (size_t)length < sizeof(text));
    nb_writer_put(writer, text, (size_t)length);
}

static const char *remedy(int cause)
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

static bool finish(struct nb_writer *writer, bool keep, struct nb_error *error)
{
    nb_close(&writer->fd);
    if (writer->temporary[0]) {
        if (keep && !writer->cause)
            note(writer, rename(writer->temporary, writer->target) == 0);
        if (!keep || writer->cause)
            unlink(writer->temporary);
    }
    if (writer->cause)
        return NB_FAIL(error, "cannot write %s: %s; %s", writer->name, strerror(writer->cause),
                       remedy(writer->cause));
    return true;
}

bool nb_writer_commit(struct nb_writer *writer, struct nb_error *error)
{
    flush(writer);
    /* Without this, a power cut soon after the rename can leave an empty file. */
    if (writer->temporary[0] && !writer->cause)
        note(writer, fdatasync(writer->fd) == 0 || errno == EINVAL);
    return finish(writer, true, error);
}

bool nb_writer_check(struct nb_writer *writer, const char *path, struct nb_error *error)
{
    reset(writer, path);
    if (is_stream(path))
        note(writer, access(path, W_OK) == 0);
    else
        open_temporary(writer, path);
    return finish(writer, false, error);
}

bool nb_writer_commit_or_log(struct nb_writer *writer, bool is_news)
{
    struct nb_error error;
    bool written = nb_writer_commit(writer, &error);
    if (!written && is_news)
        nb_log("%s", error.message);
    return written;
}
