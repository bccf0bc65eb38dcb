#include "symbolize/perf_map.h"

#include "base/text.h"
#include "elf/elf.h"
#include "os/file.h"
#include "symbolize/list_elf_functions.h"

#include <string.h>
#include <sys/stat.h>

static bool read_hex(const char **at, uint64_t *value)
{
    *at += strncmp(*at, "0x", 2) == 0 ? 2 : 0;
    bool read = nb_text_number(at, 16, value) && strspn(*at, " \t") > 0;
    *at += strspn(*at, " \t");
    return read;
}

/* `head` holds the first bytes of the line that lies from `offset` to `end` in the file. */
static void match_line(const char *head, uint64_t offset, uint64_t end,
                       struct nb_symbol_query *queries, size_t count)
{
    const char *at = head;
    uint64_t start;
    uint64_t size;
    if (!read_hex(&at, &start) || !read_hex(&at, &size))
        return;
    offset += (size_t)(at - head);
    for (size_t i = nb_queries_from(queries, count, start);
         offset < end && i < count && queries[i].address - start < size; i++) {
        queries[i].name_offset = (uint32_t)offset;
        queries[i].name_limit = (uint32_t)(end - offset);
    }
}

void nb_perf_map_find(int fd, struct nb_symbol_query *queries, size_t count)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_size > UINT32_MAX)
        return;
    uint8_t buffer[4 * NB_KIB];
    const struct nb_elf file = {.fd = fd};
    uint64_t size = (uint64_t)status.st_size;
    struct nb_cursor cursor = nb_cursor_open(
        nb_elf_source(&file), size - NB_MIN(size, NB_PERF_MAP_LIMIT), size, buffer, sizeof(buffer));

    while (nb_cursor_left(&cursor) > 0) {
        char head[64] = "";
        uint64_t offset = cursor.offset;
        uint64_t end = offset;
        for (uint8_t byte; (byte = nb_cursor_u8(&cursor)) != '\n' && !cursor.failed;) {
            if (cursor.offset - offset < sizeof(head))
                head[cursor.offset - offset - 1] = (char)byte;
            end = byte == '\r' ? end : cursor.offset;
        }
        /* Skip a last line that is still being written, and a first line that the limit has cut. */
        if (!cursor.failed && (offset == 0 || offset + NB_PERF_MAP_LIMIT != size))
            match_line(head, offset, end, queries, count);
    }
}

bool nb_perf_map_name(int fd, const struct nb_symbol_query *query, char name[NB_NAME_SIZE])
{
    char start[NB_NAME_SIZE];
    size_t size =
        nb_file_read_at(fd, query->name_offset, start, NB_MIN(query->name_limit, sizeof(start)));
    uint32_t hash = size < sizeof(start)
                        ? nb_text_hash(NB_TEXT_HASH_START, start, size)
                        : nb_name_hash_in_file(&(struct nb_elf){.fd = fd}, query->name_offset,
                                               query->name_limit, "");
    nb_text_clean_name_start(start, size, hash, name, NB_NAME_SIZE);
    return size > 0;
}
