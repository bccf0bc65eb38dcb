#include "lines.h"

#include "base/text.h"
#include "dwarf.h"
#include "list.h"
#include "os/file.h"
#include "symbolize/debug_file.h"
#include "symbolize/demangle.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define PATH_SIZE 1024

struct frame {
    char *function, *file;
    uint32_t line;
};

struct question {
    struct nb_build_id id;
    uint64_t address;
    size_t number;
    bool has_file;
    NB_LIST(struct frame) frames; /* by depth of inlining */
};

struct lookup {
    NB_LIST(struct question) questions; /* by build id and address */
    struct nb_build_id id;              /* of the file that is being read */
    struct nb_fault_guard guard;
};

static int compare_questions(const void *left, const void *right)
{
    const struct question *a = left;
    const struct question *b = right;
    const int order = a->id.size != b->id.size ? NB_COMPARE(a->id.size, b->id.size)
                                               : memcmp(a->id.bytes, b->id.bytes, a->id.size);
    return order ? order : NB_COMPARE(a->address, b->address);
}

/* Returns how many questions come before an address in the current file. */
static size_t count_before(const struct lookup *lookup, uint64_t address)
{
    const struct question key = {lookup->id, .address = address};
    size_t low = 0;
    for (size_t high = lookup->questions.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare_questions(&lookup->questions.items[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void set_place(struct frame *frame, const char *file, uint32_t line)
{
    char text[PATH_SIZE];
    nb_text_clean(file ? file : "", file ? strlen(file) : 0, text, sizeof(text));
    free(frame->file);
    frame->file = nb_check_alloc(strdup(text));
    frame->line = line;
}

/* A range comes before those that are inlined into it, and each of those gives its caller's line.
 */
static void add_frame(struct lookup *lookup, struct question *question,
                      const struct nb_range *range)
{
    char name[NB_NAME_SIZE];
    uint32_t line = 0;
    if (range->depth != question->frames.count)
        return;
    for (size_t i = 0;
         i < range->line_count && range->start + range->lines[i].offset <= question->address; i++)
        line = range->lines[i].number;
    if (range->depth > 0)
        set_place(&question->frames.items[range->depth - 1], range->call_file, range->call_line);
    nb_readable_name(&lookup->guard,
                     range->function && range->function[0] ? range->function : "[unknown]", name);
    NB_APPEND(question->frames) = (struct frame){.function = nb_check_alloc(strdup(name))};
    set_place(&question->frames.items[range->depth], range->file, line);
}

static void visit_range(void *context, const struct nb_range *range)
{
    struct lookup *lookup = context;
    for (size_t i = count_before(lookup, range->start),
                end = count_before(lookup, range->start + range->length);
         i < end; i++)
        add_frame(lookup, &lookup->questions.items[i], range);
}

static void read_file(void *context, const char *path)
{
    struct lookup *lookup = context;
    struct nb_object object;
    int fd = nb_file_open_regular(AT_FDCWD, path, 0);
    lookup->id = fd >= 0 ? nb_build_id_of(fd) : (struct nb_build_id){0};
    nb_close(&fd);
    const size_t first = count_before(lookup, 0);
    if (first == count_before(lookup, UINT64_MAX) || lookup->questions.items[first].has_file ||
        !nb_object_init(&object, path, &(struct nb_error){0}))
        return;
    if (nb_object_richness(&object) == NB_RICHNESS_DWARF) {
        lookup->questions.items[first].has_file = true;
        if (!nb_dwarf_each(&object, visit_range, lookup))
            nb_log("the DWARF of %s is corrupt, so some of its lines are missing", path);
    }
    nb_object_deinit(&object);
}

static bool read_questions(struct lookup *lookup)
{
    char line[256];
    while (fgets(line, sizeof(line), stdin)) {
        struct question question = {.number = lookup->questions.count};
        char *rest = line;
        const char *id = strsep(&rest, " ");
        const char *address = rest ? rest : "";
        if (!nb_build_id_from_hex(id, &question.id) ||
            !nb_text_number(&address, 16, &question.address))
            return false;
        NB_APPEND(lookup->questions) = question;
    }
    NB_SORT(lookup->questions, compare_questions);
    return true;
}

static void write_answer(struct question *question)
{
    for (size_t i = 0; i < question->frames.count; i++) {
        const struct frame *frame = &question->frames.items[i];
        printf("%zu\t%u\t%s\t%s\n", question->number, frame->line, frame->function, frame->file);
        free(frame->function);
        free(frame->file);
    }
    free(question->frames.items);
}

int nb_lines_command(const char *const *folders)
{
    struct lookup lookup = {0};
    const bool is_read = read_questions(&lookup);
    if (!is_read)
        nb_log("line %zu is not a build id and an address, both in hex",
               lookup.questions.count + 1);
    nb_fault_guard_init(&lookup.guard);
    for (; is_read && *folders; folders++)
        nb_debug_folder_each(*folders, read_file, &lookup);
    nb_fault_guard_deinit(&lookup.guard);
    for (size_t i = 0; i < lookup.questions.count; i++)
        write_answer(&lookup.questions.items[i]);
    free(lookup.questions.items);
    return is_read && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
