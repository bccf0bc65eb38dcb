#include "probes/probe_sites.h"

#include "base/option_values.h"
#include "probes/uprobe_files.h"
#include "symbolize/elf_symbols.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NEAR_COUNT 3
#define NEAR_DISTANCE 4
#define NAME_SIZE 256

/* ---- What is asked for ---- */

/* The first spelling of each is ours, and the others are profile-bee's. */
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

bool nb_probe_parse(char *text, struct nb_probe *probe, struct nb_error *error)
{
    *probe = (struct nb_probe){.kind = NB_PROBE_USER};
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
    return (*text && *probe->pattern) ||
           NB_FAIL(error, "a name is missing; write tracepoint:CATEGORY:NAME, kprobe:FUNCTION or "
                          "uprobe:[LIBRARY:]FUNCTION");
}

/* ---- Matching ---- */

struct hunt {
    const struct nb_site_search *search;
    const struct nb_probe *probe;
    struct nb_error *error;
    bool has_failed;
    size_t matches, files;
    struct near {
        size_t distance;
        char name[64];
    } nearest[NEAR_COUNT];

    const struct nb_elf *elf; /* the file at hand */
    const char *path;
};

static void note_if_near(struct hunt *hunt, const char *name)
{
    const char *pattern = hunt->probe->pattern;
    struct near near = {.distance = nb_edit_distance(pattern, name)};
    if (near.distance >= NEAR_DISTANCE && strlen(pattern) > 3 && strstr(name, pattern))
        near.distance = NEAR_DISTANCE - 1;
    snprintf(near.name, sizeof(near.name), "%s", name);
    for (struct near *it = hunt->nearest; it < hunt->nearest + NEAR_COUNT; it++) {
        if (strcmp(it->name, near.name) == 0)
            return;
        if (near.distance < (it->name[0] ? it->distance : NEAR_DISTANCE)) {
            struct near displaced = *it;
            *it = near;
            near = displaced;
        }
    }
}

static void offer(struct hunt *hunt, const struct nb_probe_site *site)
{
    if (fnmatch(hunt->probe->pattern, site->name, 0) != 0) {
        if (hunt->matches == 0)
            note_if_near(hunt, site->name);
        return;
    }
    hunt->matches++;
    hunt->has_failed =
        hunt->has_failed || !hunt->search->visit(hunt->search->context, site, hunt->error);
}

static bool explain_absence(const struct hunt *hunt)
{
    const struct nb_probe *probe = hunt->probe;
    const struct near *near = hunt->nearest;
    if (probe->library && hunt->files == 0)
        return NB_FAIL(hunt->error,
                       "there is no library or program %s for this machine; give its path",
                       probe->library);
    if (!near[0].name[0])
        return NB_FAIL(hunt->error, "nothing matches %s%s; %s", nb_probe_prefix(probe->kind),
                       probe->pattern,
                       probe->kind >= NB_PROBE_USER ? "the file that has it must have symbols"
                                                    : "see --list-probes, with a *");
    return NB_FAIL(hunt->error, "nothing matches %s%s; did you mean %s%s%s%s%s?",
                   nb_probe_prefix(probe->kind), probe->pattern, near[0].name,
                   near[1].name[0] ? ", " : "", near[1].name, near[2].name[0] ? ", " : "",
                   near[2].name);
}

/* ---- The kernel's ---- */

/* A line of kallsyms is an address, a letter that is T for code, a name, and perhaps a module. */
static const char *function_in(char *line)
{
    strsep(&line, " ");
    const char *letter = strsep(&line, " ");
    const char *name = strsep(&line, " \t");
    return name && strchr("tT", *letter) && !strstr(name, "__pfx_") ? name : NULL;
}

static bool search_kernel(struct hunt *hunt)
{
    struct nb_lines lines;
    struct nb_tracefs *tracefs = hunt->search->tracefs;
    bool wants_functions = hunt->probe->kind == NB_PROBE_KERNEL;
    if (!nb_tracefs_open(tracefs, hunt->error))
        return false;
    if (wants_functions && faccessat(tracefs->root, "kprobe_events", F_OK, 0) != 0 &&
        errno == ENOENT)
        return NB_FAIL(hunt->error, "this kernel has no kprobes; it needs CONFIG_KPROBE_EVENTS");
    if (!(wants_functions
              ? nb_lines_open(&lines, "/proc/kallsyms")
              : nb_lines_open(&lines, "/proc/self/fd/%d/available_events", tracefs->root)))
        return NB_FAIL(hunt->error, "cannot list the kernel's probes: %s; run as root",
                       strerror(errno));
    for (char *line; (line = nb_lines_next(&lines));) {
        struct nb_probe_site site = {.name = wants_functions ? function_in(line) : line};
        if (site.name)
            offer(hunt, &site);
    }
    nb_lines_close(&lines);
    return true;
}

/* ---- The user's ---- */

static bool wants_symbol(void *context, const struct nb_symbol *symbol)
{
    const struct hunt *hunt = context;
    return !(symbol->is_exported && hunt->elf->symtab.size > 0);
}

static const char *obstacle_of(const struct nb_symbol *symbol)
{
    if (symbol->is_thumb)
        return "it is Thumb code, which the kernel cannot probe; build it with -marm";
    return symbol->is_indirect
               ? "it is chosen at run time; probe one of its variants, in a file with symbols"
               : NULL;
}

static void visit_symbol(void *context, const struct nb_symbol *symbol)
{
    struct hunt *hunt = context;
    char name[NAME_SIZE];
    struct nb_probe_site site = {name, hunt->path, hunt->elf->fd, .obstacle = obstacle_of(symbol)};
    if (nb_elf_offset_of(hunt->elf, symbol->start, &site.offset) &&
        nb_symbol_name(hunt->elf, symbol->name_offset, symbol->name_limit, name, sizeof(name)))
        offer(hunt, &site);
}

static void visit_file(void *context, const struct nb_elf *elf, const char *path)
{
    struct hunt *hunt = context;
    hunt->elf = elf;
    hunt->path = path;
    hunt->files++;
    nb_symbols_each(elf, (struct nb_symbol_visitor){wants_symbol, visit_symbol, hunt});
}

bool nb_sites_find(const struct nb_site_search *search, const struct nb_probe *probe,
                   struct nb_error *error)
{
    struct hunt hunt = {search, probe, .error = error};
    if (probe->kind >= NB_PROBE_USER)
        nb_code_files_each(&(struct nb_code_search){search->pid, search->command, probe->library,
                                                    visit_file, &hunt});
    else if (!search_kernel(&hunt))
        return false;
    return !hunt.has_failed && (hunt.matches > 0 || explain_absence(&hunt));
}
