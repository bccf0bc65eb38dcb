#include "os/settings_file.h"

#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct reader {
    FILE *file;
    size_t size;
    char line[NB_SETTINGS_LINE_LIMIT + 1];
};

static bool read_line(struct reader *reader, struct nb_error *error)
{
    size_t length = 0;
    int byte;
    while ((byte = getc(reader->file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            return NB_FAIL(error, "it is not plain text; save it as ASCII or UTF-8");
        if (length == NB_SETTINGS_LINE_LIMIT)
            return NB_FAIL(error, "the line is too long; keep it to %d bytes",
                           NB_SETTINGS_LINE_LIMIT);
        reader->line[length++] = (char)byte;
    }
    if (byte == '\r' && (byte = getc(reader->file)) != '\n')
        ungetc(byte, reader->file);
    reader->line[length] = '\0';
    reader->size += length + (byte != EOF);
    if (ferror(reader->file))
        return NB_FAIL(error, "%s; check the path", strerror(errno));
    return reader->size <= NB_SETTINGS_FILE_LIMIT ||
           NB_FAIL(error, "the file is too long; keep it to %zu KiB",
                   NB_SETTINGS_FILE_LIMIT / NB_KIB);
}

bool nb_settings_file_read(const char *path,
                           bool (*take)(void *context, char *line, struct nb_error *error),
                           void *context, struct nb_error *error)
{
    struct reader reader = {.file = fopen(path, "re")};
    if (!reader.file)
        return NB_FAIL(error, "cannot read %s: %s; check the path", path, strerror(errno));
    struct nb_error cause;
    bool ok = true;
    unsigned number = 0;
    while (ok && !feof(reader.file)) {
        number++;
        ok = read_line(&reader, &cause);
        char *line = ok ? nb_text_trim(reader.line) : NULL;
        ok = ok && (strchr("#;", *line) || take(context, line, &cause));
    }
    fclose(reader.file);
    return ok || NB_FAIL(error, "%s:%u: %s", path, number, cause.message);
}
