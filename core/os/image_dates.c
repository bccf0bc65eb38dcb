#include "os/image_dates.h"

#include "os/file.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#define START_OF_2025_S 1735689600

/* The machine that built or copied this program may have had its time zone wrong. */
#define PROGRAM_SLACK_S 86400

/* An init system starts the clock within this long after the boot. */
#define LONGEST_BOOT_S 300

static int64_t modified_s(const char *root, const char *name)
{
    char path[256];
    struct stat status;
    snprintf(path, sizeof(path), "%s%s", root, name);
    return stat(path, &status) == 0 ? status.st_mtime : 0;
}

/* Reads Yocto's /etc/timestamp, which holds a UTC time such as 20260301120000. */
static int64_t read_timestamp_s(const char *root)
{
    struct nb_lines lines;
    struct tm date = {0};
    if (!nb_lines_open(&lines, "%s/etc/timestamp", root))
        return 0;
    const char *line = nb_lines_next(&lines);
    nb_lines_close(&lines);
    return line && strptime(line, "%Y%m%d%H%M%S", &date) ? timegm(&date) : 0;
}

struct nb_image_dates nb_image_dates_read(const char *root)
{
    return (struct nb_image_dates){modified_s(root, "/proc/self/exe"),
                                   {modified_s(root, "/usr/lib/clock-epoch"),
                                    modified_s(root, "/lib/systemd/systemd"),
                                    read_timestamp_s(root)}};
}

/* Until it is set, a clock that was started at a date shows a boot time just before that date. */
bool nb_image_dates_clock_is_set(const struct nb_image_dates *dates, int64_t now_s,
                                 int64_t uptime_s)
{
    const int64_t boot_s = now_s - uptime_s;
    for (size_t i = 0; i < NB_COUNT(dates->starts_s); i++) {
        if (boot_s <= dates->starts_s[i] && boot_s >= dates->starts_s[i] - LONGEST_BOOT_S)
            return false;
    }
    return now_s >= NB_MAX(START_OF_2025_S, dates->program_s - PROGRAM_SLACK_S);
}
