#include "os/child.h"

#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void redirect_streams(struct nb_child_streams streams)
{
    if (streams.stdout_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (streams.terminal_fd < 0)
        return;
    setsid();
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (isatty(fd))
            dup2(fd == STDIN_FILENO ? open("/dev/null", O_RDONLY | O_CLOEXEC) : streams.terminal_fd,
                 fd);
    }
}

static _Noreturn void hold_then_exec(int socket_fd, char *const argv[])
{
    char go;
    if (read(socket_fd, &go, 1) != 1)
        _exit(1);
    execvp(argv[0], argv);
    int cause = errno;
    send(socket_fd, &cause, sizeof(cause), MSG_NOSIGNAL);
    _exit(1);
}

bool nb_child_init(struct nb_child *child, char *const argv[], struct nb_child_streams streams,
                   struct nb_error *error)
{
    int ends[2] = {-1, -1};
    /* A program with file capabilities is not dumpable, and its child could not be inspected. */
    int dumpable = prctl(PR_GET_DUMPABLE) == 1;
    prctl(PR_SET_DUMPABLE, 1);
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0) {
        close(ends[0]);
        redirect_streams(streams);
        hold_then_exec(ends[1], argv);
    }
    prctl(PR_SET_DUMPABLE, dumpable);
    nb_close(&ends[1]);
    *child = (struct nb_child){.pid = NB_MAX(pid, 0), .socket_fd = ends[0], .name = argv[0]};
    if (pid < 0)
        return NB_FAIL(error, "cannot start %s: %s", argv[0], strerror(errno));
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would discard the exit status */
    return true;
}

static void wait_for_exit(struct nb_child *child)
{
    int status = 0;
    while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    child->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    child->pid = 0;
}

void nb_child_deinit(struct nb_child *child)
{
    nb_close(&child->socket_fd);
    if (child->pid > 0)
        nb_child_reap(child, false);
}

bool nb_child_release(struct nb_child *child, struct nb_error *error)
{
    int cause = 0;
    if (send(child->socket_fd, "", 1, MSG_NOSIGNAL) != 1 ||
        read(child->socket_fd, &cause, sizeof(cause)) < 0)
        cause = errno;
    nb_close(&child->socket_fd);
    if (cause == 0)
        return true;

    wait_for_exit(child);
    child->status = cause == ENOENT ? 127 : 126;
    return NB_FAIL(error, "cannot run %s: %s; %s", child->name, strerror(cause),
                   cause == ENOENT ? "check the name and PATH" : "check that it is executable");
}

void nb_child_reap(struct nb_child *child, bool has_exited)
{
    if (!has_exited)
        kill(child->pid, SIGKILL);
    wait_for_exit(child);
}
