#include "process/processes.h"
#include "unit.h"

#include <sys/mman.h>

#define PAGES 24
#define PIDS 40
#define FIRST_PID 0x7f000000 /* above any real one */

static const struct nb_change *pending;

static bool each_pending(void *context, void (*visit)(void *, const struct nb_change *),
                         void *visitor)
{
    (void)context;
    if (pending)
        visit(visitor, pending);
    return true;
}

static enum nb_membership everyone(const void *context, uint32_t pid)
{
    (void)context, (void)pid;
    return NB_MEMBER;
}

static void init(struct nb_processes *table, size_t size)
{
    struct nb_arena arena = test_arena(size);
    pending = NULL;
    nb_processes_init(table, &arena, 1000, NB_FOLLOW_MEMBERS, (struct nb_members){everyone, NULL},
                      (struct nb_services){0}, (struct nb_unread_changes){each_pending, NULL});
}

struct page {
    uint64_t inode, offset;
};

static void change_at_random(struct nb_processes *table, struct page model[PIDS][PAGES])
{
    uint32_t who = pick(PIDS);
    uint32_t parent = (who + 1 + pick(PIDS - 1)) % PIDS;
    uint64_t start = pick(PAGES);
    struct nb_change change = {
        .kind = pick(4) ? NB_CHANGE_MAP : pick(4),
        .pid = FIRST_PID + who,
        .tid = FIRST_PID + who,
        .parent = FIRST_PID + parent,
        .map = {start, start + 1 + pick(PAGES - (uint32_t)start) / 3, pick(99), 1, 1 + pick(9), 0,
                "f"},
    };
    if (change.kind == NB_CHANGE_FORK)
        memcpy(model[who], model[parent], sizeof(model[who]));
    if (change.kind == NB_CHANGE_EXEC)
        memset(model[who], 0, sizeof(model[who]));
    for (uint64_t page = start; change.kind == NB_CHANGE_MAP && page < change.map.end; page++)
        model[who][page] = (struct page){change.map.inode, change.map.offset + page - start};
    nb_processes_apply(table, &change);
}

/* Returns how many pages the table had no answer for. */
static size_t compare(struct nb_processes *table, uint32_t who, const struct page *model)
{
    struct nb_process *process = nb_processes_find(table, FIRST_PID + who);
    size_t unknown = 0;
    for (uint64_t page = 0; page < PAGES; page++) {
        const struct nb_mapping *found =
            process ? nb_processes_locate(table, process, process->pid, page) : NULL;
        unknown += !found && model[page].inode;
        if (found) {
            assert_int_equal(table->executables.entries[found->executable].inode,
                             model[page].inode);
            assert_int_equal(found->offset + page - found->start, model[page].offset);
        }
    }
    return unknown;
}

static size_t run_against_a_model(size_t size)
{
    struct page model[PIDS][PAGES] = {0};
    struct nb_processes table;
    init(&table, size);
    for (uint32_t who = 0; who < PIDS; who++)
        nb_processes_apply(&table, &(struct nb_change){NB_CHANGE_EXEC, .pid = FIRST_PID + who});

    size_t unknown = 0;
    for (int round = 0; round < 8000; round++) {
        change_at_random(&table, model);
        uint32_t who = pick(PIDS);
        unknown += compare(&table, who, model[who]);
    }
    nb_processes_note_gap(&table);
    nb_processes_sweep(&table, 0);
    assert_true(table.count == 0 && table.mapping_count == 0 && table.executables.count == 1);
    nb_processes_deinit(&table);
    return unknown;
}

TEST(with_room_it_knows_every_page)
{
    assert_int_equal(run_against_a_model(512 * NB_KIB), 0);
}

TEST(without_room_it_forgets_but_is_never_wrong)
{
    assert_true(run_against_a_model(6 * NB_KIB) > 0);
}

TEST(a_scan_leaves_out_what_happened_after_the_sample)
{
    struct nb_processes table;
    uint32_t self = (uint32_t)getpid();
    uint64_t here = (uintptr_t)init;
    init(&table, 64 * NB_KIB);
    struct nb_process *process = nb_processes_get(&table, self, self);
    assert_int_equal(nb_processes_locate(&table, process, self, here)->executable,
                     process->program);
    assert_string_equal(table.executables.entries[process->program].name, "process_processes");

    nb_process_table_evict(&table, process);
    pending = &(struct nb_change){NB_CHANGE_MAP, .pid = self, .map = {.start = here, here + 1}};
    process = nb_processes_get(&table, self, self);
    assert_null(nb_processes_locate(&table, process, self, here));
    assert_non_null(nb_processes_locate(&table, process, self, here + 1));

    nb_process_table_evict(&table, process);
    pending = &(struct nb_change){NB_CHANGE_EXEC, .pid = self};
    assert_null(nb_processes_get(&table, self, self));
}

/* Maps a page of a new file as code, at `address` unless that is NULL. */
static void *map_file(void *address, const char *name)
{
    const int fd = memfd_create(name, 0);
    assert_int_equal(ftruncate(fd, 4096), 0);
    void *page =
        mmap(address, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | (address ? MAP_FIXED : 0), fd, 0);
    assert_true(page != MAP_FAILED);
    close(fd);
    return page;
}

static const char *file_at(struct nb_processes *table, struct nb_process *process, void *address)
{
    const struct nb_mapping *found =
        nb_processes_locate(table, process, process->pid, (uintptr_t)address);
    return found ? table->executables.entries[found->executable].name : "";
}

TEST(a_process_is_known_in_a_gap_only_if_it_kept_its_files)
{
    struct nb_processes table;
    const uint32_t self = (uint32_t)getpid();
    void *page = map_file(NULL, "first");
    init(&table, 64 * NB_KIB);
    nb_processes_get(&table, self, self);
    assert_null(nb_processes_find_in_gap(&table, self));
    nb_processes_note_gap(&table);
    struct nb_process *process = nb_processes_find_in_gap(&table, self);
    assert_string_equal(file_at(&table, process, page), "memfd:first");

    map_file(page, "second");
    nb_processes_note_gap(&table);
    assert_null(nb_processes_find_in_gap(&table, self));
    process = nb_processes_get(&table, self, self);
    assert_string_equal(file_at(&table, process, page), "memfd:second");

    munmap(page, 4096);
    nb_processes_note_gap(&table);
    assert_string_equal(file_at(&table, nb_processes_find_in_gap(&table, self), page), "");

    pending = &(struct nb_change){NB_CHANGE_EXEC, .pid = self};
    nb_processes_note_gap(&table);
    assert_null(nb_processes_find_in_gap(&table, self));
    nb_processes_deinit(&table);
}

TEST(nor_if_it_has_ever_replaced_a_file)
{
    struct nb_processes table;
    const uint32_t self = (uint32_t)getpid();
    struct nb_lines lines;
    struct nb_change again = {NB_CHANGE_MAP, .pid = self, .tid = self};
    init(&table, 64 * NB_KIB);
    nb_processes_get(&table, self, self);
    assert_true(nb_procfs_find_map(&lines, self, (uintptr_t)init, &again.map));
    assert_true(nb_processes_apply(&table, &again));
    nb_processes_note_gap(&table);
    assert_null(nb_processes_find_in_gap(&table, self));
    nb_processes_deinit(&table);
}

TEST(files_beyond_the_table_are_opened_when_they_are_sampled)
{
    struct nb_processes table;
    const uint32_t self = (uint32_t)getpid();
    void *pages[60];
    char name[32];
    for (size_t i = 0; i < NB_COUNT(pages); i++) {
        snprintf(name, sizeof(name), "memfd:%zu", i);
        pages[i] = map_file(NULL, name + strlen("memfd:"));
    }
    init(&table, 12 * NB_KIB);
    assert_true(table.executables.gauge.capacity < NB_COUNT(pages) / 2);
    struct nb_process *process = nb_processes_get(&table, self, self);
    for (size_t i = 0; i < NB_COUNT(pages); i++) {
        snprintf(name, sizeof(name), "memfd:%zu", i);
        table.reopen_due_ns = 0;
        assert_string_equal(file_at(&table, process, pages[i]), name);
    }
    assert_int_equal(table.count, 1);

    /* The first files have been closed again by now. */
    table.reopen_due_ns = UINT64_MAX;
    assert_string_equal(file_at(&table, process, pages[NB_COUNT(pages) / 3]), "");
    table.reopen_due_ns = 0;
    pending = &(struct nb_change){NB_CHANGE_MAP, .pid = self, .map = {.start = 0, UINT64_MAX}};
    assert_string_equal(file_at(&table, process, pages[NB_COUNT(pages) / 3]), "");
    nb_processes_deinit(&table);
}

TEST(a_closed_file_is_not_taken_for_another_at_its_address)
{
    struct nb_processes table;
    const uint32_t self = (uint32_t)getpid();
    void *page = map_file(NULL, "first");
    init(&table, 64 * NB_KIB);
    struct nb_process *process = nb_processes_get(&table, self, self);
    struct nb_mapping *mapping =
        (struct nb_mapping *)nb_process_table_locate(&table, process, (uintptr_t)page);
    mapping->executable = nb_closed_file(table.executables.entries[mapping->executable].inode);

    map_file(page, "second");
    assert_string_equal(file_at(&table, process, page), "");
    nb_processes_note_gap(&table);
    assert_null(nb_processes_find_in_gap(&table, self));
    munmap(page, 4096);
    nb_processes_deinit(&table);
}

TEST(no_two_open_files_share_a_serial_across_its_wrap)
{
    struct nb_processes table;
    init(&table, 64 * NB_KIB);
    struct nb_executables *files = &table.executables;
    uint32_t seen = 1U << files->entries[files->vdso].serial;
    files->last_serial = UINT32_MAX - 2;
    for (uint64_t inode = 1; inode < 9; inode++) {
        const struct nb_map map = {.inode = inode, .path = "f"};
        uint32_t serial = files->entries[nb_executables_acquire(files, FIRST_PID, &map, 0)].serial;
        assert_true(serial != 0 && !(seen >> serial % 32 & 1));
        seen |= 1U << serial % 32;
    }
    nb_processes_deinit(&table);
}

TEST(an_exec_is_over_when_the_kernel_has_mapped_its_own_page)
{
    static const char *const pages[] = {"[vdso]", "[sigpage]"};
    struct nb_processes table;
    init(&table, 64 * NB_KIB);
    for (size_t i = 0; i < NB_COUNT(pages); i++) {
        struct nb_change change = {NB_CHANGE_EXEC, .pid = FIRST_PID, .tid = FIRST_PID};
        nb_processes_apply(&table, &change);
        assert_true(nb_processes_find(&table, FIRST_PID)->in_exec);
        change.kind = NB_CHANGE_MAP;
        change.map = (struct nb_map){4096, 8192, .path = pages[i]};
        nb_processes_apply(&table, &change);
        assert_false(nb_processes_find(&table, FIRST_PID)->in_exec);
    }
    nb_processes_deinit(&table);
}

RUN(T(an_exec_is_over_when_the_kernel_has_mapped_its_own_page),
    T(a_closed_file_is_not_taken_for_another_at_its_address),
    T(a_process_is_known_in_a_gap_only_if_it_kept_its_files), T(nor_if_it_has_ever_replaced_a_file),
    T(files_beyond_the_table_are_opened_when_they_are_sampled),
    T(no_two_open_files_share_a_serial_across_its_wrap), T(with_room_it_knows_every_page),
    T(without_room_it_forgets_but_is_never_wrong),
    T(a_scan_leaves_out_what_happened_after_the_sample))
