#include "agent/agent.h"
#include "agent/options.h"
#include "malloc.h"

#include <stdlib.h>

#define EXIT_USAGE 2

static int print(enum nb_intent intent)
{
    struct nb_writer writer;
    struct nb_error error;
    nb_writer_open_stdout(&writer);
    if (intent == NB_INTENT_HELP)
        nb_options_help(&writer);
    else
        nb_writer_text(&writer, "nanobee " NB_VERSION "\n");
    if (nb_writer_commit(&writer, &error))
        return EXIT_SUCCESS;
    nb_log("%s", error.message);
    return EXIT_FAILURE;
}

int main(int argc, char *argv[])
{
    (void)argc;
    struct nb_config config;
    enum nb_intent intent;
    struct nb_error error;
    if (!nb_options_parse(argv, &config, &intent, &error)) {
        nb_log("%s", error.message);
        return EXIT_USAGE;
    }
    return intent == NB_INTENT_PROFILE ? nb_agent_run(&config, nb_malloc_gauge()) : print(intent);
}
