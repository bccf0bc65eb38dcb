#include "tui/terminal.h"

#include "os/capabilities.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* ENTER_SCREEN selects the alternate screen, with no cursor and no wrapping. LEAVE_SCREEN first
 * cancels any unfinished sequence, and clears the screen in case the terminal has only one. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\030\033[m\033[2J\033[H\033[?7h\033[?25h\033[?1049l"

/* These turn the reports of the mouse's buttons on and off, in the SGR form where there is one. */
#define TAKE_MOUSE "\033[?1000h\033[?1006h"
#define LEAVE_MOUSE "\030\033[?1006l\033[?1000l"

#define WRITE_WAIT_NS (3 * NB_NS_PER_S)

static const char *env_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

enum nb_palette nb_terminal_palette(void)
{
    const char *kind = env_value("TERM");
    return env_value("NO_COLOR")                                          ? NB_PALETTE_NONE
           : env_value("COLORTERM") || (kind && strstr(kind, "256color")) ? NB_PALETTE_256
                                                                          : NB_PALETTE_8;
}

bool nb_terminal_is_utf8(void)
{
    const char *locale = env_value("LC_ALL");
    locale = locale ? locale : env_value("LC_CTYPE");
    locale = locale ? locale : env_value("LANG");
    return locale && (strcasestr(locale, "utf-8") || strcasestr(locale, "utf8"));
}

static bool write_all(int fd, const char *bytes, size_t size, uint64_t deadline_ns)
{
    while (size > 0) {
        ssize_t written = write(fd, bytes, size);
        if (written < 0 && (errno != EAGAIN || !nb_wait_for_fd(fd, POLLOUT, deadline_ns)))
            return false;
        bytes += NB_MAX(written, 0);
        size -= (size_t)NB_MAX(written, 0);
    }
    return true;
}

bool nb_terminal_write(const struct nb_terminal *terminal, const char *text)
{
    return write_all(terminal->fd, text, strlen(text), nb_clock_now_ns() + WRITE_WAIT_NS);
}

/* Restores the terminal's settings and screen. Turning flow control off and on undoes a Ctrl-S. */
static bool restore(const struct nb_terminal *terminal, uint64_t deadline_ns)
{
    struct termios flowing = terminal->settings;
    flowing.c_iflag &= ~(tcflag_t)IXON;
    tcsetattr(terminal->fd, TCSANOW, &flowing);
    tcsetattr(terminal->fd, TCSANOW, &terminal->settings);
    const char *text = terminal->takes_mouse ? LEAVE_MOUSE LEAVE_SCREEN : LEAVE_SCREEN;
    return write_all(terminal->fd, text, strlen(text), deadline_ns);
}

/* ---- The watchdog ---- */

static _Noreturn void run_watchdog(struct nb_terminal *terminal, int agent_fd)
{
    char bytes[NB_KIB] = {false};
    setsid(); /* out of reach of the shell's signals */
    signal(SIGTERM, SIG_IGN);
    prctl(PR_SET_NAME, "nanobee-keeper");
    nb_capabilities_limit(0, 0);
    nb_close(&terminal->watchdog_fd);
    nb_close(&terminal->output[1]);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);

    while (read(agent_fd, bytes, 1) > 0)
        continue;
    if (bytes[0])
        restore(terminal, NB_NEVER);
    for (ssize_t size = 1; size != 0 && nb_wait_for_fd(terminal->output[0], POLLIN, NB_NEVER);) {
        size = read(terminal->output[0], bytes, sizeof(bytes));
        write_all(terminal->fd, bytes, (size_t)NB_MAX(size, 0), NB_NEVER);
    }
    _exit(0);
}

static bool start_watchdog(struct nb_terminal *terminal)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    terminal->watchdog_fd = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        run_watchdog(terminal, ends[1]);
    nb_close(&ends[1]);
    return pid > 0;
}

static void tell_watchdog(const struct nb_terminal *terminal, bool needs_restoring)
{
    send(terminal->watchdog_fd, &(char){(char)needs_restoring}, 1, MSG_NOSIGNAL);
}

/* ---- The agent's side ---- */

/* Opens the terminal anew, so that the shell's own descriptor does not become non-blocking. */
static int open_terminal(void)
{
    const int flags = O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    char path[32];
    for (int stream = STDERR_FILENO; stream >= 0; stream--) {
        if (!isatty(stream))
            continue;
        snprintf(path, sizeof(path), "/proc/self/fd/%d", stream);
        int fd = open(path, flags);
        return fd >= 0 ? fd : open("/dev/tty", flags);
    }
    return -1;
}

bool nb_terminal_init(struct nb_terminal *terminal, bool takes_mouse, struct nb_error *error)
{
    const char *kind = env_value("TERM");
    terminal->takes_mouse = takes_mouse;
    terminal->fd = open_terminal();
    if (terminal->fd < 0 || tcgetattr(terminal->fd, &terminal->settings) != 0)
        return NB_FAIL(error, "--tui needs a terminal; give ssh -t, or use --serve or --top");
    if (kind && strcmp(kind, "dumb") == 0)
        return NB_FAIL(error, "--tui needs a cursor that moves, and TERM is dumb; set TERM=vt100");
    return (pipe2(terminal->output, O_CLOEXEC) == 0 &&
            fcntl(terminal->output[0], F_SETFL, O_NONBLOCK) == 0 && start_watchdog(terminal)) ||
           NB_FAIL(error, "cannot set up the terminal: %s; check the limits (ulimit -a)",
                   strerror(errno));
}

void nb_terminal_deinit(struct nb_terminal *terminal)
{
    nb_terminal_release(terminal);
    nb_close(&terminal->watchdog_fd);
    nb_close(&terminal->output[0]);
    nb_close(&terminal->output[1]);
    nb_close(&terminal->fd);
}

static bool is_in_background(const struct nb_terminal *terminal)
{
    pid_t foreground = tcgetpgrp(terminal->fd);
    return foreground > 0 && foreground != getpgrp();
}

static sigset_t mask_signal(int how, int number)
{
    sigset_t signals;
    sigset_t before;
    sigemptyset(&signals);
    sigaddset(&signals, number);
    pthread_sigmask(how, &signals, &before);
    return before;
}

/* Blocks SIGTTOU, which would stop the agent halfway if the shell has the foreground already. */
static void leave_raw_mode(struct nb_terminal *terminal)
{
    if (!terminal->is_raw)
        return;
    terminal->is_raw = false;
    sigset_t before = mask_signal(SIG_BLOCK, SIGTTOU);
    tell_watchdog(terminal, !restore(terminal, nb_clock_now_ns() + WRITE_WAIT_NS));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void nb_terminal_redirect(struct nb_terminal *terminal)
{
    if (isatty(STDERR_FILENO)) {
        terminal->old_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
        dup2(terminal->output[1], STDERR_FILENO);
    }
    terminal->is_active = true;
}

/* A serial line's speed, parity and flow control stay as they are. */
void nb_terminal_acquire(struct nb_terminal *terminal)
{
    struct termios raw = terminal->settings;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ISIG | IEXTEN);
    raw.c_iflag &= ~(tcflag_t)(ICRNL | INLCR | IGNCR);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    if (is_in_background(terminal)) {
        leave_raw_mode(terminal);
        return;
    }
    terminal->is_raw = true;
    tell_watchdog(terminal, true);
    tcsetattr(terminal->fd, TCSANOW, &raw);
    nb_terminal_write(terminal, terminal->takes_mouse ? ENTER_SCREEN TAKE_MOUSE : ENTER_SCREEN);
}

void nb_terminal_release(struct nb_terminal *terminal)
{
    if (!terminal->is_active)
        return;
    terminal->is_active = false;
    leave_raw_mode(terminal);
    if (terminal->old_stderr >= 0)
        dup2(terminal->old_stderr, STDERR_FILENO);
    nb_close(&terminal->old_stderr);
    mask_signal(SIG_UNBLOCK, SIGTSTP);
}

void nb_terminal_suspend(struct nb_terminal *terminal, bool whole_job)
{
    if (whole_job && tcgetpgrp(terminal->fd) != getpgrp())
        return; /* the key came from a terminal that does not control this job */
    leave_raw_mode(terminal);
    kill(whole_job ? 0 : getpid(), SIGTSTP);
    /* The signal takes effect here, unless no shell is there to continue the job. */
    mask_signal(SIG_UNBLOCK, SIGTSTP);
    mask_signal(SIG_BLOCK, SIGTSTP);
}

void nb_terminal_size(const struct nb_terminal *terminal, unsigned *columns, unsigned *rows)
{
    struct winsize size = {0};
    ioctl(terminal->fd, TIOCGWINSZ, &size);
    *columns = size.ws_col ? size.ws_col : 80;
    *rows = size.ws_row ? size.ws_row : 24;
}
