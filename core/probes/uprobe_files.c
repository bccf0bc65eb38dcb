#include "probes/uprobe_files.h"

#include "base/text.h"
#include "elf/describe.h"
#include "unwind/arch.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH_SIZE 1024

struct walk {
    const struct nb_uprobe_search *search;
    size_t count;
    bool is_static;    /* true of the last file that was visited */
    uint64_t seen[32]; /* the latest files; an older one that comes again only costs time */
};

static void try_file(struct walk *walk, const char *path, const char *shown_path)
{
    struct stat status;
    struct nb_elf elf;
    int fd = nb_file_open_regular(AT_FDCWD, path, 0);
    bool is_new = fd >= 0 && fstat(fd, &status) == 0;
    uint64_t key = is_new ? status.st_ino ^ (uint64_t)status.st_dev << 40 : 0;
    for (size_t i = 0; i < NB_COUNT(walk->seen); i++)
        is_new &= walk->seen[i] != key;
    if (is_new && nb_elf_read(fd, &elf) && elf.machine == NB_ARCH_NATIVE.machine) {
        walk->seen[walk->count++ % NB_COUNT(walk->seen)] = key;
        walk->is_static = elf.dynsym.size == 0;
        walk->search->visit(walk->search->context, &elf, shown_path);
    }
    nb_close(&fd);
}

/* "c" and "libc" both match libc.so.6, libc-2.31.so, and musl's loader, which is also its libc. */
static bool is_named(const char *path, const char *library)
{
    const char *name = nb_text_basename(path);
    if (!library)
        return true;
    name = strncmp(name, "ld-musl-", 8) == 0 ? "libc.so" : name;
    name += strncmp(name, "lib", 3) == 0 && strncmp(library, "lib", 3) != 0 ? 3 : 0;
    return strncmp(name, library, strlen(library)) == 0 && strchr(".-", name[strlen(library)]);
}

static void try_mapped(struct walk *walk, uint32_t pid)
{
    struct nb_lines lines;
    struct nb_map map;
    char path[PATH_SIZE];
    if (!nb_lines_open(&lines, "/proc/%u/maps", pid))
        return;
    while (nb_procfs_next_map(&lines, &map)) {
        snprintf(path, sizeof(path), "/proc/%u/map_files/%jx-%jx", pid, (uintmax_t)map.start,
                 (uintmax_t)map.end);
        if (access(path, R_OK) != 0)
            snprintf(path, sizeof(path), "/proc/%u/root%s", pid, map.path);
        if (map.inode != 0 && is_named(map.path, walk->search->library))
            try_file(walk, path, map.path);
    }
    nb_lines_close(&lines);
}

static void try_command(struct walk *walk, const char *command)
{
    char path[PATH_SIZE];
    const char *folders = strchr(command, '/') ? "" : getenv("PATH");
    snprintf(path, sizeof(path), "%s", command);
    for (size_t length; folders && *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        snprintf(path, sizeof(path), "%.*s/%s", (int)length, folders, command);
        if (access(path, X_OK) == 0)
            break;
    }
    if (is_named(path, walk->search->library))
        try_file(walk, path, path);
}

static void try_glob(struct walk *walk, const char *name)
{
    static const char *const folders[] = {"/lib",          "/lib64",     "/lib/*-linux-*",
                                          "/usr/lib",      "/usr/lib64", "/usr/lib/*-linux-*",
                                          "/usr/local/lib"};
    for (size_t i = 0; i < NB_COUNT(folders); i++) {
        glob_t found;
        char pattern[PATH_SIZE];
        snprintf(pattern, sizeof(pattern), "%s/%s", folders[i], name);
        if (glob(pattern, 0, NULL, &found) != 0)
            continue;
        for (size_t n = 0; n < found.gl_pathc; n++)
            try_file(walk, found.gl_pathv[n], found.gl_pathv[n]);
        globfree(&found);
    }
}

static void try_installed(struct walk *walk, const char *library)
{
    char name[256];
    snprintf(name, sizeof(name), "%s%s%s", strncmp(library, "lib", 3) == 0 ? "" : "lib", library,
             strstr(library, ".so") ? "*" : "[.-]*");
    try_glob(walk, name);
    if (is_named("libc.so", library))
        try_glob(walk, "ld-musl-*");
}

void nb_uprobe_files_each(const struct nb_uprobe_search *search)
{
    struct walk walk = {.search = search};
    if (search->library && strchr(search->library, '/')) {
        try_file(&walk, search->library, search->library);
    } else if (search->pid) {
        try_mapped(&walk, search->pid);
    } else {
        if (search->command)
            try_command(&walk, search->command);
        if (!walk.is_static || search->library)
            try_installed(&walk, search->library ? search->library : "libc");
    }
}
