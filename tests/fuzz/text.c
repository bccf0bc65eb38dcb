/* The readers of text: the command line, an argument to a line, the files of /proc and /sys,
 * perf maps, tracepoints' formats and PEM files. */
#include "base/text.h"
#include "fuzz.h"
#include "net/pem.h"
#include "options/command_line.h"
#include "os/procfs.h"
#include "probes/probe_fields.h"
#include "process/script.h"
#include "symbolize/kallsyms.h"
#include "symbolize/perf_map.h"

#include <stdio.h>

static void read_as_files(const uint8_t *data, size_t size)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", as_file(data, size));
    struct nb_kernel_query queries[] = {{.address = 0x1000}, {.address = 0x1800}};
    nb_kallsyms_find(path, queries, NB_COUNT(queries));

    struct nb_lines lines;
    bool opened = nb_lines_open(&lines, "%s", path);
    assert(opened);
    for (struct nb_map map; nb_procfs_next_map(&lines, &map);)
        assert(map.start < map.end && !strchr(map.path, '\n'));
    nb_lines_close(&lines);

    struct nb_symbol_query query = {.address = 0x1000};
    nb_perf_map_find(as_file(data, size), &query, 1);
    assert(query.name_offset + query.name_limit <= size);

    struct nb_pem pem;
    opened = nb_pem_open(&pem, path);
    while (opened && nb_pem_next(&pem, "CERTIFICATE"))
        assert(pem.size < size);
    nb_pem_close(&pem);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char text[2048] = "";
    char *argv[128] = {"nanobee"};
    read_as_files(data, size);
    nb_text_clean((const char *)data, size, text, 8 + size % 100);
    assert(nb_text_is_clean(text));

    size = NB_MIN(size, sizeof(text) - 1);
    memcpy(text, data, size);
    text[size] = '\0';
    char *rest = text;
    for (size_t i = 1; rest && i + 1 < NB_COUNT(argv); i++) {
        struct nb_cpus cpus;
        argv[i] = strsep(&rest, "\n");
        assert(!nb_cpus_parse(argv[i], &cpus) || cpus.count > 0);
    }

    const char *script = nb_script_in(text, size + 1);
    assert(!script || (script >= text && script < text + size));

    struct nb_config config;
    struct nb_error error;
    enum nb_action action;
    if (nb_options_parse((struct nb_option_sources){.argv = argv}, &config, &action, &error))
        assert(config.collect.frequency_hz > 0 &&
               nb_text_is_clean(config.report.export.receiver.endpoint.authority));
    else
        assert(error.message[0] != '\0');

    for (size_t i = 1; argv[i]; i++) {
        const char *name =
            nb_service_in(argv[i], i % 2 ? NB_SERVICE_FROM_UNIT : NB_SERVICE_FROM_CONTAINER);
        struct nb_field field;
        assert(!name || (*name && !strchr(name, '/')));
        assert(!nb_field_parse(argv[i], &field) || field.offset <= UINT16_MAX);
    }
    return 0;
}
