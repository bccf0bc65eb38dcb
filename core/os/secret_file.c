#include "os/secret_file.h"

#include "base/text.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Reads to the end of a file or a pipe. Returns 0 or an errno. */
static int read_whole(const char *path, char *text, size_t capacity, size_t *size)
{
    int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    ssize_t got = fd;
    for (*size = 0; fd >= 0 && (got = read(fd, text + *size, capacity - *size)) > 0;)
        *size += (size_t)got;
    nb_close(&fd);
    return got < 0 ? errno : *size == capacity ? EFBIG : 0;
}

bool nb_secret_read(const char *path, char *text, size_t capacity, struct nb_error *error)
{
    size_t size;
    int cause = read_whole(path, text, capacity, &size);
    if (cause == EFBIG)
        return NB_FAIL(error, "%s is too long; the limit is %zu bytes", path, capacity - 1);
    if (cause)
        return NB_FAIL(error, "cannot read %s: %s; check the path", path, strerror(cause));
    if (memchr(text, '\0', size))
        return NB_FAIL(error, "%s is not plain text; save it as ASCII or UTF-8", path);

    text[size] = '\0';
    const char *start = nb_text_trim(text);
    memmove(text, start, strlen(start) + 1);
    return text[0] != '\0' || NB_FAIL(error, "%s is empty; check the path", path);
}

bool nb_token_read(const char *path, char token[NB_TOKEN_SIZE], struct nb_error *error)
{
    if (!nb_secret_read(path, token, NB_TOKEN_SIZE, error))
        return false;
    for (const char *at = token; *at; at++) {
        if (*at <= ' ' || *at > '~')
            return NB_FAIL(error, "%s is not a token; it must hold one word of ASCII", path);
    }
    return true;
}
