#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

void nb_error_set(struct nb_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
}

/* One write, so that lines of two threads cannot mix. */
static void emit(const char *prefix, const char *text, const char *suffix)
{
    char line[768];
    int length = snprintf(line, sizeof(line), "%s%s%s", prefix, text, suffix);
    ssize_t written = write(STDERR_FILENO, line, NB_MIN((size_t)length, sizeof(line) - 1));
    (void)written; /* there is nowhere left to complain */
}

void nb_log(const char *format, ...)
{
    char raw[640];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    char text[700];
    nb_text_clean(raw, strlen(raw), text, sizeof(text));
    emit(isatty(STDERR_FILENO) ? ERASE_LINE "nanobee: " : "nanobee: ", text, "\n");
}

void nb_log_status(const char *text)
{
    /* The cursor goes back to the margin, so that a command's output overwrites the line. */
    emit(ERASE_LINE, text, "\r");
}
