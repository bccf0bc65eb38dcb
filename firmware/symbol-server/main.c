#include "addresses.h"
#include "base/log.h"
#include "base/option_values.h"
#include "extract.h"
#include "import.h"
#include "lines.h"
#include "serve.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_USAGE 2

static const char help[] =
    "Usage: nanobee-symbol-server [OPTION]...\n"
    "       nanobee-symbol-server import [--store-dir DIR] PATH...   (a build's output)\n"
    "       nanobee-symbol-server extract FILE [DEBUG_FILE] >SYMBFILE\n"
    "       nanobee-symbol-server lines DIR... <ADDRESSES            (for nanobee symbolize)\n"
    "       nanobee-symbol-server addresses SOURCE LINE <FILE        (for nanobee --event)\n"
    "  --store-dir DIR      where the symbols are kept (./symbols)\n"
    "  --bind ADDRESS       listen here (127.0.0.1)\n"
    "  -p, --port PORT      (8888)\n"
    "  --token-file FILE    uploads must carry the token in it\n"
    "  --tls-cert FILE      serve HTTPS with this certificate chain,\n"
    "  --tls-key FILE       and this key\n"
    "  --max-upload SIZE    refuse larger files (512M)\n"
    "  -h, --help; -V, --version\n";

struct options {
    struct nb_server_config server;
    const char *store;
    const char *answer; /* the help or the version, to print instead of running */
};

static bool set(struct options *options, int letter, struct nb_error *error)
{
    const char **const texts[] = {['s'] = &options->store,
                                  ['b'] = &options->server.address,
                                  ['t'] = &options->server.token_path,
                                  ['c'] = &options->server.certificate_path,
                                  ['k'] = &options->server.key_path};
    uint64_t port;
    if (letter == 'h' || letter == 'V') {
        options->answer = letter == 'h' ? help : "nanobee-symbol-server " NB_VERSION "\n";
    } else if (letter == 'm') {
        return nb_value_size(optarg, UINT32_MAX, &options->server.upload_limit, error) &&
               (options->server.upload_limit > 0 || NB_FAIL(error, "nothing would fit; give more"));
    } else if (letter == 'p') {
        if (!nb_value_number(optarg, 1, UINT16_MAX, &port, error))
            return false;
        options->server.port = (uint16_t)port;
    } else if (optarg[0] == '\0') {
        return NB_FAIL(error, "its value is missing");
    } else {
        *texts[letter] = optarg;
    }
    return true;
}

static bool parse(int argc, char *argv[], struct options *options, struct nb_error *error)
{
    static const struct option known[] = {
        {"store-dir", required_argument, NULL, 's'},  {"bind", required_argument, NULL, 'b'},
        {"port", required_argument, NULL, 'p'},       {"token-file", required_argument, NULL, 't'},
        {"tls-cert", required_argument, NULL, 'c'},   {"tls-key", required_argument, NULL, 'k'},
        {"max-upload", required_argument, NULL, 'm'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},          {0}};
    struct nb_error cause;
    for (int letter; (letter = getopt_long(argc, argv, ":hVp:", known, NULL)) != -1;) {
        const struct option *option = known;
        while (option->name && option->val != letter)
            option++;
        if (letter == '?' || letter == ':')
            return NB_FAIL(error, "%s %.60s; see --help",
                           letter == '?' ? "unknown option" : "no value follows", argv[optind - 1]);
        if (!set(options, letter, &cause))
            return NB_FAIL(error, "--%s: %s", option->name, cause.message);
    }
    return !options->server.certificate_path == !options->server.key_path ||
           NB_FAIL(error, "--tls-cert and --tls-key go together; give both");
}

static int fail(int status, const char *message)
{
    nb_log("%s", message);
    return status;
}

static int extract(char *const words[], int count)
{
    if (count < 1 || count > 2)
        return fail(EXIT_USAGE, "write extract FILE [DEBUG_FILE] >SYMBFILE");
    if (isatty(STDOUT_FILENO))
        return fail(EXIT_USAGE, "a symbfile is not text; send it to a file with >");
    return nb_extract_command(words[0], words[1]);
}

int main(int argc, char *argv[])
{
    struct options options = {{"127.0.0.1", 8888, .upload_limit = 512 * NB_MIB},
                              .store = "./symbols"};
    struct nb_error error;
    if (!parse(argc, argv, &options, &error))
        return fail(EXIT_USAGE, error.message);
    if (options.answer)
        return fputs(options.answer, stdout) < 0;

    const char *command = argv[optind];
    bool imports = command && strcmp(command, "import") == 0;
    if (command && strcmp(command, "extract") == 0)
        return extract(argv + optind + 1, argc - optind - 1);
    if (command && strcmp(command, "lines") == 0)
        return nb_lines_command((const char *const *)argv + optind + 1);
    if (command && strcmp(command, "addresses") == 0)
        return argc - optind == 3 ? nb_addresses_command(argv[optind + 1], argv[optind + 2])
                                  : fail(EXIT_USAGE, "write addresses SOURCE LINE <FILE");
    if (command && !(imports && argv[optind + 1]))
        return fail(EXIT_USAGE,
                    imports ? "no path follows import; give a file or a folder"
                            : "the commands are import, extract, lines and addresses; see --help");

    struct nb_symbol_store store;
    if (!nb_symbol_store_init(&store, options.store, &error))
        return fail(EXIT_FAILURE, error.message);
    if (imports)
        return nb_import(&store, argv + optind + 1) ? EXIT_SUCCESS : EXIT_FAILURE;
    return nb_serve(&store, &options.server, &error) ? EXIT_SUCCESS
                                                     : fail(EXIT_FAILURE, error.message);
}
