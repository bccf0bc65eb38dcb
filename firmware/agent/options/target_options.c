/* The options that pick processes: --pid, --cmd, --self-profile, --name and --exclude. */
#include "base/option_values.h"
#include "options/option.h"

#include <stdio.h>
#include <unistd.h>

static bool add_pid(uint32_t *pids, const char *text, struct nb_error *error)
{
    uint64_t pid;
    size_t count = 0;
    if (!nb_value_number(text, 1, INT32_MAX, &pid, error))
        return false;
    while (pids[count] && pids[count] != pid)
        count++;
    if (count == NB_PID_LIMIT)
        return NB_FAIL(error, "too many processes; give at most %d, or use --name or --cgroup",
                       NB_PID_LIMIT);
    pids[count] = (uint32_t)pid;
    return true;
}

/* A list may be joined by commas, or by spaces as pidof prints it. */
bool nb_set_pid(const struct nb_setting *s)
{
    uint32_t ignored[NB_PID_LIMIT + 1] = {0};
    uint32_t *pids = s->parser->has_target ? ignored : s->config->collect.pids;
    const char *at = s->text;
    do {
        char word[48];
        const size_t length = strcspn(at, ", \n");
        *(char *)mempcpy(word, at, NB_MIN(length, sizeof(word) - 1)) = '\0';
        if (!add_pid(pids, word, s->error))
            return false;
        at += length + strspn(at + length, ", \n");
    } while (*at);
    return true;
}

/* As in profile-bee, quotes mean nothing here, and a command after -- takes this one's place. */
bool nb_set_command(const struct nb_setting *s)
{
    static const char spaces[] = " \t\r\n";
    char **words = s->config->command_words;
    char *rest = nb_parser_copy(s->parser, s->text, s->error);
    size_t count = 0;
    if (!rest)
        return false;
    while (count < NB_COMMAND_WORD_LIMIT && (words[count] = strtok_r(rest, spaces, &rest)))
        count++;
    if (count == NB_COMMAND_WORD_LIMIT && rest && rest[strspn(rest, spaces)])
        return NB_FAIL(s->error, "it has over %d words; put the command after --",
                       NB_COMMAND_WORD_LIMIT);
    s->config->collect.command = words;
    return count > 0 || NB_FAIL(s->error, "its value is missing; give COMMAND");
}

bool nb_set_self_profile(const struct nb_setting *s)
{
    char text[16];
    snprintf(text, sizeof(text), "%d", (int)getpid());
    return !s->number || add_pid(s->config->collect.pids, text, s->error);
}

bool nb_append_text(const struct nb_setting *s, const char **list, size_t limit)
{
    size_t count = 0;
    while (list[count])
        count++;
    if (count == limit)
        return NB_FAIL(s->error, "it is given too often; give at most %zu", limit);
    list[count] = s->text;
    return true;
}

static bool add_pattern(const struct nb_setting *s, const char **list)
{
    return s->text[0] == '/'
               ? NB_FAIL(s->error, "'%.60s' is a path; give the program's name alone", s->text)
               : nb_append_text(s, list, NB_PATTERN_LIMIT);
}

bool nb_set_name(const struct nb_setting *s)
{
    return add_pattern(s, s->config->collect.selection.names);
}

bool nb_set_exclude(const struct nb_setting *s)
{
    return add_pattern(s, s->config->collect.selection.excluded);
}
