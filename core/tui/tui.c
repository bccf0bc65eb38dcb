#include "tui/tui.h"

#include "base/log.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* New output is drawn after this delay, which limits the redraws when a command floods it. */
#define OUTPUT_DELAY_NS (200 * NB_NS_PER_MS)

/* A background job checks this often whether it has the terminal again: `fg` sends it no signal. */
#define FOREGROUND_CHECK_NS (200 * NB_NS_PER_MS)

size_t nb_tui_overhead(void)
{
    return nb_round_up(sizeof(struct nb_tui), NB_KIB) + NB_SCREEN_MEMORY + 2 * NB_KIB;
}

struct nb_tui *nb_tui_new(struct nb_arena *arena, uint32_t types, enum nb_update_mode mode,
                          const char *title)
{
    struct nb_tui *tui = nb_arena_take(arena, sizeof(*tui));
    nb_screen_init(&tui->layout.screen, arena, nb_terminal_palette(), nb_terminal_is_utf8());
    size_t count = nb_types_count(types);
    size_t each = arena->left / (count + 1);
    each -= nb_layout_size(each) - each;
    struct nb_arena for_live = nb_arena_split(arena, each * count);
    nb_live_trees_init(&tui->live, &for_live, types, mode, false);
    nb_layout_init(&tui->layout, arena, &tui->live, title);
    tui->keys = (struct nb_keys){nb_layout_press, .context = &tui->layout};
    tui->escape_ns = tui->output_ns = NB_NEVER;
    tui->quit_fd = tui->refresh_fd = tui->stop_fd = tui->signal_fd = -1;
    return tui;
}

/* ---- The thread ---- */

static void fit_screen(struct nb_tui *tui)
{
    unsigned columns;
    unsigned rows;
    nb_terminal_size(tui->terminal, &columns, &rows);
    nb_screen_resize(&tui->layout.screen, columns, rows);
    tui->layout.wants_redraw = false;
}

static void copy_live(struct nb_tui *tui)
{
    struct nb_layout *layout = &tui->layout;
    pthread_mutex_lock(&tui->live.lock);
    nb_call_tree_copy(&layout->tree, &tui->live.trees.of[layout->type]);
    layout->status = tui->status;
    pthread_mutex_unlock(&tui->live.lock);
    layout->wants_copy = false;
}

static bool read_output(struct nb_tui *tui)
{
    char bytes[4 * NB_KIB];
    ssize_t size = read(tui->terminal->output[0], bytes, sizeof(bytes));
    nb_scrollback_append(&tui->layout.scrollback, bytes, (size_t)NB_MAX(size, 0),
                         tui->layout.screen.columns);
    return size > 0;
}

/* A terminal that has hung up counts as a request to quit. */
static void read_keys(struct nb_tui *tui)
{
    uint8_t bytes[64];
    ssize_t size = read(tui->terminal->fd, bytes, sizeof(bytes));
    tui->layout.wants_quit |= size == 0 || (size < 0 && errno != EAGAIN);
    for (ssize_t i = 0; i < size; i++) {
        nb_keys_feed(&tui->keys, &bytes[i], 1);
        if (tui->layout.wants_copy)
            copy_live(tui);
    }
    tui->escape_ns = nb_keys_are_pending(&tui->keys)
                         ? nb_clock_now_ns() + NB_ESCAPE_WAIT_MS * NB_NS_PER_MS
                         : NB_NEVER;
}

/* Also drops the unsent bytes, which belong to a picture that is gone. */
static void reacquire_terminal(struct nb_tui *tui)
{
    nb_terminal_acquire(tui->terminal);
    tui->sent = tui->size = 0;
    tui->layout.wants_redraw = true;
}

static void suspend(struct nb_tui *tui, bool whole_job)
{
    tui->layout.wants_suspend = false;
    nb_terminal_suspend(tui->terminal, whole_job);
    reacquire_terminal(tui);
}

static void read_signal(struct nb_tui *tui)
{
    struct signalfd_siginfo signal = {0};
    tui->layout.wants_redraw |= read(tui->signal_fd, &signal, sizeof(signal)) > 0;
    if (signal.ssi_signo == SIGTSTP)
        suspend(tui, false);
    else if (signal.ssi_signo == SIGCONT)
        reacquire_terminal(tui);
}

/* Sends changes until there are no more, or until the terminal would block. */
static void send_changes(struct nb_tui *tui)
{
    for (ssize_t written = 1; written > 0;) {
        if (tui->sent == tui->size) {
            tui->size = nb_screen_changes(&tui->layout.screen, tui->bytes, sizeof(tui->bytes));
            tui->sent = 0;
        }
        written =
            tui->size ? write(tui->terminal->fd, tui->bytes + tui->sent, tui->size - tui->sent) : 0;
        tui->sent += (size_t)NB_MAX(written, 0);
    }
}

enum source {
    STOP,
    TERMINAL,
    REFRESH,
    SIGNAL,
    OUTPUT,
    SOURCE_COUNT
};

/* Handles what poll reported. Returns whether the picture may have changed. */
static bool handle_events(struct nb_tui *tui, const struct pollfd *fds)
{
    const uint64_t now_ns = nb_clock_now_ns();
    const bool has_keys = fds[TERMINAL].revents & ~POLLOUT;
    const bool is_due = now_ns >= NB_MIN(tui->escape_ns, tui->output_ns);
    if (fds[SIGNAL].revents) /* first, since reading keys in the background would stop the job */
        read_signal(tui);
    if (has_keys && tui->terminal->is_raw) {
        read_keys(tui);
    } else if (now_ns >= tui->escape_ns) {
        nb_keys_time_out(&tui->keys);
        tui->escape_ns = NB_NEVER;
    }
    if (fds[REFRESH].revents && nb_flag_take(tui->refresh_fd) && !tui->layout.is_frozen)
        copy_live(tui);
    if (tui->layout.wants_suspend)
        suspend(tui, true);
    if (fds[OUTPUT].revents && read_output(tui))
        tui->output_ns = NB_MIN(tui->output_ns, now_ns + OUTPUT_DELAY_NS);
    return has_keys || is_due || fds[REFRESH].revents || fds[SIGNAL].revents;
}

static void draw(struct nb_tui *tui, bool has_changed)
{
    has_changed |= tui->layout.wants_redraw;
    if (tui->layout.wants_redraw)
        fit_screen(tui);
    if (has_changed) {
        nb_layout_draw(&tui->layout);
        tui->output_ns = NB_NEVER;
    }
    send_changes(tui);
}

static void *run_tui(void *context)
{
    struct nb_tui *tui = context;
    struct nb_layout *layout = &tui->layout;
    setpriority(PRIO_PROCESS, 0, tui->niceness);
    layout->wants_redraw = true;
    copy_live(tui);
    for (bool has_changed = true;;) {
        if (layout->wants_quit)
            nb_flag_raise(tui->quit_fd);
        if (!tui->terminal->is_raw)
            reacquire_terminal(tui);
        const bool is_shown = tui->terminal->is_raw;
        if (is_shown)
            draw(tui, has_changed);
        struct pollfd fds[SOURCE_COUNT] = {
            [STOP] = {tui->stop_fd, POLLIN, 0},
            [TERMINAL] = {layout->wants_quit || !is_shown ? -1 : tui->terminal->fd,
                          (short)(POLLIN | (tui->size ? POLLOUT : 0)), 0},
            [REFRESH] = {tui->refresh_fd, POLLIN, 0},
            [SIGNAL] = {tui->signal_fd, POLLIN, 0},
            [OUTPUT] = {tui->terminal->output[0], POLLIN, 0}};
        const uint64_t now_ns = nb_clock_now_ns();
        const uint64_t due_ns =
            is_shown ? NB_MIN(tui->escape_ns, tui->output_ns) : now_ns + FOREGROUND_CHECK_NS;
        poll(fds, SOURCE_COUNT, nb_clock_timeout_ms(now_ns, due_ns));
        if (fds[STOP].revents)
            return NULL;
        has_changed = handle_events(tui, fds);
    }
}

/* ---- Called from other threads ---- */

bool nb_tui_open(struct nb_tui *tui, struct nb_terminal *terminal)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGWINCH);
    sigaddset(&signals, SIGCONT);
    sigaddset(&signals, SIGTSTP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    tui->terminal = terminal;
    return (tui->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) >= 0 &&
           (tui->quit_fd = nb_flag_open()) >= 0 && (tui->refresh_fd = nb_flag_open()) >= 0 &&
           (tui->stop_fd = nb_flag_open()) >= 0 && nb_thread_init(&tui->worker, NB_TUI_STACK_SIZE);
}

bool nb_tui_start(struct nb_tui *tui, int niceness)
{
    tui->niceness = niceness;
    nb_terminal_redirect(tui->terminal);
    return nb_thread_start(&tui->worker, run_tui, tui);
}

void nb_tui_refresh(struct nb_tui *tui)
{
    nb_flag_raise(tui->refresh_fd);
}

static void print_scrollback(struct nb_tui *tui)
{
    const struct nb_scrollback *scrollback = &tui->layout.scrollback;
    if (nb_scrollback_lost(scrollback) > 0)
        nb_log("the first %" PRIu64 " lines of output were not kept; redirect it to keep all",
               nb_scrollback_lost(scrollback));
    for (uint32_t i = 0; i < nb_scrollback_count(scrollback); i++) {
        const char *line = nb_scrollback_line(scrollback, i);
        size_t size = nb_text_clean(line, strlen(line), tui->bytes, sizeof(tui->bytes) - 1);
        memcpy(tui->bytes + size, "\n", 2);
        if (!nb_terminal_write(tui->terminal, tui->bytes))
            return;
    }
}

void nb_tui_stop(struct nb_tui *tui)
{
    const int max_reads = 16; /* of 4 KiB each, which empty a pipe of the default size */
    if (!tui->terminal || !tui->terminal->is_active)
        return;
    nb_flag_raise(tui->stop_fd);
    nb_thread_join(&tui->worker);
    for (int i = 0; i < max_reads && read_output(tui); i++)
        continue;
    nb_terminal_release(tui->terminal);
    print_scrollback(tui);
    nb_terminal_deinit(tui->terminal);
}

void nb_tui_close(struct nb_tui *tui)
{
    nb_tui_stop(tui);
    nb_thread_deinit(&tui->worker);
    nb_close(&tui->quit_fd);
    nb_close(&tui->refresh_fd);
    nb_close(&tui->stop_fd);
    nb_close(&tui->signal_fd);
}
