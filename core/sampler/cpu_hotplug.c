#include "sampler/cpu_hotplug.h"

#include "base/text.h"
#include "os/file.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/netlink.h>

int nb_hotplug_open(void)
{
    const int queue_size = 8 * NB_KIB;
    struct sockaddr_nl from_kernel = {.nl_family = AF_NETLINK, .nl_groups = 1};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &queue_size, sizeof(queue_size)) != 0 ||
                    bind(fd, (struct sockaddr *)&from_kernel, sizeof(from_kernel)) != 0))
        nb_close(&fd);
    return fd;
}

bool nb_hotplug_next(int fd, uint32_t *cpu)
{
    static const char subject[] = "line@/devices/system/cpu/cpu"; /* after "on" or "off" */
    for (;;) {
        char message[64] = "";
        if (recv(fd, message, sizeof(message) - 1, 0) < 0 && errno != ENOBUFS)
            return false;
        const char *at = strstr(message, subject);
        uint64_t number;
        if (at && (at += strlen(subject), nb_text_number(&at, 10, &number)) && *at == '\0') {
            *cpu = (uint32_t)number;
            return true;
        }
    }
}
