#include "process/death_reports.h"
#include "unit.h"

#define SIZES "total-vm:14416kB, anon-rss:12140kB, file-rss:4kB, shmem-rss:676kB"

TEST(the_kernels_lines_about_victims)
{
    struct nb_death_report report;
    assert_true(nb_kernel_log_parse(
        "3,412,13694615,-;Memory cgroup out of memory: Killed process 181 (a (b) c) " SIZES
        ", UID:0\n",
        &report));
    assert_true(report.pid == 181 && report.is_in_cgroup &&
                report.resident_bytes == 12820 * NB_KIB);
    assert_string_equal(report.name, "a (b) c");
    assert_true(nb_kernel_log_parse("3,7,9,-;Killed process 7 (cgroup) " SIZES "\n",
                                    &report)); /* as in Linux 4.9 */
    assert_false(report.is_in_cgroup);
}

TEST(other_lines_and_those_that_a_process_has_written)
{
    struct nb_death_report report;
    assert_false(
        nb_kernel_log_parse("11,7,9,-;Out of memory: Killed process 7 (a) " SIZES "\n", &report));
    assert_false(
        nb_kernel_log_parse("4,7,9,-;Killed process  invoked oom-killer: order=0\n", &report));
    assert_false(nb_kernel_log_parse("3,7,9,-;Killed process 7) total-vm:1kB\n", &report));
}

RUN(T(the_kernels_lines_about_victims), T(other_lines_and_those_that_a_process_has_written))
