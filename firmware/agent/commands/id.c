#include "commands/id.h"

#include "base/log.h"
#include "base/text.h"
#include "elf/file_ids.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

static void write_hex(struct nb_writer *writer, const uint8_t *bytes, size_t size)
{
    char text[2 * NB_BUILD_ID_LIMIT + 1];
    nb_text_hex(bytes, size, text);
    nb_writer_format(writer, "%s ", size > 0 ? text : "-");
}

static void write_line(struct nb_writer *writer, const char *path, const struct nb_htlhash *hash,
                       struct nb_build_id id)
{
    char text[PATH_MAX];
    write_hex(writer, hash->bytes, sizeof(hash->bytes));
    nb_htlhash_for_url(hash, text);
    nb_writer_format(writer, "%.*s ", NB_HTLHASH_URL_SIZE, text);
    write_hex(writer, id.bytes, id.size);
    nb_writer_put(writer, text, nb_text_clean(path, strlen(path), text, sizeof(text)));
    nb_writer_text(writer, "\n");
}

/* Returns what went wrong, or NULL. */
static const char *identify(const char *path, struct nb_writer *writer)
{
    struct nb_htlhash hash;
    int fd = nb_file_open_regular(AT_FDCWD, path, 0);
    bool hashed = fd >= 0 && nb_htlhash_of(fd, &hash);
    if (hashed)
        write_line(writer, path, &hash, nb_build_id_of(fd));
    nb_close(&fd);
    return hashed ? NULL : nb_file_strerror(errno);
}

bool nb_print_ids(char *const paths[], struct nb_writer *writer)
{
    bool all = true;
    for (; *paths; paths++) {
        const char *problem = identify(*paths, writer);
        if (problem)
            nb_log("cannot read %s: %s", *paths, problem);
        all &= !problem;
    }
    return all;
}
