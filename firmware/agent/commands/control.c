#include "commands/control.h"

#include "agent/requests.h"
#include "base/log.h"
#include "base/text.h"

#include <signal.h>
#include <stdio.h>

#define REPLY_SIZE (32 * NB_KIB)

bool nb_control_command_run(enum nb_action action, const struct nb_config *config,
                            struct nb_writer *writer)
{
    char request[NB_REQUEST_SIZE];
    char reply[REPLY_SIZE];
    struct nb_error error;
    snprintf(request, sizeof(request), "%s%s",
             action == NB_ACTION_MARK     ? NB_REQUEST_MARK " "
             : action == NB_ACTION_RELOAD ? NB_REQUEST_RELOAD
             : config->prints_json        ? NB_REQUEST_STATS
                                          : NB_REQUEST_STATUS,
             config->mark ? config->mark : "");
    if (!nb_control_ask(config->control_path, request, reply, sizeof(reply), &error)) {
        nb_log("%s", error.message);
        return false;
    }
    nb_writer_text(writer, reply);
    return true;
}

static void add_pattern(const char **patterns, const char *pattern)
{
    size_t count = 0;
    while (patterns[count])
        count++;
    patterns[count] = count < NB_PATTERN_LIMIT ? pattern : NULL;
}

/* Reads the lines after the first. A process that has ended since is no longer a target. */
static void read_selection(char *lines, struct nb_collect_config *collect)
{
    size_t count = 1;
    for (const char *line; (line = strsep(&lines, "\n")) && *line;) {
        const char *value = line + 1;
        uint64_t pid;
        if (*line == 'n' || *line == 'x')
            add_pattern(*line == 'n' ? collect->selection.names : collect->selection.excluded,
                        value);
        if (*line != 'p' || !nb_text_number(&value, 10, &pid) || count == NB_PID_LIMIT ||
            kill((pid_t)pid, 0) != 0)
            continue;
        count -= count == 1 && kill((pid_t)collect->pid, 0) != 0;
        collect->pids[count++] = (uint32_t)pid;
    }
}

bool nb_capture_prepare(struct nb_config *config, struct nb_error *error)
{
    struct nb_collect_config *collect = &config->collect;
    char *reply = config->text + config->text_size; /* the cgroup's path stays there */
    uint64_t numbers[4];
    if (!nb_control_ask(config->control_path, NB_REQUEST_TARGET, reply,
                        sizeof(config->text) - config->text_size, error))
        return false;
    const char *at = strsep(&reply, "\n");
    for (size_t i = 0; i < NB_COUNT(numbers); i++) {
        if (!nb_text_number(&at, 10, &numbers[i]) || numbers[i] > UINT32_MAX || *at++ != ' ')
            return NB_FAIL(error, "what answers at %s is no agent of this release; check the path",
                           config->control_path);
    }
    collect->skip_idle |= numbers[0];
    collect->pid = (uint32_t)numbers[1];
    collect->has_descendants = numbers[2];
    collect->family_id = (uint32_t)numbers[3];
    collect->cgroup = *at ? at : NULL;
    read_selection(reply, collect);
    config->control_path = NULL;
    return true;
}
