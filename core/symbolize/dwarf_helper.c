#include "symbolize/dwarf_helper.h"

#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Tries the server beside this program, and then the one on the PATH. Returns an errno. */
static int spawn(const char *const *words, int input, int output, pid_t *pid)
{
    char path[PATH_MAX + sizeof(NB_DWARF_HELPER)] = "";
    posix_spawn_file_actions_t actions;
    if (readlink("/proc/self/exe", path, PATH_MAX - 1) > 0)
        memcpy(strrchr(path, '/') + 1, NB_DWARF_HELPER, sizeof(NB_DWARF_HELPER));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    const int cause = posix_spawnp(pid, access(path, X_OK) == 0 ? path : NB_DWARF_HELPER, &actions,
                                   NULL, (char **)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

bool nb_dwarf_helper_run(const char *const *words, int input, struct nb_lines *answers,
                         struct nb_error *error)
{
    pid_t pid = 0;
    int status;
    int output = memfd_create("answers", MFD_CLOEXEC);
    const int cause = output < 0 ? errno : spawn(words, input, output, &pid);
    const bool has_answers = cause == 0 && waitpid(pid, &status, 0) == pid && status == 0 &&
                             nb_lines_open(answers, "/proc/self/fd/%d", output);
    nb_close(&output);
    if (cause != 0)
        return NB_FAIL(error,
                       "cannot run " NB_DWARF_HELPER
                       ", which reads the DWARF: %s; put it beside nanobee, or on the PATH",
                       strerror(cause));
    return has_answers || NB_FAIL(error, NB_DWARF_HELPER
                                  " could not read the DWARF; check that it is of this release");
}
