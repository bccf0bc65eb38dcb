#include "options/settings_file.h"

#include "base/text.h"

#include <ctype.h>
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

static size_t quote_at(const char *text, const char *const *quotes)
{
    while (*quotes && strncmp(text, *quotes, strlen(*quotes)) != 0)
        quotes++;
    return *quotes ? strlen(*quotes) : 0;
}

/* Returns all forms of the quote that `text` starts with, or NULL. Editors may curl quotes. */
static const char *const *quotes_of(const char *text)
{
    static const char *const doubles[] = {"\"", "\u201c", "\u201d", NULL};
    static const char *const singles[] = {"'", "\u2018", "\u2019", NULL};
    return quote_at(text, doubles) ? doubles : quote_at(text, singles) ? singles : NULL;
}

bool nb_settings_unquote(char **value, struct nb_error *error)
{
    char *at = *value = nb_text_trim(*value);
    const char *const *quotes = quotes_of(at);
    if (!quotes) {
        while (*at && !(strchr("#;", *at) && (at == *value || isblank((uint8_t)at[-1]))))
            at++;
        *at = '\0';
        *value = nb_text_trim(*value);
        return true;
    }
    for (at = *value += quote_at(at, quotes); *at && !quote_at(at, quotes);)
        at++;
    if (*at == '\0' || !strchr("#;", *nb_text_trim(at + quote_at(at, quotes))))
        return NB_FAIL(error, "its quotes do not enclose the value; use one pair around it all");
    *at = '\0';
    return true;
}

bool nb_settings_unquote_pair(char **pair, const char *separators, struct nb_error *error)
{
    *pair = nb_text_trim(*pair);
    char *separator = strpbrk(*pair, separators);
    char *value = separator ? nb_text_trim(separator + 1) : NULL;
    if (quotes_of(*pair) || !value || !quotes_of(value))
        return nb_settings_unquote(pair, error);
    if (!nb_settings_unquote(&value, error))
        return false;
    memmove(separator + 1, value, strlen(value) + 1);
    return true;
}
