#include "process/death_reports.h"

#include "base/text.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define RECORDS_PER_CALL 512
#define KERNEL_PRIORITIES 8 /* a record with a higher one was written by a process */

#define EVENT_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define EXIT_CODE_OFFSET (EVENT_OFFSET + offsetof(struct proc_event, event_data.exit.exit_code))
#define SIGNAL_MASK 0x7f

/* ---- The log ---- */

int nb_kernel_log_open(void)
{
    int fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && lseek(fd, 0, SEEK_END) < 0)
        nb_close(&fd);
    return fd;
}

static uint64_t kib_after(const char *text, const char *key)
{
    uint64_t kib = 0;
    text = strstr(text, key);
    text = text ? text + strlen(key) : "";
    return nb_text_number(&text, 10, &kib) ? kib : 0;
}

/* As in "3,912,5300,-;Out of memory: Killed process 77 (hog) total-vm:9kB, anon-rss:8kB, ...". */
bool nb_kernel_log_parse(const char *record, struct nb_death_report *report)
{
    static const char verb[] = "Killed process ";
    const char *at = strstr(record, verb);
    const char *sizes = at ? strstr(at, ") total-vm:") : NULL;
    uint64_t priority;
    uint64_t pid;
    if (!sizes || !nb_text_number(&record, 10, &priority) || priority >= KERNEL_PRIORITIES)
        return false;
    const bool is_in_cgroup =
        at > record && memmem(record, (size_t)(at - record), "cgroup", strlen("cgroup"));
    at += strlen(verb);
    if (!nb_text_number(&at, 10, &pid) || pid > INT32_MAX || strncmp(at, " (", 2) != 0)
        return false;
    *report =
        (struct nb_death_report){(uint32_t)pid, SIGKILL,
                                 (kib_after(sizes, "anon-rss:") + kib_after(sizes, "file-rss:") +
                                  kib_after(sizes, "shmem-rss:")) *
                                     NB_KIB,
                                 is_in_cgroup, ""};
    nb_text_clean(at + 2, (size_t)(sizes - at - 2), report->name, sizeof(report->name));
    return true;
}

/* EPIPE says that records were overwritten, and EINVAL that one was too long. An old kernel names
 * the cgroup in a record of its own, just before that of the kill. */
bool nb_kernel_log_next_victim(int fd, struct nb_death_report *report)
{
    char record[2 * NB_KIB];
    bool follows_cgroup = false;
    for (int left = RECORDS_PER_CALL; left > 0; left--) {
        const ssize_t size = read(fd, record, sizeof(record) - 1);
        if (size <= 0 && (size == 0 || (errno != EPIPE && errno != EINVAL)))
            break;
        record[NB_MAX(size, 0)] = '\0';
        if (nb_kernel_log_parse(record, report)) {
            report->is_in_cgroup |= follows_cgroup;
            return true;
        }
        follows_cgroup = strstr(record, ";Memory cgroup out of memory: Kill process ") != NULL;
    }
    return false;
}

/* ---- The process connector ---- */

/* The filter keeps forks, execs and ordinary exits from waking the agent. */
int nb_exit_reports_open(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, EVENT_OFFSET + 3),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)PROC_EVENT_EXIT >> 24, 0, 3),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, EXIT_CODE_OFFSET),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, SIGNAL_MASK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    const struct sock_fprog filter = {NB_COUNT(steps), steps};
    const struct sockaddr_nl address = {AF_NETLINK, .nl_groups = CN_IDX_PROC};
    uint8_t request[EVENT_OFFSET + sizeof(uint32_t)];
    memcpy(request, &(struct nlmsghdr){sizeof(request), .nlmsg_type = NLMSG_DONE}, NLMSG_HDRLEN);
    memcpy(request + NLMSG_HDRLEN,
           &(struct cn_msg){{CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof(uint32_t)},
           sizeof(struct cn_msg));
    memcpy(request + EVENT_OFFSET, &(uint32_t){PROC_CN_MCAST_LISTEN}, sizeof(uint32_t));

    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_CONNECTOR);
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) != 0 ||
                    bind(fd, (const struct sockaddr *)&address, sizeof(address)) != 0 ||
                    send(fd, request, sizeof(request), 0) < 0))
        nb_close(&fd);
    return fd;
}

bool nb_exit_reports_next(int fd, struct nb_death_report *report)
{
    uint8_t message[EVENT_OFFSET + sizeof(struct proc_event)] = {0};
    struct sockaddr_nl sender = {0};
    struct proc_event event;
    if (recvfrom(fd, message, sizeof(message), 0, (struct sockaddr *)&sender,
                 &(socklen_t){sizeof(sender)}) <= 0 ||
        sender.nl_pid != 0)
        return false;
    memcpy(&event, message + EVENT_OFFSET, sizeof(event));
    *report = (struct nb_death_report){(uint32_t)event.event_data.exit.process_tgid,
                                       .signal = event.event_data.exit.exit_code & SIGNAL_MASK};
    return true;
}
