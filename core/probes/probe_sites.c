#include "probes/probe_sites.h"

#include "base/option_values.h"
#include "base/regex.h"
#include "base/text.h"
#include "probes/uprobe_files.h"
#include "symbolize/debug_file.h"
#include "symbolize/demangle.h"
#include "symbolize/dwarf_helper.h"
#include "symbolize/list_elf_functions.h"
#include "unwind/arch.h"

#include <elf.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SUGGESTION_COUNT 3
#define DISTANCE_LIMIT 4 /* in edits; a suggestion must be closer than this to the pattern */
#define NAME_SIZE 256
#define LINE_START_LIMIT 256 /* copies of one line in one file, as of an inlined function */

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

    regex_t regex;
    struct nb_fault_guard *guard; /* if names are demangled */

    const struct nb_elf *elf;     /* the file being searched */
    const struct nb_elf *symbols; /* that file, or its debug file */
    const char *path;
    const uint64_t *line_starts; /* the addresses of a line in that file */
    size_t line_start_count;
};

static void note_suggestion(struct matcher *matcher, const char *name)
{
    const char *pattern = matcher->probe->pattern;
    struct suggestion suggestion = {.distance = nb_edit_distance(pattern, name)};
    if (suggestion.distance >= DISTANCE_LIMIT && strlen(pattern) > 3 && strstr(name, pattern))
        suggestion.distance = DISTANCE_LIMIT - 1;
    snprintf(suggestion.name, sizeof(suggestion.name), "%.63s", name);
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

/* Whether the pattern matches the whole name, or all that follows one of its "::". */
static bool matches_end(const char *pattern, const char *name)
{
    for (unsigned depth = 0; fnmatch(pattern, name, 0) != 0; name += 2) {
        for (; *name && (depth > 0 || strncmp(name, "::", 2) != 0); name++)
            depth = *name == '<' ? depth + 1 : *name == '>' && depth > 0 ? depth - 1 : depth;
        if (!*name)
            return false;
    }
    return true;
}

/* Removes what users leave out of a C++ name: template arguments, ABI tags, and the standard
 * libraries' inline namespaces. */
static void shorten(const char *name, char *shorter)
{
    for (unsigned depth = 0; *name && (depth > 0 || strncmp(name, "::operator", 10) != 0); name++) {
        if (depth == 0 && (strncmp(name, "::__cxx11:", 10) == 0 || strncmp(name, "::__1:", 6) == 0))
            name = strchr(name + 2, ':');
        depth += *name == '<' || *name == '[';
        if (depth == 0)
            *shorter++ = *name;
        depth -= depth > 0 && (*name == '>' || *name == ']');
    }
    memcpy(shorter, name, strlen(name) + 1);
}

static bool matches(struct matcher *matcher, const char *name)
{
    const struct nb_probe *probe = matcher->probe;
    char shorter[NB_NAME_SIZE];
    if (probe->form == NB_PROBE_REGEX)
        return regexec(&matcher->regex, name, 0, NULL, 0) == 0;
    if (probe->form == NB_PROBE_SCOPED)
        shorten(name, shorter);
    if (probe->form == NB_PROBE_SCOPED
            ? matches_end(probe->pattern, name) || matches_end(probe->pattern, shorter)
            : fnmatch(probe->pattern, name, 0) == 0)
        return true;
    if (matcher->matches == 0)
        note_suggestion(matcher, probe->form == NB_PROBE_SCOPED ? shorter : name);
    return false;
}

static void add_site(struct matcher *matcher, const struct nb_probe_site *site)
{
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
    if (probe->form == NB_PROBE_LINE)
        return NB_FAIL(matcher->error,
                       "no code is known at %s:%u; give a line with a statement, in a program that "
                       "was built with -g, or give --debug-dir",
                       probe->pattern, probe->line);
    const char *slash = probe->form == NB_PROBE_REGEX ? "/" : "";
    if (!best[0].name[0])
        return NB_FAIL(matcher->error, "nothing matches %s%s%s%s; %s", nb_probe_prefix(probe->kind),
                       slash, probe->pattern, slash,
                       probe->form == NB_PROBE_SCOPED
                           ? "write a name with no parameters, from a file that has symbols"
                       : probe->kind >= NB_PROBE_USER ? "the file that has it must have symbols"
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
    if (wants_functions && !nb_tracefs_can_define(tracefs, NB_PROBE_KERNEL, matcher->error) &&
        errno == ENOENT)
        return false;
    if (!(wants_functions
              ? nb_lines_open(&lines, "/proc/kallsyms")
              : nb_lines_open(&lines, "/proc/self/fd/%d/available_events", tracefs->root)))
        return NB_FAIL(matcher->error, "cannot list the kernel's probes: %s; run as root",
                       strerror(errno));
    for (char *line; (line = nb_lines_next(&lines));) {
        struct nb_probe_site site = {wants_functions ? function_in(line) : line,
                                     .inside = matcher->probe->offset};
        if (site.name && matches(matcher, site.name))
            add_site(matcher, &site);
    }
    nb_lines_close(&lines);
    return true;
}

/* ---- Uprobes ---- */

static bool wants_symbol(void *context, const struct nb_symbol *symbol)
{
    const struct matcher *matcher = context;
    return !(symbol->is_exported && matcher->symbols->symtab.size > 0);
}

/* A breakpoint in the middle of an instruction would corrupt the program. */
static bool starts_instruction(const struct nb_elf *elf, uint64_t address, uint32_t inside)
{
    uint32_t at = 0;
    for (uint64_t offset; at < inside && nb_elf_offset_of(elf, address + at, &offset);) {
        uint8_t code[NB_DECODE_BYTES] = {0};
        nb_elf_read_at(elf, offset, code, sizeof(code));
        const struct nb_instruction instruction = NB_ARCH_NATIVE.isa->decode(code, address + at);
        if (instruction.size == 0 || (instruction.flow == NB_FLOW_STOP && instruction.size == 1))
            return false; /* what follows cannot be decoded */
        at += instruction.size;
    }
    return at == inside;
}

/* On x86-64 the kernel refuses an instruction with a lock prefix or a needless segment, but only as
 * a whole group of sites is attached. One such site would then spoil every match of a glob. */
static bool has_refused_prefix(const struct nb_elf *elf, uint64_t address)
{
    uint64_t offset;
    char first = 0;
    return elf->machine == EM_X86_64 && nb_elf_offset_of(elf, address, &offset) &&
           nb_elf_read_at(elf, offset, &first, 1) == 1 && first &&
           strchr("\xf0\x26\x2e\x36\x3e", first);
}

static const char *why_unusable(const struct matcher *matcher, const struct nb_symbol *symbol)
{
    const uint32_t inside = matcher->probe->offset;
    if (symbol->is_thumb)
        return "it is Thumb code, which the kernel cannot probe; build it with -marm";
    if (symbol->is_indirect)
        return "it is chosen at run time; probe one of its variants, in a file with symbols";
    if (inside > 0 && inside >= symbol->size)
        return "the offset is beyond its end; give a smaller one";
    if (!starts_instruction(matcher->elf, symbol->start, inside))
        return "no instruction is known to start at that offset; see objdump -d";
    return has_refused_prefix(matcher->elf, symbol->start + inside)
               ? "the kernel cannot probe that instruction; try the next, with +OFFSET"
               : NULL;
}

static void add_function_site(struct matcher *matcher, const struct nb_symbol *symbol,
                              const char *name, uint32_t inside)
{
    struct nb_probe_site site = {name, inside, matcher->path, matcher->elf->fd,
                                 .refusal = why_unusable(matcher, symbol)};
    if (!nb_elf_offset_of(matcher->elf, symbol->start, &site.offset))
        return;
    site.offset += inside;
    add_site(matcher, &site);
}

static bool read_name(const struct matcher *matcher, const struct nb_symbol *symbol, char *name,
                      size_t capacity)
{
    return nb_symbol_name(matcher->symbols, symbol->name_offset, symbol->name_limit, name,
                          capacity);
}

static void visit_linked(void *context, const struct nb_symbol *symbol)
{
    struct matcher *matcher = context;
    char name[NAME_SIZE];
    if (read_name(matcher, symbol, name, sizeof(name)) && matches(matcher, name))
        add_function_site(matcher, symbol, name, matcher->probe->offset);
}

/* A function's cold part has the same demangled name, and would count some calls twice. */
static void visit_demangled(void *context, const struct nb_symbol *symbol)
{
    struct matcher *matcher = context;
    char linked[NB_LINKED_NAME_SIZE];
    char name[NB_NAME_SIZE];
    if (!read_name(matcher, symbol, linked, sizeof(linked)) || strstr(linked, ".cold"))
        return;
    const bool is_mangled = nb_demangle(matcher->guard, linked, name);
    if ((is_mangled && matches(matcher, name)) ||
        (matcher->probe->form == NB_PROBE_REGEX && matches(matcher, linked)))
        add_function_site(matcher, symbol, is_mangled ? name : linked, matcher->probe->offset);
}

static void visit_for_line(void *context, const struct nb_symbol *symbol)
{
    struct matcher *matcher = context;
    char name[NAME_SIZE];
    for (size_t i = 0; i < matcher->line_start_count; i++) {
        const uint64_t inside = matcher->line_starts[i] - symbol->start;
        if (inside < symbol->size && read_name(matcher, symbol, name, sizeof(name)))
            add_function_site(matcher, symbol, name, (uint32_t)inside);
    }
}

/* Returns how many addresses of the probe's line are in `matcher->symbols`. */
static size_t find_line(struct matcher *matcher, uint64_t starts[LINE_START_LIMIT])
{
    char number[16];
    struct nb_lines answers;
    size_t count = 0;
    snprintf(number, sizeof(number), "%u", matcher->probe->line);
    matcher->has_failed =
        matcher->has_failed ||
        !nb_dwarf_helper_run((const char *[]){NB_DWARF_HELPER, "addresses", "--",
                                              matcher->probe->pattern, number, NULL},
                             matcher->symbols->fd, &answers, matcher->error);
    if (matcher->has_failed)
        return 0;
    for (const char *line; !matcher->has_failed && (line = nb_lines_next(&answers));) {
        if (count == LINE_START_LIMIT)
            matcher->has_failed =
                !NB_FAIL(matcher->error, "that line has code in over %d places; probe its callers",
                         LINE_START_LIMIT);
        else
            count += nb_text_number(&line, 16, &starts[count]);
    }
    nb_lines_close(&answers);
    return count;
}

static void search_for_line(struct matcher *matcher)
{
    uint64_t starts[LINE_START_LIMIT];
    struct nb_elf debug;
    struct nb_debug_files files = {.folders = matcher->search->debug_folders};
    const bool has_debug_file = nb_debug_file_find(&files, matcher->elf, &debug);
    matcher->symbols = has_debug_file ? &debug : matcher->elf;
    matcher->line_starts = starts;
    matcher->line_start_count = find_line(matcher, starts);
    if (matcher->line_start_count > 0)
        nb_symbols_each(matcher->symbols,
                        (struct nb_symbol_visitor){wants_symbol, visit_for_line, matcher});
    matcher->symbols = NULL;
    matcher->line_starts = NULL;
    if (has_debug_file)
        nb_close(&debug.fd);
}

static void search_demangled(struct matcher *matcher)
{
    struct nb_fault_guard guard;
    nb_fault_guard_init(&guard);
    matcher->guard = &guard;
    nb_symbols_each(matcher->elf,
                    (struct nb_symbol_visitor){wants_symbol, visit_demangled, matcher});
    matcher->guard = NULL;
    nb_fault_guard_deinit(&guard);
}

static void visit_file(void *context, const struct nb_elf *elf, const char *path)
{
    struct matcher *matcher = context;
    matcher->elf = matcher->symbols = elf;
    matcher->path = path;
    matcher->files++;
    if (matcher->probe->form == NB_PROBE_LINE)
        search_for_line(matcher);
    else if (matcher->probe->form == NB_PROBE_GLOB)
        nb_symbols_each(elf, (struct nb_symbol_visitor){wants_symbol, visit_linked, matcher});
    else
        search_demangled(matcher);
}

bool nb_probe_sites_find(const struct nb_probe_search *search, const struct nb_probe *probe,
                         struct nb_error *error)
{
    struct matcher matcher = {search, probe, .error = error};
    if (probe->form == NB_PROBE_REGEX && !nb_regex_compile(probe->pattern, &matcher.regex, error))
        return false;
    if (probe->kind >= NB_PROBE_USER)
        nb_uprobe_files_each(&(struct nb_uprobe_search){search->pid, search->command,
                                                        probe->library, visit_file, &matcher});
    else if (!search_kernel(&matcher))
        matcher.has_failed = true;
    if (probe->form == NB_PROBE_REGEX)
        regfree(&matcher.regex);
    return !matcher.has_failed && (matcher.matches > 0 || explain_no_match(&matcher));
}
