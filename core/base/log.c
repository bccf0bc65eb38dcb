#include "base/log.h"

#include "base/error.h"
#include "base/text.h"

#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

/* Long enough for another process's write to the same terminal to end. */
#define BRIEF_WAIT_MS 100

/* These are global because the process has only one standard error. */
static atomic_bool never_waits;
static atomic_uint_least32_t skipped_lines;
static _Thread_local bool is_muted;

/* Uses a single write, so that the lines of two threads cannot mix. */
void nb_log_line(const char *line)
{
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (atomic_load(&never_waits) && poll(&output, 1, BRIEF_WAIT_MS) == 0) {
        atomic_fetch_add(&skipped_lines, 1);
        return;
    }
    ssize_t written = write(STDERR_FILENO, line, strlen(line));
    (void)written; /* there is nowhere to report this failure */
}

void nb_log(const char *format, ...)
{
    char raw[NB_ERROR_SIZE + 320];
    va_list arguments;
    if (is_muted)
        return;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    char line[sizeof(raw) + 128];
    char *text = stpcpy(line, isatty(STDERR_FILENO) ? ERASE_LINE "nanobee: " : "nanobee: ");
    text += nb_text_clean(raw, strlen(raw), text, sizeof(line) - (size_t)(text - line) - 1);
    memcpy(text, "\n", 2);
    nb_log_line(line);
}

void nb_log_never_wait(bool on)
{
    atomic_store(&never_waits, on);
}

void nb_log_mute(bool on)
{
    is_muted = on;
}

uint32_t nb_log_skipped_lines(void)
{
    return atomic_load(&skipped_lines);
}

void nb_log_status(int terminal_fd, const char *text)
{
    /* The cursor goes back to the margin, so that a command's output overwrites the line. */
    dprintf(terminal_fd, ERASE_LINE "%s\r", text);
}
