#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void nb_close(int *fd)
{
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

int nb_file_open_regular(int folder, const char *path, int flags)
{
    struct stat status;
    if (fstatat(folder, path, &status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) != 0)
        return -1;
    int fd = S_ISREG(status.st_mode)
                 ? openat(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags)
                 : -1;
    if (fd >= 0 && (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))) /* replaced meanwhile */
        nb_close(&fd);
    if (!S_ISREG(status.st_mode))
        errno = EMEDIUMTYPE;
    return fd;
}

const char *nb_file_strerror(int cause)
{
    return cause == EMEDIUMTYPE ? "it is not a regular file" : strerror(cause);
}

size_t nb_file_read_at(int fd, uint64_t offset, void *buffer, size_t size)
{
    ssize_t got = offset > INT64_MAX ? -1 : pread(fd, buffer, size, (off_t)offset);
    return got < 0 ? 0 : (size_t)got;
}

bool nb_file_write(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)NB_MAX(written, 0);
    }
    return true;
}

bool nb_lines_open(struct nb_lines *lines, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(lines->buffer, sizeof(lines->buffer), path_format, arguments);
    va_end(arguments);

    lines->start = lines->end = 0;
    lines->fd = open(lines->buffer, O_RDONLY | O_CLOEXEC);
    return lines->fd >= 0;
}

/* Moves the unread bytes to the front and reads more behind them. */
static bool refill(struct nb_lines *lines)
{
    lines->end -= lines->start;
    memmove(lines->buffer, lines->buffer + lines->start, lines->end);
    lines->start = 0;
    ssize_t got = read(lines->fd, lines->buffer + lines->end, sizeof(lines->buffer) - lines->end);
    if (got > 0)
        lines->end += (size_t)got;
    return got > 0;
}

char *nb_lines_next(struct nb_lines *lines)
{
    bool too_long = false;
    for (;;) {
        char *line = lines->buffer + lines->start;
        char *newline = memchr(line, '\n', lines->end - lines->start);
        if (newline) {
            *newline = '\0';
            lines->start = (size_t)(newline + 1 - lines->buffer);
            if (!too_long)
                return line;
            too_long = false;
        } else if (lines->end - lines->start == sizeof(lines->buffer)) {
            too_long = true;
            lines->start = lines->end;
        } else if (!refill(lines)) {
            if (lines->end == 0)
                return NULL;
            lines->buffer[lines->end++] = '\n';
        }
    }
}

void nb_lines_close(struct nb_lines *lines)
{
    nb_close(&lines->fd);
}
