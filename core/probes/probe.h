/* A probe as the user writes it, such as "uprobe:libc:write,weight=arg2". It points into the
 * caller's text. */
#pragma once

#include "probes/tracefs.h"

/* How a probe's pattern picks its sites. */
enum nb_probe_form {
    NB_PROBE_GLOB,   /* over the linked name; for a tracepoint, over "CATEGORY:NAME" */
    NB_PROBE_REGEX,  /* written as /REGEX/; over the linked name, and over the demangled name */
    NB_PROBE_SCOPED, /* as in Class::method; a glob over the end of the demangled name */
    NB_PROBE_LINE,   /* as in main.c:42; the end of a source file's path */
};

struct nb_probe {
    enum nb_probe_kind kind;
    enum nb_probe_form form;
    const char *library; /* a name or a path; NULL for the target's files */
    const char *pattern;
    const char *weight;    /* the name of a field; or NULL */
    const char *condition; /* such as "bytes>4096"; or NULL */
    uint32_t offset;       /* in bytes, from the start of a function */
    uint32_t line;         /* for NB_PROBE_LINE */
};

static inline bool nb_probe_has_fields(const struct nb_probe *probe)
{
    return probe->weight || probe->condition;
}

/* Parses `text`, and splits it in place. `kind` is for a text that has no prefix. */
NB_MUST_CHECK bool nb_probe_parse(char *text, enum nb_probe_kind kind, struct nb_probe *probe,
                                  struct nb_error *error);
const char *nb_probe_prefix(enum nb_probe_kind kind);

/* Whether the pattern is meant to match many functions. */
bool nb_probe_is_wide(const struct nb_probe *probe);

/* Stores the probe in its full form, as printable text. */
#define NB_PROBE_LABEL_SIZE 128
void nb_probe_label(const struct nb_probe *probe, char label[NB_PROBE_LABEL_SIZE]);
