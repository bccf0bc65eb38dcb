#include "symdb/segment_writer.h"

#include "os/directory.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define USUAL_BLOCK_SIZE (4 * NB_KIB)
#define LARGEST_BLOCK_SIZE (32 * NB_KIB) /* a larger f_frsize is only a hint for I/O */

/* EINVAL is no failure: some file systems cannot sync a folder, and need not. */
static bool sync_data(int fd)
{
    return fdatasync(fd) == 0 || errno == EINVAL;
}

const struct nb_disk nb_real_disk = {nb_file_write, sync_data};

/* Keeps errno if this is the first failure. Returns whether there has been no failure. */
static bool check(struct nb_segment_writer *writer, bool succeeded)
{
    if (!succeeded && writer->cause == 0)
        writer->cause = errno;
    writer->output.failed |= writer->cause != 0;
    return writer->cause == 0;
}

/* ---- The folder ---- */

static uint64_t disk_usage_in(const struct nb_segment_writer *writer, int folder, const char *name)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    return ((uint64_t)status.st_size + writer->block_size - 1) / writer->block_size *
           writer->block_size;
}

static uint64_t disk_usage_of(const struct nb_segment_writer *writer, const char *name)
{
    return disk_usage_in(writer, writer->folder.fd, name);
}

static uint64_t disk_usage_of_incidents(const struct nb_segment_writer *writer)
{
    struct nb_directory entries;
    if (!nb_directory_open(&entries, writer->folder.fd, NB_INCIDENT_FOLDER))
        return 0;
    uint64_t bytes = disk_usage_of(writer, NB_INCIDENT_FOLDER);
    for (const char *name; (name = nb_directory_next(&entries));)
        bytes += disk_usage_in(writer, entries.fd, name);
    nb_directory_close(&entries);
    return bytes;
}

/* Finds the folder's disk usage and newest segment. One more block allows the folder to grow. */
static void measure_folder(struct nb_segment_writer *writer)
{
    writer->other_bytes =
        disk_usage_of(writer, ".") + writer->block_size + disk_usage_of_incidents(writer);
    for (uint32_t number = 0; (number = nb_folder_after(&writer->folder, number));) {
        writer->other_bytes += disk_usage_of(writer, nb_segment_name(number).text);
        writer->number = NB_MAX(writer->number, number);
    }
}

/* Without this, a new folder might not survive a power cut. */
static void sync_parent(const struct nb_segment_writer *writer)
{
    int fd = openat(writer->folder.fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        writer->disk->sync(fd);
    nb_close(&fd);
}

bool nb_segment_writer_attach(struct nb_segment_writer *writer, const char *path)
{
    struct statvfs system;
    bool is_made = mkdir(path, 0777) == 0;
    int cause = errno;
    if (!nb_folder_open(&writer->folder, path)) {
        errno = errno == ENOENT && !is_made && cause != EEXIST ? cause : errno;
        return false;
    }
    errno = ENOTDIR;
    if (writer->folder.is_recording || flock(writer->folder.fd, LOCK_EX | LOCK_NB) != 0) {
        nb_close(&writer->folder.fd);
        return false;
    }
    if (is_made)
        sync_parent(writer);
    size_t unit = fstatvfs(writer->folder.fd, &system) == 0 ? system.f_frsize : 0;
    writer->block_size = (uint32_t)NB_MIN(NB_MAX(unit, USUAL_BLOCK_SIZE), LARGEST_BLOCK_SIZE);
    measure_folder(writer);
    return true;
}

void nb_segment_writer_detach(struct nb_segment_writer *writer)
{
    nb_segment_writer_close(writer);
    nb_close(&writer->folder.fd);
}

bool nb_segment_writer_lost_folder(const struct nb_segment_writer *writer)
{
    struct stat status;
    return fstat(writer->folder.fd, &status) == 0 && status.st_nlink == 0;
}

bool nb_segment_writer_is_modified(const struct nb_segment_writer *writer)
{
    struct stat own;
    struct stat named;
    if (writer->fd < 0 || fstat(writer->fd, &own) != 0)
        return false;
    if (fstatat(writer->folder.fd, nb_segment_name(writer->number).text, &named, 0) != 0)
        return errno == ENOENT;
    return named.st_ino != own.st_ino || named.st_size != nb_segment_writer_size(writer);
}

static bool make_room(struct nb_segment_writer *writer, uint32_t size)
{
    while (writer->other_bytes + nb_round_up(size, writer->block_size) > writer->cap_bytes) {
        uint32_t oldest = nb_folder_after(&writer->folder, 0);
        errno = EFBIG;
        if (oldest == 0 || oldest == writer->number)
            return false;
        uint64_t freed = disk_usage_of(writer, nb_segment_name(oldest).text);
        writer->on_expiry(writer->context, oldest);
        if (unlinkat(writer->folder.fd, nb_segment_name(oldest).text, 0) != 0)
            return false;
        writer->other_bytes -= NB_MIN(freed, writer->other_bytes);
        writer->expired_segments++;
    }
    return true;
}

void nb_segment_writer_make_room(struct nb_segment_writer *writer, size_t bytes)
{
    measure_folder(writer);
    if (writer->fd >= 0)
        writer->other_bytes -= disk_usage_of(writer, nb_segment_name(writer->number).text);
    writer->other_bytes += nb_round_up(bytes, writer->block_size);
    make_room(writer, writer->fd < 0 ? 0 : nb_segment_writer_size(writer));
}

/* ---- The segment ---- */

static bool append(void *context, const void *bytes, size_t size)
{
    struct nb_segment_writer *writer = context;
    const bool is_written =
        check(writer, make_room(writer, nb_segment_writer_size(writer) + (uint32_t)size)) &&
        check(writer, writer->disk->write(writer->fd, bytes, size));
    writer->bytes_written += is_written ? size : 0;
    return is_written;
}

void nb_segment_writer_open(struct nb_segment_writer *writer, uint8_t *buffer)
{
    writer->output = nb_writer_to(append, writer, buffer, NB_RECORD_SIZE_LIMIT);
    measure_folder(writer);
    writer->fd = openat(writer->folder.fd, nb_segment_name(writer->number + 1).text,
                        O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    writer->number += check(writer, writer->fd >= 0);
    writer->is_new = true;
    nb_writer_text(&writer->output, NB_SYMDB_FIRST_LINE);
}

void nb_segment_writer_close(struct nb_segment_writer *writer)
{
    writer->other_bytes = nb_segment_writer_used_bytes(writer);
    nb_close(&writer->fd);
}

bool nb_segment_writer_sync(struct nb_segment_writer *writer)
{
    writer->syncs++;
    if (check(writer, writer->disk->sync(writer->fd)) && writer->is_new)
        writer->is_new = !check(writer, writer->disk->sync(writer->folder.fd));
    return writer->cause == 0;
}

void nb_segment_writer_rewind(struct nb_segment_writer *writer, uint32_t size)
{
    writer->cause = 0;
    writer->output.failed = false;
    writer->output.size = 0;
    if (writer->fd >= 0 && size == 0 &&
        unlinkat(writer->folder.fd, nb_segment_name(writer->number).text, 0) == 0) {
        nb_close(&writer->fd);
        writer->number--;
    } else if (writer->fd >= 0 && (size == 0 || ftruncate(writer->fd, size) != 0)) {
        nb_segment_writer_close(writer);
    }
    writer->output.drained = size;
}
