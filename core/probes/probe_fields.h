/* Turns an event's weight and condition into a rule for the BPF programs. A tracepoint's fields are
 * those of its format in tracefs. A function's are its first three arguments, or its result. */
#pragma once

#include "probes/probe_sites.h"
#include "shared.h"

/* Checks the form of a condition: FIELD, one of == != < <= > >= & ~ !~, and a value. */
NB_MUST_CHECK bool nb_condition_check(const char *condition, struct nb_error *error);

struct nb_field {
    uint32_t offset, size; /* in bytes */
    bool is_signed;
    enum {
        NB_FIELD_NUMBER,
        NB_FIELD_TEXT,
        NB_FIELD_OTHER,
    } kind;
};

/* Parses a line of a tracepoint's format in place, and returns its field's name; or NULL. */
const char *nb_field_parse(char *line, struct nb_field *field);

NB_MUST_CHECK bool nb_probe_rule(const struct nb_probe *probe, const struct nb_tracefs *tracefs,
                                 const struct nb_bpf_registers *registers,
                                 struct nb_bpf_event_rule *rule, struct nb_error *error);
