#include "commands/symbfile.h"

#include "os/file.h"
#include "os/memory.h"
#include "os/output_file.h"
#include "symbfile/from_elf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define MEMORY (256 * NB_KIB)

struct extraction {
    struct nb_debug_files debug_files;
    struct nb_fault_guard guard;
    struct nb_symbfile_from_elf maker;
    struct nb_output_file file;
};

static bool is_same_file(int fd, const char *path)
{
    struct stat a;
    struct stat b;
    return fstat(fd, &a) == 0 && stat(path, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool make(struct extraction *extraction, int fd, const struct nb_config *config,
                 struct nb_error *error)
{
    const char *problem =
        nb_symbfile_from_elf_start(&extraction->maker, fd, &extraction->file.writer);
    if (problem)
        return NB_FAIL(error, "cannot use %s: %s; give an unstripped program, or its --debug-dir",
                       config->files[0], problem);
    if (is_same_file(fd, config->symbfile_path))
        return NB_FAIL(error, "%s is the input; choose another --output", config->symbfile_path);
    nb_output_file_open(&extraction->file, config->symbfile_path);
    while (nb_symbfile_from_elf_step(&extraction->maker))
        continue;
    return nb_output_file_commit(&extraction->file, error);
}

static bool extract(int fd, struct nb_arena arena, const struct nb_config *config,
                    struct nb_error *error)
{
    struct extraction *extraction = nb_arena_take(&arena, sizeof(*extraction));
    extraction->debug_files.folders = config->report.debug_folders;
    nb_symbfile_from_elf_init(&extraction->maker, &arena, &extraction->debug_files,
                              &extraction->guard);
    nb_fault_guard_init(&extraction->guard);
    bool made = make(extraction, fd, config, error);
    nb_fault_guard_deinit(&extraction->guard);
    nb_symbfile_from_elf_stop(&extraction->maker);
    return made;
}

bool nb_extract_symbfile(const struct nb_config *config, struct nb_error *error)
{
    struct nb_region region = {0};
    int fd = nb_file_open_regular(AT_FDCWD, config->files[0], 0);
    bool made = fd >= 0 && nb_region_init(&region, MEMORY, 0)
                    ? extract(fd, nb_arena_over(region.start, MEMORY), config, error)
                    : NB_FAIL(error, "cannot read %s: %s; check the path", config->files[0],
                              nb_file_strerror(errno));
    nb_region_deinit(&region);
    nb_close(&fd);
    return made;
}
