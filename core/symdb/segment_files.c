#include "symdb/segment_files.h"

#include "base/text.h"
#include "os/directory.h"
#include "os/file.h"
#include "symdb/format/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

struct nb_segment_name nb_folder_name(const struct nb_folder *folder, uint32_t number)
{
    struct nb_segment_name name;
    snprintf(name.text, sizeof(name.text), "%010u%s", number,
             folder->ending ? folder->ending : ".symdb");
    return name;
}

struct nb_segment_name nb_segment_name(uint32_t number)
{
    return nb_folder_name(&(struct nb_folder){0}, number);
}

/* Returns the segment's number, or 0 if `name` is not that of a segment. */
static uint32_t number_of(const struct nb_folder *folder, const char *name)
{
    const char *at = name;
    uint64_t number;
    return nb_text_number(&at, 10, &number) && number < UINT32_MAX &&
                   strcmp(name, nb_folder_name(folder, (uint32_t)number).text) == 0
               ? (uint32_t)number
               : 0;
}

int nb_folder_open_segment(const struct nb_folder *folder, uint32_t number)
{
    if (folder->is_recording)
        return fcntl(folder->fd, F_DUPFD_CLOEXEC, 0);
    return nb_file_open_regular(folder->fd, nb_folder_name(folder, number).text, O_NOFOLLOW);
}

/* Returns the version in a segment's first line, or 0 if the line is damaged. Such a segment is not
 * refused, since the records after the line may still be good. */
static uint64_t version_of(int fd)
{
    char line[32] = "";
    const char *at = line + strlen(NB_SYMDB_MAGIC);
    uint64_t version;
    nb_file_read_at(fd, 0, line, sizeof(line) - 1);
    return strncmp(line, NB_SYMDB_MAGIC, strlen(NB_SYMDB_MAGIC)) == 0 &&
                   nb_text_number(&at, 10, &version) && *at == '\n'
               ? version
               : 0;
}

/* Whether the first record's checksum is valid under a version that we know. The checksum covers
 * the version, so this tells a flipped bit in the first line from a newer format. */
static bool has_our_record(int fd, uint32_t number)
{
    uint8_t bytes[NB_HEAD_LIMIT];
    struct nb_record record;
    size_t got = nb_file_read_at(fd, NB_FIRST_RECORD, bytes, sizeof(bytes));
    size_t size = nb_record_head_size(bytes, got);
    for (uint8_t version = 1; size > 0 && size <= got && version <= NB_SYMDB_VERSION; version++) {
        const struct nb_segment segment = nb_segment_of(number, version, 0);
        if (nb_record_parse_head(&record, &segment, NB_FIRST_RECORD, bytes, size))
            return true;
    }
    return false;
}

bool nb_folder_open(struct nb_folder *folder, const char *path)
{
    *folder = (struct nb_folder){path, .fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (folder->fd >= 0 || errno != ENOTDIR)
        return folder->fd >= 0;
    folder->fd = nb_file_open_regular(AT_FDCWD, path, 0);
    folder->is_recording = folder->fd >= 0 && (version_of(folder->fd) > NB_SYMDB_VERSION ||
                                               has_our_record(folder->fd, NB_RECORDING_SEGMENT));
    if (!folder->is_recording)
        nb_close(&folder->fd);
    errno = errno == EACCES ? EACCES : ENOTDIR;
    return folder->is_recording;
}

bool nb_folder_check(const struct nb_folder *folder, struct nb_error *error)
{
    for (uint32_t number = 0; (number = nb_folder_after(folder, number));) {
        int fd = nb_folder_open_segment(folder, number);
        uint64_t version = fd < 0 ? 0 : version_of(fd);
        bool is_newer = version > NB_SYMDB_VERSION && !has_our_record(fd, number);
        nb_close(&fd);
        if (is_newer)
            return NB_FAIL(error,
                           "%s/%s has format version %" PRIu64
                           ", and this nanobee knows only up to "
                           "version %d; use a newer nanobee, or another folder",
                           folder->path, nb_segment_name(number).text, version, NB_SYMDB_VERSION);
    }
    return true;
}

/* Numbers are mostly consecutive, so this tries the adjacent number before listing the folder. */
static uint32_t nearest(const struct nb_folder *folder, uint32_t number, bool is_after)
{
    struct stat status;
    struct nb_directory entries;
    if (folder->is_recording)
        return (is_after ? number < NB_RECORDING_SEGMENT : number > NB_RECORDING_SEGMENT)
                   ? NB_RECORDING_SEGMENT
                   : 0;
    uint32_t best = is_after ? number + 1 : number - 1;
    if (fstatat(folder->fd, nb_folder_name(folder, best).text, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        best < UINT32_MAX)
        return best;
    if (!nb_directory_open(&entries, folder->fd, "."))
        return 0;
    best = 0;
    for (const char *name; (name = nb_directory_next(&entries));) {
        uint32_t it = number_of(folder, name);
        if (is_after ? it > number && (best == 0 || it < best) : it < number && it > best)
            best = it;
    }
    nb_directory_close(&entries);
    return best;
}

uint32_t nb_folder_after(const struct nb_folder *folder, uint32_t number)
{
    return nearest(folder, number, true);
}

uint32_t nb_folder_before(const struct nb_folder *folder, uint32_t number)
{
    return nearest(folder, number, false);
}
