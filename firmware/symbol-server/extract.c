#include "extract.h"

#include "base/log.h"
#include "base/text.h"
#include "dwarf.h"
#include "function_list.h"
#include "os/file.h"
#include "symbolize/demangle.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#define COMPRESSION_LEVEL 9               /* zstd's */
#define MEMORY_LIMIT (UINT64_C(16) << 30) /* bytes of data, for the child process */

struct extraction {
    nb_functions functions;
    struct nb_symbfile_encoder encoder;
    struct nb_fault_guard guard;
};

static const char *as_text(const char *bytes, char (*text)[PATH_MAX])
{
    if (bytes)
        nb_text_clean(bytes, strlen(bytes), *text, sizeof(*text));
    return bytes ? *text : NULL;
}

/* Encodes a range. Names are demangled and cleaned just as the agent does it. */
static void put(struct extraction *extraction, struct nb_range range)
{
    char name[NB_NAME_SIZE];
    char paths[2][PATH_MAX];
    nb_readable_name(&extraction->guard,
                     range.function && range.function[0] ? range.function : "[unknown]", name);
    range.function = name;
    range.file = as_text(range.file, &paths[0]);
    range.call_file = as_text(range.call_file, &paths[1]);
    nb_symbfile_put(&extraction->encoder, &range);
}

/* A function takes the name of its symbol where it has one, as it does on the device. */
static void put_dwarf_range(void *context, const struct nb_range *described)
{
    struct extraction *extraction = context;
    struct nb_range range = *described;
    struct nb_listed_function *listed =
        range.depth == 0 ? nb_functions_at(&extraction->functions, range.start) : NULL;
    if (listed && (listed->is_sized || listed->start == range.start))
        range.function = listed->name;
    if (listed && listed->start < range.start && !listed->has_dwarf)
        listed->end = range.start;
    else if (listed)
        listed->has_dwarf = true;
    put(extraction, range);
}

static bool write_all(void *fd, const void *bytes, size_t size)
{
    return nb_file_write(*(int *)fd, bytes, size);
}

static bool encode(const struct nb_object *executable, const struct nb_object *debug, int output,
                   struct nb_error *error)
{
    struct extraction *extraction = nb_check_alloc(calloc(1, sizeof(*extraction)));
    uint8_t buffer[4 * NB_KIB];
    struct nb_writer file = nb_writer_to(write_all, &output, buffer, sizeof(buffer));
    extraction->encoder.zstd.context = nb_check_alloc(nb_zstd_new_compressor(COMPRESSION_LEVEL));
    nb_fault_guard_init(&extraction->guard);
    nb_functions_add(&extraction->functions, executable);
    if (debug != executable)
        nb_functions_add(&extraction->functions, debug);
    nb_functions_sort_unique(&extraction->functions);

    nb_symbfile_begin(&extraction->encoder, &file);
    bool dwarf_is_valid = nb_dwarf_each(debug, put_dwarf_range, extraction);
    for (size_t i = 0; i < extraction->functions.count; i++) {
        const struct nb_listed_function *listed = &extraction->functions.items[i];
        if (!listed->has_dwarf)
            put(extraction, (struct nb_range){listed->start, listed->end - listed->start,
                                              .function = listed->name});
    }

    int cause = extraction->encoder.count == 0 || !dwarf_is_valid                    ? ENODATA
                : nb_symbfile_finish(&extraction->encoder) && nb_writer_flush(&file) ? 0
                                                                                     : errno;
    nb_fault_guard_deinit(&extraction->guard);
    ZSTD_freeCCtx(extraction->encoder.zstd.context);
    nb_functions_deinit(&extraction->functions);
    free(extraction);
    if (!dwarf_is_valid)
        nb_error_set(error, "its DWARF is corrupt; build it again, or take that out with strip -g");
    else if (cause == ENODATA)
        nb_error_set(error, "it has no symbols; import its debug file instead");
    else if (cause)
        nb_error_set(error, "cannot write its symbols: %s", strerror(cause));
    errno = cause;
    return cause == 0;
}

static bool extract(const char *executable, const char *debug, int output, struct nb_error *error)
{
    struct nb_object files[2] = {{.fd = -1}, {.fd = -1}};
    bool opened = nb_object_init(&files[0], executable, error) &&
                  (!debug || nb_object_init(&files[1], debug, error));
    bool done = opened && encode(&files[0], &files[debug != NULL], output, error);
    int cause = opened ? errno : ENODATA;
    nb_object_deinit(&files[0]);
    nb_object_deinit(&files[1]);
    errno = cause;
    return done;
}

/* ---- The child process ---- */

int nb_extract_command(const char *executable, const char *debug)
{
    struct nb_error error;
    setrlimit(RLIMIT_CPU, &(struct rlimit){NB_EXTRACT_SECONDS, NB_EXTRACT_SECONDS + 5});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT});
    if (extract(executable, debug, STDOUT_FILENO, &error))
        return EXIT_SUCCESS;
    int cause = errno;
    nb_log("%s", error.message);
    return cause == ENODATA                     ? EX_DATAERR
           : cause == ENOSPC || cause == EDQUOT ? EX_CANTCREAT
                                                : EX_IOERR;
}

static int spawn(const char *executable, const char *debug, int output, int messages, pid_t *pid)
{
    const char *words[] = {"nanobee-symbol-server", "extract", "--", executable, debug, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO);
    int cause = posix_spawn(pid, "/proc/self/exe", &actions, NULL, (char **)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* Reads the child's one line of error, and removes the program's name from its start. */
static void read_message(int fd, struct nb_error *error)
{
    char line[sizeof(error->message)] = "";
    if (read(fd, line, sizeof(line) - 1) < 0)
        line[0] = '\0';
    line[strcspn(line, "\n")] = '\0';
    const char *colon = strstr(line, ": ");
    nb_error_set(error, "%s", colon ? colon + 2 : "it is corrupt, or takes too long to read");
}

bool nb_extract_in_child(const char *executable, const char *debug, int output,
                         struct nb_error *error)
{
    int messages[2] = {-1, -1};
    int status = 0;
    pid_t pid = 0;
    int cause = pipe2(messages, O_CLOEXEC | O_NONBLOCK) == 0
                    ? spawn(executable, debug, output, messages[1], &pid)
                    : errno;
    nb_close(&messages[1]);
    while (cause == 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;

    if (cause != 0) {
        nb_error_set(error, "cannot start a process to read it: %s", strerror(cause));
    } else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
        nb_error_set(error, "the process that read it was killed; the server may lack memory");
        cause = EAGAIN;
    } else if (status != 0) {
        read_message(messages[0], error);
        int code = WIFEXITED(status) ? WEXITSTATUS(status) : EX_DATAERR;
        cause = code == EX_CANTCREAT ? ENOSPC : code == EX_IOERR ? EIO : ENODATA;
    }
    nb_close(&messages[0]);
    errno = cause;
    return cause == 0;
}
