#include "os/procfs.h"
#include "unit.h"

#include <sys/sysmacros.h>

TEST(an_overlong_line_is_skipped_and_an_unfinished_one_is_not)
{
    static char contents[20000];
    snprintf(contents, sizeof(contents), "first\n%015000d\n\nlast", 0);
    struct nb_lines lines;
    assert_true(nb_lines_open(&lines, "%s", test_file(contents)));
    assert_string_equal(nb_lines_next(&lines), "first");
    assert_string_equal(nb_lines_next(&lines), "");
    assert_string_equal(nb_lines_next(&lines), "last");
    assert_null(nb_lines_next(&lines));
}

TEST(only_executable_maps_are_listed)
{
    struct nb_lines lines;
    struct nb_map map;
    assert_true(nb_lines_open(&lines, "%s",
                              test_file("1000-2000 r--p 00000000 fe:01 7    /bin/a\n"
                                        "2000-5000 r-xp 00001000 103:02 7   /a b (deleted)\n"
                                        "9000-a000 rwxp 00000000 00:00 0 \n")));
    assert_true(nb_procfs_next_map(&lines, &map));
    assert_true(map.start == 0x2000 && map.end == 0x5000 && map.offset == 0x1000);
    assert_true(map.device == makedev(0x103, 2) && map.inode == 7);
    assert_string_equal(map.path, "/a b (deleted)");
    assert_true(nb_procfs_next_map(&lines, &map));
    assert_string_equal(map.path, "");
    assert_false(nb_procfs_next_map(&lines, &map));
}

TEST(lists_of_cpus)
{
    struct nb_cpus cpus;
    assert_true(nb_cpus_parse("0-2,5,7-8", &cpus));
    assert_int_equal(cpus.count, 6);
    assert_memory_equal(cpus.ids, ((uint16_t[]){0, 1, 2, 5, 7, 8}), 12);
    assert_true(nb_cpus_parse("0-1023", &cpus));
    const char *const bad[] = {"", "1-", "3-1", "0,", "0-1024", "0 1"};
    for (size_t i = 0; i < NB_COUNT(bad); i++)
        assert_false(nb_cpus_parse(bad[i], &cpus));
}

RUN(T(an_overlong_line_is_skipped_and_an_unfinished_one_is_not), T(only_executable_maps_are_listed),
    T(lists_of_cpus))
