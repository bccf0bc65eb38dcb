#include "os/output_file.h"
#include "unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

TEST(a_write_that_fails_leaves_the_old_file_and_nothing_else)
{
    char folder[] = "writer-XXXXXX";
    char path[64];
    snprintf(path, sizeof(path), "%s/file", mkdtemp(folder));
    struct nb_output_file file;
    struct nb_error error;
    nb_output_file_open(&file, path);
    nb_writer_text(&file.writer, "old");
    assert_true(nb_output_file_commit(&file, &error));

    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5000, limit.rlim_max});
    nb_output_file_open(&file, path);
    for (int i = 0; i < 5000; i++)
        nb_writer_text(&file.writer, "new");
    bool written = nb_output_file_commit(&file, &error);
    setrlimit(RLIMIT_FSIZE, &limit);

    struct stat status;
    assert_false(written);
    assert_contains(error.message, "/file: File too large");
    assert_true(stat(path, &status) == 0 && status.st_size == 3);
    assert_true(unlink(path) == 0 && rmdir(folder) == 0);
}

RUN(T(a_write_that_fails_leaves_the_old_file_and_nothing_else))
