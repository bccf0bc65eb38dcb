/* A trigger: a condition, such as "cpu > 90% for 30s", that makes an incident when it holds.
 * Nothing here reads a clock, so a test can step it. */
#pragma once

#include "base/error.h"

#define NB_TRIGGER_LIMIT 8

enum nb_metric {
    NB_METRIC_CPU,
    NB_METRIC_RSS,
    NB_METRIC_CPU_PRESSURE,
    NB_METRIC_MEMORY_PRESSURE,
    NB_METRIC_IO_PRESSURE,
};

struct nb_trigger {
    enum nb_metric metric;
    double limit; /* in percent; for NB_METRIC_RSS, in KiB */
    uint64_t hold_ms;
    char text[64]; /* as the user gave it, made printable */
};

struct nb_triggers {
    struct nb_trigger of[NB_TRIGGER_LIMIT];
    uint32_t count;
    uint64_t cooldown_ms;
};

NB_MUST_CHECK bool nb_trigger_parse(const char *text, struct nb_trigger *trigger,
                                    struct nb_error *error);

/* A condition holds for subjects. A subject is a pid, or this value for the whole target. */
#define NB_WHOLE_TARGET UINT32_MAX
#define NB_SUBJECT_LIMIT 6

struct nb_subjects {
    uint32_t count, of[NB_SUBJECT_LIMIT];
};

/* Start it zeroed. */
struct nb_trigger_state {
    struct nb_holder {
        uint64_t since_ns; /* from when the condition has held for the subject */
        uint32_t subject;  /* 0 in an unused entry */
        bool has_fired;    /* since then */
    } holders[NB_SUBJECT_LIMIT];
    uint64_t quiet_until_ns;
};

/* Notes for whom the condition has held from `from_ns` until `now_ns`. Returns the subject for
 * which the trigger fires, or 0. It fires once for each time that the condition holds for a
 * subject, and never within a cool-down. One firing stands for all the subjects that have held for
 * long enough. */
uint32_t nb_trigger_step(const struct nb_triggers *triggers, size_t index,
                         struct nb_trigger_state *state, const struct nb_subjects *subjects,
                         uint64_t from_ns, uint64_t now_ns);
