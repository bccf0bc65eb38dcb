/* The dates in a device's system image. A board with no battery starts its clock at one of these
 * dates or at 1970, so they help to tell a clock that has not been set from a correct clock. */
#pragma once

#include "base/base.h"

/* In seconds since 1970; 0 where the image has no such date. */
struct nb_image_dates {
    int64_t program_s;   /* when this program's file was modified */
    int64_t starts_s[3]; /* the dates at which init systems start the clock */
};

/* Reads the dates from the files under `root`, which is "" for the running system. */
struct nb_image_dates nb_image_dates_read(const char *root);

/* Whether a clock that shows `now_s`, `uptime_s` after the boot, has been set to the real time. */
bool nb_image_dates_clock_is_set(const struct nb_image_dates *dates, int64_t now_s,
                                 int64_t uptime_s);
