/* Reads settings into `config`, or leaves the reason in `error`. */
#pragma once

#include "options/command_line.h"
#include "unit.h"

static struct nb_config config;
static struct nb_error error;
static char warnings[2048]; /* what the last parse wrote to stderr */

static inline char **split(char *text, const char *separator, char **words)
{
    for (size_t count = 0; (words[count] = strtok_r(text, separator, &text));)
        count++;
    return words;
}

/* Spaces part the flags, and newlines the variables. */
static inline bool parse_all(const char *flags, const char *variables, const char *file)
{
    static char texts[2][1024];
    static char *words[2][64];
    enum nb_action action;
    snprintf(texts[0], sizeof(texts[0]), "nanobee %s", flags);
    snprintf(texts[1], sizeof(texts[1]), "%s", variables);
    struct nb_option_sources sources = {split(texts[0], " ", words[0]),
                                        split(texts[1], "\n", words[1]),
                                        file ? test_file(file) : "/nonexistent", false};
    int log = memfd_create("warnings", 0);
    int old_stderr = dup(STDERR_FILENO);
    dup2(log, STDERR_FILENO);
    bool is_parsed = nb_options_parse(sources, &config, &action, &error);
    dup2(old_stderr, STDERR_FILENO);
    ssize_t size = pread(log, warnings, sizeof(warnings) - 1, 0);
    warnings[NB_MAX(size, 0)] = '\0';
    close(old_stderr);
    close(log);
    return is_parsed;
}

static inline bool parse(const char *flags)
{
    return parse_all(flags, "", NULL);
}
