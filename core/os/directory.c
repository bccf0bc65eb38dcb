#include "os/directory.h"

#include "os/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's struct linux_dirent64. */
struct entry {
    uint64_t inode, offset;
    uint16_t size;
    uint8_t type;
    char name[];
};

bool nb_directory_open(struct nb_directory *entries, int folder, const char *path)
{
    *entries =
        (struct nb_directory){.fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    return entries->fd >= 0;
}

const char *nb_directory_next(struct nb_directory *entries)
{
    for (;;) {
        if (entries->next == entries->end) {
            long size =
                syscall(SYS_getdents64, entries->fd, entries->buffer, sizeof(entries->buffer));
            if (size <= 0)
                return NULL;
            entries->next = 0;
            entries->end = (size_t)size;
        }
        const struct entry *entry = (const struct entry *)(entries->buffer + entries->next);
        entries->next += entry->size;
        entries->is_folder = entry->type == DT_DIR || entry->type == DT_UNKNOWN;
        if (strcmp(entry->name, ".") != 0 && strcmp(entry->name, "..") != 0)
            return entry->name;
    }
}

void nb_directory_close(struct nb_directory *entries)
{
    nb_close(&entries->fd);
}
