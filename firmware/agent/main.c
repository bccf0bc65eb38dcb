#include "agent/agent.h"
#include "allocator.h"
#include "base/log.h"
#include "commands/check.h"
#include "commands/control.h"
#include "commands/diff.h"
#include "commands/id.h"
#include "commands/list_probes.h"
#include "commands/recording.h"
#include "commands/store_command.h"
#include "commands/symbfile.h"
#include "options/reread.h"
#include "os/file.h"
#include "os/output_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_USAGE 2

/* If this were inlined, a page of main's frame would never be touched. perf's copy of a stack stops
 * at such a page, so the agent's own stacks would be cut. */
__attribute__((noinline)) static int print(enum nb_action action, const struct nb_config *config)
{
    struct nb_output_file file;
    bool succeeded = true;
    struct nb_writer *writer = nb_output_file_open_stdout(&file);
    if (action == NB_ACTION_CHECK)
        succeeded = nb_check(config->collect.pid, writer);
    else if (action == NB_ACTION_ID)
        succeeded = nb_print_ids(config->files, writer);
    else if (action == NB_ACTION_LIST_PROBES)
        succeeded = nb_list_probes(config, writer);
    else if (action >= NB_ACTION_STATUS)
        succeeded = nb_control_command_run(action, config, writer);
    else if (action == NB_ACTION_VERSION)
        nb_writer_text(writer, "nanobee " NB_VERSION "\n");
    else
        nb_options_help(action, writer);
    return nb_output_file_commit_or_log(&file, true) && succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Opens /dev/null on each closed standard stream, so that no file of ours gets its number. */
static void fill_standard_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    nb_close(&fd);
}

static int profile(struct nb_config *config, struct nb_rereader *rereader)
{
    const bool records = NB_WITH_STORE && config->report.timed_count > 0;
    struct nb_agent_config agent = nb_config_for_agent(config);
    struct nb_error error;
    if (records && !nb_recording_open(config, &error)) {
        nb_log("%s", error.message);
        return EXIT_FAILURE;
    }
    nb_rereader_attach(rereader, config, &agent);
    const int status = nb_agent_run(&agent, nb_malloc_heaps());
    return records && !nb_recording_finish(config, nb_malloc_heaps()) && status == EXIT_SUCCESS
               ? EXIT_FAILURE
               : status;
}

int main(int argc, char *argv[])
{
    (void)argc;
    fill_standard_streams();
    static struct nb_config config;
    static struct nb_rereader rereader;
    const struct nb_option_sources sources = {argv, environ, NB_CONFIG_PATH, false};
    enum nb_action action;
    struct nb_error error;
    nb_rereader_init(&rereader, sources);
    if (!nb_options_parse(sources, &config, &action, &error)) {
        nb_log("%s", error.message);
        return EXIT_USAGE;
    }
    if (action == NB_ACTION_PROFILE ||
        (action == NB_ACTION_CAPTURE && nb_capture_prepare(&config, &error)))
        return profile(&config, &rereader);
    if (action == NB_ACTION_DIFF)
        return (int)nb_diff_run(&config);
    if (NB_WITH_STORE && action >= NB_ACTION_QUERY)
        return nb_store_command_run(action, &config, nb_malloc_heaps());
    if (action != NB_ACTION_SYMBFILE && action != NB_ACTION_CAPTURE)
        return print(action, &config);
    if (action == NB_ACTION_SYMBFILE && nb_extract_symbfile(&config, &error))
        return EXIT_SUCCESS;
    nb_log("%s", error.message);
    return EXIT_FAILURE;
}
