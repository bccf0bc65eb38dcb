#include "symbolize/debug_file.h"

#include "base/cursor.h"
#include "base/text.h"
#include "elf/describe.h"
#include "os/clock.h"
#include "os/directory.h"
#include "os/file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_FOLDER "/usr/lib/debug"
#define DEEPEST_FOLDER 32

/* The largest file that gets a CRC: any user can name a file, and reading it stalls naming. */
#define LINKED_SIZE_LIMIT (1024 * (off_t)NB_MIB)
#define HURRIED_SIZE_LIMIT (32 * (off_t)NB_MIB)

struct search {
    struct nb_debug_files *files;
    struct nb_elf *debug;
    struct nb_build_id id; /* what a candidate must have; if its size is 0, `crc` is used */
    uint32_t crc;
};

static uint32_t read_crc(int fd, uint64_t size)
{
    uint8_t bytes[4 * NB_KIB];
    uLong crc = 0;
    for (uint64_t at = 0, got = 1; at < size && got > 0; at += got) {
        got = nb_file_read_at(fd, at, bytes, sizeof(bytes));
        crc = crc32(crc, bytes, (uInt)got);
    }
    return (uint32_t)crc;
}

static bool has_crc(struct nb_debug_files *files, int fd, uint32_t crc)
{
    struct stat status;
    if (fstat(fd, &status) != 0 ||
        status.st_size > (files->is_hurried ? HURRIED_SIZE_LIMIT : LINKED_SIZE_LIMIT))
        return false;
    struct nb_debug_checksum own = {nb_clock_ns_of(status.st_ctim),
                                    (uint32_t)(status.st_ino ^ status.st_dev << 16), 0};
    for (size_t i = 0; i < NB_MIN(files->checksum_count, NB_COUNT(files->checksums)); i++) {
        const struct nb_debug_checksum *known = &files->checksums[i];
        if (known->changed_ns == own.changed_ns && known->inode == own.inode)
            return known->crc == crc;
    }
    own.crc = read_crc(fd, (uint64_t)status.st_size);
    files->checksums[files->checksum_count++ % NB_COUNT(files->checksums)] = own;
    return own.crc == crc;
}

static bool is_match(const struct search *search, int fd)
{
    if (search->id.size == 0)
        return has_crc(search->files, fd, search->crc);
    struct nb_build_id id = nb_build_id_of(fd);
    return id.size == search->id.size && memcmp(id.bytes, search->id.bytes, id.size) == 0;
}

NB_PRINTF(2, 3) static bool try_path(const struct search *search, const char *format, ...)
{
    char path[PATH_MAX / 4];
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);

    int fd = length < sizeof(path) ? nb_file_open_regular(AT_FDCWD, path, 0) : -1;
    if (fd >= 0 && nb_elf_read_symbols(fd, search->debug) && is_match(search, fd))
        return true;
    nb_close(&fd);
    return false;
}

/* Indexes the list of the user's folders, followed by the system's folder and by NULL. */
static const char *folder_at(const struct nb_debug_files *files, size_t index)
{
    size_t count = 0;
    while (files->folders && files->folders[count])
        count++;
    return index < count ? files->folders[index] : index == count ? SYSTEM_FOLDER : NULL;
}

bool nb_debug_file_open_by_id(struct nb_debug_files *files, const struct nb_build_id *id,
                              struct nb_elf *debug)
{
    const struct search search = {files, debug, *id, 0};
    char hex[2 * NB_BUILD_ID_LIMIT + 1];
    nb_text_hex(id->bytes, id->size, hex);
    const char *folder;
    for (size_t i = 0; id->size > 1 && (folder = folder_at(files, i)); i++) {
        if (try_path(&search, "%s/.build-id/%.2s/%s.debug", folder, hex, hex + 2))
            return true;
    }
    return false;
}

/* Reads .gnu_debuglink, which holds a file name, padded to four bytes, and a CRC. */
static bool read_link(const struct nb_elf *elf, char (*name)[NAME_MAX + 5], uint32_t *crc)
{
    size_t size = nb_file_read_at(elf->fd, elf->debuglink_offset, *name, sizeof(*name));
    struct nb_cursor cursor = nb_cursor_over(*name, size);
    nb_cursor_skip(&cursor, nb_round_up(strnlen(*name, size) + 1, 4));
    *crc = (uint32_t)nb_cursor_le(&cursor, 4);
    return elf->debuglink_offset != 0 && !cursor.failed && !strchr(*name, '/');
}

static bool find_by_link(struct search *search, const struct nb_elf *elf)
{
    char name[NAME_MAX + 5];
    char elf_folder[PATH_MAX / 4] = "";
    char link[32];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", elf->fd);
    if (!read_link(elf, &name, &search->crc) ||
        readlink(link, elf_folder, sizeof(elf_folder) - 1) <= 0)
        return false;
    elf_folder[nb_text_basename(elf_folder) - elf_folder] = '\0';

    if (try_path(search, "%s%s", elf_folder, name) ||
        try_path(search, "%s.debug/%s", elf_folder, name))
        return true;
    const char *folder;
    for (size_t i = 0; (folder = folder_at(search->files, i)); i++) {
        if (try_path(search, "%s%s%s", folder, elf_folder, name) ||
            try_path(search, "%s%s.debug/%s", folder, elf_folder, name) ||
            try_path(search, "%s/%s", folder, name))
            return true;
    }
    return false;
}

bool nb_debug_file_find(struct nb_debug_files *files, const struct nb_elf *elf,
                        struct nb_elf *debug)
{
    struct search search = {.files = files, .debug = debug};
    struct nb_build_id id = nb_build_id_of(elf->fd);
    if (!nb_debug_file_open_by_id(files, &id, debug) && !find_by_link(&search, elf))
        return false;
    memcpy(debug->code, elf->code, sizeof(elf->code));
    return true;
}

bool nb_debug_file_open(struct nb_debug_files *files, const struct nb_elf *elf,
                        struct nb_elf *debug)
{
    return elf->symtab.size == 0 && nb_debug_file_find(files, elf, debug);
}

void nb_debug_folder_each(const char *root, void (*visit)(void *context, const char *path),
                          void *context)
{
    struct nb_directory levels[DEEPEST_FOLDER];
    size_t lengths[DEEPEST_FOLDER] = {strlen(root)};
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", root);
    for (size_t depth = nb_directory_open(levels, AT_FDCWD, root); depth > 0;) {
        struct nb_directory *level = &levels[depth - 1];
        const char *name = nb_directory_next(level);
        size_t length = lengths[depth - 1];
        if (!name) {
            nb_directory_close(&levels[--depth]);
            continue;
        }
        length += (size_t)snprintf(path + length, sizeof(path) - length, "/%s", name);
        if (length >= sizeof(path))
            continue;
        if (level->is_folder && depth < DEEPEST_FOLDER &&
            nb_directory_open(&levels[depth], level->fd, name))
            lengths[depth++] = length;
        else
            visit(context, path);
    }
}
