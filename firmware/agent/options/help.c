/* Generates --help and the man page from the table of options. */
#include "options/command_line.h"
#include "options/option.h"

#include <stdio.h>

#define USAGE_WIDTH 30

static const char *const synopses[][2] = {
    {"[OPTION]... [-- COMMAND...]", "profile; by default the whole system, for 10 s"},
    {"query --store DIR [OPTION]...", "show or send what a store has recorded"},
    {"symbolize INPUT --debug-dir DIR -o OUT",
     "add files, lines and inlined functions to a store or a .raw file"},
    {"incidents --store DIR [ID]", "list its crashes, OOM kills and other incidents, or show one"},
    {"store list|verify --store DIR", "tell what it holds, or check all of it"},
    {"diff BEFORE AFTER", "compare two folded or pprof files, or two ranges, services or stores"},
    {"status [--json]", "tell how the running agent is doing"},
    {"capture [OPTION]...", "profile its target beside it, as with -f 999 -t 10s -o FILE"},
    {"mark TEXT", "have it record an incident with this text"},
    {"reload", "have it read its settings again"},
    {"check", "tell what this device can do; --pid PID asks about Python"},
    {"id FILE...", "print the ids that symbol servers know files by"},
    {"symbfile FILE -o OUT", "write the symbols that would be uploaded"},
};

static const char *const examples[] = {
    "nanobee -o flame.svg -- ./my-app",
    "nanobee --tui --pid 1234",
    "nanobee --otlp-endpoint 127.0.0.1:4317 --flush-interval 10s --skip-idle",
};

static const char settings[] =
    "Flags beat variables, which beat the file. The file has a \"key = value\" line\n"
    "for each setting, by its flag's name. An OTEL_EXPORTER_OTLP_ variable also has a\n"
    "_PROFILES_ form, which comes first. A TIME is in ms, or has a unit: s, m, h, d.\n"
    "--no-KEY leaves out what a variable or the file says of one setting.\n"
    "Given --store or --service twice, diff compares the first with the second.\n";

static void write_variable(struct nb_writer *writer, const char *pattern)
{
    int stem = (int)strcspn(pattern, "*");
    nb_writer_format(writer, "%.*s%s", stem, pattern, pattern + stem + (pattern[stem] != '\0'));
}

static const char *placeholder_of(const struct nb_option *option)
{
    return option->letter == 'h' ? "" : option->placeholder;
}

static const char *gap_of(const struct nb_option *option)
{
    return option->kind == NB_OPTION_OPTIONAL ? "" : " ";
}

/* ---- As text ---- */

static void write_option(struct nb_writer *writer, const struct nb_option *option)
{
    char usage[64];
    const char letter[] = {'-', (char)option->letter, ',', '\0'};
    int length = snprintf(usage, sizeof(usage), "%-3s --%s%s%s", option->letter ? letter : "",
                          option->name, gap_of(option), placeholder_of(option));
    if (length > USAGE_WIDTH)
        nb_writer_format(writer, " %s\n", usage);
    nb_writer_format(writer, " %-*s %s\n", USAGE_WIDTH, length > USAGE_WIDTH ? "" : usage,
                     option->help);
}

static void write_examples(struct nb_writer *writer)
{
    nb_writer_text(writer, "Examples:\n");
    for (size_t i = 0; i < NB_COUNT(examples); i++)
        nb_writer_format(writer, "  %s\n", examples[i]);
}

static void write_short_help(struct nb_writer *writer)
{
    nb_writer_format(writer, "Usage: nanobee %s     (default: the whole system, 10 s)\n",
                     synopses[0][0]);
    nb_writer_text(
        writer,
        "       nanobee query | incidents | store list | store verify  --store DIR\n"
        "       nanobee status | capture | mark | reload | diff | symbolize | check | id\n");
    for (const struct nb_option *it = nb_options; it < nb_options + nb_option_count; it++) {
        if (!it->is_rare)
            write_option(writer, it);
    }
    nb_writer_text(
        writer, "     --help=all                 the rest: off-CPU, heap, events, TLS and more\n");
    write_examples(writer);
}

static void write_full_help(struct nb_writer *writer)
{
    nb_writer_text(writer, "Usage:\n");
    for (size_t i = 0; i < NB_COUNT(synopses); i++)
        nb_writer_format(writer, "  nanobee %s\n      %s\n", synopses[i][0], synopses[i][1]);
    for (const struct nb_option *it = nb_options; it < nb_options + nb_option_count; it++) {
        if (it->heading)
            nb_writer_format(writer, "\n%s:\n", it->heading);
        write_option(writer, it);
        if (!it->variable)
            continue;
        nb_writer_format(writer, " %*s $", USAGE_WIDTH, "");
        write_variable(writer, it->variable);
        nb_writer_text(writer, "\n");
    }
    nb_writer_text(writer, "\n");
    nb_writer_text(writer, settings);
    nb_writer_text(writer, "\n");
    write_examples(writer);
}

/* ---- As roff ---- */

static void write_roff(struct nb_writer *writer, const char *before, const char *text,
                       const char *after)
{
    nb_writer_text(writer, before);
    for (; *text; text++) {
        nb_writer_text(writer, *text == '-' ? "\\" : "");
        nb_writer_put(writer, text, 1);
    }
    nb_writer_text(writer, after);
}

static void write_entry(struct nb_writer *writer, const struct nb_option *option)
{
    if (option->heading)
        nb_writer_format(writer, ".SS %s\n", option->heading);
    nb_writer_text(writer, ".TP\n");
    if (option->letter)
        nb_writer_format(writer, "\\fB\\-%c\\fR, ", option->letter);
    write_roff(writer, "\\fB\\-\\-", option->name, "\\fR");
    if (*placeholder_of(option))
        write_roff(writer, *gap_of(option) ? " \\fI" : "\\fI", option->placeholder, "\\fR");
    write_roff(writer, *option->help == '.' ? "\n\\&" : "\n", option->help, "\n");
    if (option->variable) {
        nb_writer_text(writer, ".br\nVariable: \\fB");
        write_variable(writer, option->variable);
        nb_writer_text(writer, "\\fR\n");
    }
}

static void write_manual(struct nb_writer *writer)
{
    nb_writer_text(writer,
                   ".TH NANOBEE 1 \"\" \"nanobee " NB_VERSION "\"\n.SH NAME\n"
                   "nanobee \\- continuous profiler for small Linux devices\n.SH SYNOPSIS\n");
    for (size_t i = 0; i < NB_COUNT(synopses); i++) {
        write_roff(writer, ".TP\n\\fBnanobee\\fR ", synopses[i][0], "\n");
        write_roff(writer, "", synopses[i][1], "\n");
    }
    nb_writer_text(writer, ".SH OPTIONS\n");
    for (const struct nb_option *it = nb_options; it < nb_options + nb_option_count; it++)
        write_entry(writer, it);
    write_roff(writer, ".SH SETTINGS\n", settings, ".SH EXAMPLES\n.nf\n");
    for (size_t i = 0; i < NB_COUNT(examples); i++)
        write_roff(writer, "", examples[i], "\n");
    nb_writer_text(writer, ".fi\n.SH SEE ALSO\nThe manual in /usr/share/doc/nanobee/docs.\n");
}

void nb_options_help(enum nb_action action, struct nb_writer *writer)
{
    if (action == NB_ACTION_MANUAL)
        write_manual(writer);
    else if (action == NB_ACTION_COMPLETION)
        nb_options_write_completion(writer);
    else if (action == NB_ACTION_FULL_HELP)
        write_full_help(writer);
    else
        write_short_help(writer);
}
