/* The settings file; and the same lines as the environment, and as a file of headers. */
#include "base/text.h"
#include "fuzz.h"
#include "options/command_line.h"

#include <stdio.h>

static void check(struct nb_option_sources sources)
{
    static struct nb_config config;
    struct nb_error error = {""};
    enum nb_action action;
    if (!nb_options_parse(sources, &config, &action, &error)) {
        assert(error.message[0] != '\0');
        return;
    }
    assert(action == NB_ACTION_PROFILE && config.collect.frequency_hz > 0);
    for (const char *const *field = config.report.export.headers; *field; field++)
        assert(**field != '\0' && !strpbrk(*field, "\r\n"));
    for (size_t i = 0; i < config.report.label_count; i++)
        assert(config.report.labels[i].key[0] != '\0' &&
               nb_text_is_clean(config.report.labels[i].value));
    assert(!strpbrk(config.report.export.receiver.endpoint.path, " \r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", as_file(data, size));
    check((struct nb_option_sources){(char *[]){"nanobee", NULL}, NULL, path, false});
    check((struct nb_option_sources){.argv =
                                         (char *[]){"nanobee", "--otlp-header-file", path, NULL}});

    char text[2048];
    char *variables[32] = {NULL};
    size = NB_MIN(size, sizeof(text) - 1);
    *(char *)mempcpy(text, data, size) = '\0';
    char *rest = text;
    for (size_t i = 0; rest && i + 1 < NB_COUNT(variables); i++)
        variables[i] = strsep(&rest, "\n");
    check((struct nb_option_sources){(char *[]){"nanobee", NULL}, variables, NULL, false});
    return 0;
}
