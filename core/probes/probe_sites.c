#include "probes/probe_sites.h"

#include "base/option_values.h"
#include "base/text.h"
#include "probes/uprobe_files.h"
#include "symbolize/list_elf_functions.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SUGGESTION_COUNT 3
#define DISTANCE_LIMIT 4 /* in edits; a suggestion must be closer than this to the pattern */
#define NAME_SIZE 256

/* ---- Parsing ---- */

/* The first four rows are our spellings, in the order of nb_probe_kind. The
 * rest are profile-bee's. */
static const struct {
    const char *prefix;
    enum nb_probe_kind kind;
} prefixes[] = {
    {"tracepoint:", NB_PROBE_TRACEPOINT},
    {"kprobe:", NB_PROBE_KERNEL},
    {"uprobe:", NB_PROBE_USER},
    {"uretprobe:", NB_PROBE_USER_RETURN},
    {"tp:", NB_PROBE_TRACEPOINT},
    {"t:", NB_PROBE_TRACEPOINT},
    {"k:", NB_PROBE_KERNEL},
    {"u:", NB_PROBE_USER},
    {"ur:", NB_PROBE_USER_RETURN},
};

const char *nb_probe_prefix(enum nb_probe_kind kind)
{
    return prefixes[kind].prefix;
}

/* Cuts the last ",KEY=VALUE" off the text until there is none. A path may have a comma too. */
static bool cut_settings(char *text, struct nb_probe *probe, struct nb_error *error)
{
    for (char *comma; (comma = strrchr(text, ',')) && strchr(comma, '=');) {
        char *value = comma + 1;
        const char *key = nb_text_trim(strsep(&value, "="));
        const char **field = strcasecmp(key, "weight") == 0 ? &probe->weight
                             : strcasecmp(key, "if") == 0   ? &probe->condition
                                                            : NULL;
        *comma = '\0';
        if (!field || *field || !*(*field = nb_text_trim(value)))
            return NB_FAIL(
                error,
                "',%.40s=' will not do; a probe takes one ,weight=FIELD and one ,if=FIELD>VALUE",
                key);
    }
    return true;
}

void nb_probe_label(const struct nb_probe *probe, char label[NB_PROBE_LABEL_SIZE])
{
    char bytes[2 * NB_PROBE_LABEL_SIZE];
    snprintf(bytes, sizeof(bytes), "%s%s%s%s%s%s%s%s", nb_probe_prefix(probe->kind),
             probe->library ? nb_text_basename(probe->library) : "", probe->library ? ":" : "",
             probe->pattern, probe->weight ? ",weight=" : "", probe->weight ? probe->weight : "",
             probe->condition ? ",if=" : "", probe->condition ? probe->condition : "");
    nb_text_clean_name(bytes, strlen(bytes), label, NB_PROBE_LABEL_SIZE);
}

bool nb_probe_parse(char *text, struct nb_probe *probe, struct nb_error *error)
{
    *probe = (struct nb_probe){.kind = NB_PROBE_USER};
    if (!cut_settings(text, probe, error))
        return false;
    for (size_t i = 0; i < NB_COUNT(prefixes); i++) {
        if (strncasecmp(text, prefixes[i].prefix, strlen(prefixes[i].prefix)) == 0) {
            probe->kind = prefixes[i].kind;
            text += strlen(prefixes[i].prefix);
            break;
        }
    }
    char *colon = probe->kind >= NB_PROBE_USER ? strrchr(text, ':') : NULL;
    if (colon) {
        *colon = '\0';
        probe->library = text;
    }
    probe->pattern = colon ? colon + 1 : text;
    if (probe->kind == NB_PROBE_TRACEPOINT && nb_probe_has_fields(probe) && strpbrk(text, "*?["))
        return NB_FAIL(
            error, "each tracepoint has its own fields; with weight= or if=, name one tracepoint");
    return (*text && *probe->pattern) ||
           NB_FAIL(error, "a name is missing; write tracepoint:CATEGORY:NAME, kprobe:FUNCTION or "
                          "uprobe:[LIBRARY:]FUNCTION");
}

/* ---- Matching ---- */

struct matcher {
    const struct nb_probe_search *search;
    const struct nb_probe *probe;
    struct nb_error *error;
    bool has_failed;
    size_t matches, files;
    struct suggestion {
        size_t distance;
        char name[64];
    } suggestions[SUGGESTION_COUNT];

    const struct nb_elf *elf; /* the file being searched */
    const char *path;
};

static void note_suggestion(struct matcher *matcher, const char *name)
{
    const char *pattern = matcher->probe->pattern;
    struct suggestion suggestion = {.distance = nb_edit_distance(pattern, name)};
    if (suggestion.distance >= DISTANCE_LIMIT && strlen(pattern) > 3 && strstr(name, pattern))
        suggestion.distance = DISTANCE_LIMIT - 1;
    snprintf(suggestion.name, sizeof(suggestion.name), "%s", name);
    for (struct suggestion *it = matcher->suggestions; it < matcher->suggestions + SUGGESTION_COUNT;
         it++) {
        if (strcmp(it->name, suggestion.name) == 0)
            return;
        if (suggestion.distance < (it->name[0] ? it->distance : DISTANCE_LIMIT)) {
            struct suggestion displaced = *it;
            *it = suggestion;
            suggestion = displaced;
        }
    }
}

static void try_site(struct matcher *matcher, const struct nb_probe_site *site)
{
    if (fnmatch(matcher->probe->pattern, site->name, 0) != 0) {
        if (matcher->matches == 0)
            note_suggestion(matcher, site->name);
        return;
    }
    matcher->matches++;
    matcher->has_failed = matcher->has_failed ||
                          !matcher->search->visit(matcher->search->context, site, matcher->error);
}

static bool explain_no_match(const struct matcher *matcher)
{
    const struct nb_probe *probe = matcher->probe;
    const struct suggestion *best = matcher->suggestions;
    if (probe->library && matcher->files == 0)
        return NB_FAIL(matcher->error,
                       "there is no library or program %s for this machine; give its path",
                       probe->library);
    if (!best[0].name[0])
        return NB_FAIL(matcher->error, "nothing matches %s%s; %s", nb_probe_prefix(probe->kind),
                       probe->pattern,
                       probe->kind >= NB_PROBE_USER ? "the file that has it must have symbols"
                                                    : "see --list-probes, with a *");
    return NB_FAIL(matcher->error, "nothing matches %s%s; did you mean %s%s%s%s%s?",
                   nb_probe_prefix(probe->kind), probe->pattern, best[0].name,
                   best[1].name[0] ? ", " : "", best[1].name, best[2].name[0] ? ", " : "",
                   best[2].name);
}

/* ---- Tracepoints and kprobes ---- */

/* A line of kallsyms is an address, a letter that is T for code, a name, and perhaps a module. */
static const char *function_in(char *line)
{
    strsep(&line, " ");
    const char *letter = strsep(&line, " ");
    const char *name = strsep(&line, " \t");
    return name && strchr("tT", *letter) && !strstr(name, "__pfx_") ? name : NULL;
}

static bool search_kernel(struct matcher *matcher)
{
    struct nb_lines lines;
    struct nb_tracefs *tracefs = matcher->search->tracefs;
    bool wants_functions = matcher->probe->kind == NB_PROBE_KERNEL;
    if (!nb_tracefs_open(tracefs, matcher->error))
        return false;
    if (wants_functions && faccessat(tracefs->root, "kprobe_events", F_OK, 0) != 0 &&
        errno == ENOENT)
        return NB_FAIL(matcher->error, "this kernel has no kprobes; it needs CONFIG_KPROBE_EVENTS");
    if (!(wants_functions
              ? nb_lines_open(&lines, "/proc/kallsyms")
              : nb_lines_open(&lines, "/proc/self/fd/%d/available_events", tracefs->root)))
        return NB_FAIL(matcher->error, "cannot list the kernel's probes: %s; run as root",
                       strerror(errno));
    for (char *line; (line = nb_lines_next(&lines));) {
        struct nb_probe_site site = {.name = wants_functions ? function_in(line) : line};
        if (site.name)
            try_site(matcher, &site);
    }
    nb_lines_close(&lines);
    return true;
}

/* ---- Uprobes ---- */

static bool wants_symbol(void *context, const struct nb_symbol *symbol)
{
    const struct matcher *matcher = context;
    return !(symbol->is_exported && matcher->elf->symtab.size > 0);
}

static const char *why_unusable(const struct nb_symbol *symbol)
{
    if (symbol->is_thumb)
        return "it is Thumb code, which the kernel cannot probe; build it with -marm";
    return symbol->is_indirect
               ? "it is chosen at run time; probe one of its variants, in a file with symbols"
               : NULL;
}

static void visit_symbol(void *context, const struct nb_symbol *symbol)
{
    struct matcher *matcher = context;
    char name[NAME_SIZE];
    struct nb_probe_site site = {name, matcher->path, matcher->elf->fd,
                                 .refusal = why_unusable(symbol)};
    if (nb_elf_offset_of(matcher->elf, symbol->start, &site.offset) &&
        nb_symbol_name(matcher->elf, symbol->name_offset, symbol->name_limit, name, sizeof(name)))
        try_site(matcher, &site);
}

static void visit_file(void *context, const struct nb_elf *elf, const char *path)
{
    struct matcher *matcher = context;
    matcher->elf = elf;
    matcher->path = path;
    matcher->files++;
    nb_symbols_each(elf, (struct nb_symbol_visitor){wants_symbol, visit_symbol, matcher});
}

bool nb_probe_sites_find(const struct nb_probe_search *search, const struct nb_probe *probe,
                         struct nb_error *error)
{
    struct matcher matcher = {search, probe, .error = error};
    if (probe->kind >= NB_PROBE_USER)
        nb_uprobe_files_each(&(struct nb_uprobe_search){search->pid, search->command,
                                                        probe->library, visit_file, &matcher});
    else if (!search_kernel(&matcher))
        return false;
    return !matcher.has_failed && (matcher.matches > 0 || explain_no_match(&matcher));
}
