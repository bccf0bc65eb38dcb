#include "symdb/segment_writer.h"

#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define USUAL_BLOCK_SIZE (4 * NB_KIB)
#define LARGEST_BLOCK_SIZE (32 * NB_KIB) /* beyond it, a file system's figure is only a hint */

/* Some file systems cannot sync a folder, and need not. */
static bool sync_data(int fd)
{
    return fdatasync(fd) == 0 || errno == EINVAL;
}

const struct nb_disk nb_real_disk = {nb_file_write, sync_data};

static bool check(struct nb_tape *tape, bool succeeded)
{
    if (!succeeded && tape->cause == 0)
        tape->cause = errno;
    return tape->cause == 0;
}

/* ---- The folder ---- */

static uint64_t bytes_of(const struct nb_tape *tape, const char *name)
{
    struct stat status;
    if (fstatat(tape->folder.fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    return ((uint64_t)status.st_size + tape->block_size - 1) / tape->block_size * tape->block_size;
}

/* A block is set aside for the folder to grow by. */
static void measure(struct nb_tape *tape)
{
    tape->other_bytes = bytes_of(tape, ".") + tape->block_size;
    for (uint32_t number = 0; (number = nb_folder_after(&tape->folder, number));) {
        tape->other_bytes += bytes_of(tape, nb_segment_name(number).text);
        tape->number = NB_MAX(tape->number, number);
    }
}

/* Or the folder itself might not outlast a power cut. */
static void sync_parent(const struct nb_tape *tape)
{
    int fd = openat(tape->folder.fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        tape->disk->sync(fd);
    nb_close(&fd);
}

bool nb_tape_attach(struct nb_tape *tape, const char *path)
{
    struct statvfs system;
    bool is_made = mkdir(path, 0777) == 0;
    int cause = errno;
    if (!nb_folder_open(&tape->folder, path)) {
        errno = errno == ENOENT && !is_made && cause != EEXIST ? cause : errno;
        return false;
    }
    if (flock(tape->folder.fd, LOCK_EX | LOCK_NB) != 0) {
        nb_close(&tape->folder.fd);
        return false;
    }
    if (is_made)
        sync_parent(tape);
    size_t unit = fstatvfs(tape->folder.fd, &system) == 0 ? system.f_frsize : 0;
    tape->block_size = (uint32_t)NB_MIN(NB_MAX(unit, USUAL_BLOCK_SIZE), LARGEST_BLOCK_SIZE);
    measure(tape);
    return true;
}

void nb_tape_detach(struct nb_tape *tape)
{
    nb_tape_close(tape);
    nb_close(&tape->folder.fd);
}

bool nb_tape_is_orphaned(const struct nb_tape *tape)
{
    struct stat status;
    return fstat(tape->folder.fd, &status) == 0 && status.st_nlink == 0;
}

bool nb_tape_is_disturbed(const struct nb_tape *tape)
{
    struct stat own;
    struct stat named;
    if (tape->fd < 0 || fstat(tape->fd, &own) != 0)
        return false;
    if (fstatat(tape->folder.fd, nb_segment_name(tape->number).text, &named, 0) != 0)
        return errno == ENOENT;
    return named.st_ino != own.st_ino || named.st_size != tape->size;
}

static bool make_room(struct nb_tape *tape, uint32_t size)
{
    while (tape->other_bytes + nb_round_up(size, tape->block_size) > tape->cap_bytes) {
        uint32_t oldest = nb_folder_after(&tape->folder, 0);
        errno = EFBIG;
        if (oldest == 0 || oldest == tape->number)
            return false;
        uint64_t freed = bytes_of(tape, nb_segment_name(oldest).text);
        tape->on_expiry(tape, oldest);
        if (unlinkat(tape->folder.fd, nb_segment_name(oldest).text, 0) != 0)
            return false;
        tape->other_bytes -= NB_MIN(freed, tape->other_bytes);
        tape->expired_segments++;
    }
    return true;
}

/* ---- The segment ---- */

void nb_tape_open(struct nb_tape *tape)
{
    measure(tape);
    tape->fd = openat(tape->folder.fd, nb_segment_name(tape->number + 1).text,
                      O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    tape->number += check(tape, tape->fd >= 0);
    tape->size = 0;
    tape->is_new = true;
    tape->waiting = NB_FIRST_RECORD;
    memcpy(tape->codec->stored, NB_SYMDB_FIRST_LINE, NB_FIRST_RECORD);
}

void nb_tape_close(struct nb_tape *tape)
{
    tape->other_bytes = nb_tape_used_bytes(tape);
    nb_close(&tape->fd);
}

void nb_tape_put(struct nb_tape *tape, struct nb_record *record, size_t payload_size)
{
    struct nb_codec *codec = tape->codec;
    if (tape->waiting + payload_size > NB_PAYLOAD_LIMIT)
        nb_tape_flush(tape);

    /* The head's size hangs on the payload's, which is therefore made further on, and moved. */
    uint8_t *at = codec->stored + tape->waiting;
    size_t size = nb_codec_compress(codec, payload_size, at + NB_HEAD_LIMIT);
    const uint8_t *payload = size ? at + NB_HEAD_LIMIT : codec->plain;
    record->is_compressed = size > 0;
    record->offset = tape->size + tape->waiting;
    size = size ? size : payload_size;

    struct nb_pen pen = nb_pen_over(at, sizeof(codec->stored) - tape->waiting);
    nb_record_put_head(record, tape->number, size, &pen);
    uint32_t checksum = nb_record_checksum(tape->number, record->payload, payload, size);
    memmove(at + pen.size, payload, size);
    pen.size += size;
    nb_pen_le(&pen, checksum, NB_CHECKSUM_SIZE);
    tape->waiting += (uint32_t)pen.size;
}

bool nb_tape_flush(struct nb_tape *tape)
{
    if (tape->cause == 0 && check(tape, make_room(tape, tape->size + tape->waiting)) &&
        check(tape, tape->disk->write(tape->fd, tape->codec->stored, tape->waiting)))
        tape->bytes_written += tape->waiting;
    tape->size += tape->waiting;
    tape->waiting = 0;
    return tape->cause == 0;
}

bool nb_tape_sync(struct nb_tape *tape)
{
    tape->syncs++;
    if (check(tape, tape->disk->sync(tape->fd)) && tape->is_new)
        tape->is_new = !check(tape, tape->disk->sync(tape->folder.fd));
    return tape->cause == 0;
}

void nb_tape_rewind(struct nb_tape *tape, uint32_t size)
{
    tape->cause = 0;
    tape->waiting = 0;
    if (tape->fd >= 0 && size == 0 &&
        unlinkat(tape->folder.fd, nb_segment_name(tape->number).text, 0) == 0) {
        nb_close(&tape->fd);
        tape->number--;
    } else if (tape->fd >= 0 && (size == 0 || ftruncate(tape->fd, size) != 0)) {
        nb_tape_close(tape);
    }
    tape->size = size;
}
