#include "render/folded_reader.h"

#include "base/text.h"
#include "render/formats.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define TOTAL_LIMIT 9e18 /* for the sum of the scaled counts; just under INT64_MAX */

void nb_folded_reader_start(struct nb_folded_reader *reader, struct nb_call_tree *tree,
                            struct nb_call_tree *second)
{
    reader->trees[0] = tree;
    reader->trees[1] = second;
    reader->has_one_count = false;
    reader->first_with_two_counts = 0;
    reader->line_number = 1;
    reader->size = 0;
    reader->follows_return = false;
}

static bool fail(const struct nb_folded_reader *reader, const char *cause, struct nb_error *error)
{
    return NB_FAIL(error, "line %" PRIu64 " %s", reader->line_number, cause);
}

/* Returns the count multiplied by NB_FOLDED_UNIT, or a negative number if `text` is not a count. */
static double parse_count(const char *text)
{
    char *end;
    if (nb_text_digit(*text) >= 10 || text[strspn(text, "0123456789.eE+-")] != '\0')
        return -1;
    double count = strtod(text, &end);
    return *end == '\0' ? count * NB_FOLDED_UNIT : -1;
}

/* Cuts the last word off a trimmed line, and returns it. NULL if the line has only one word. */
static char *cut_last_word(char *line)
{
    for (char *at = line + strlen(line); at-- > line;) {
        bool is_no_break = at > line && strncmp(at - 1, "\xc2\xa0", 2) == 0;
        if (*at == ' ' || *at == '\t' || is_no_break) {
            at[-is_no_break] = '\0';
            return at + 1;
        }
    }
    return NULL;
}

struct nb_call_tree_name nb_folded_name(char *raw, char text[NB_NAME_SIZE])
{
    const size_t suffix = strlen(NB_KERNEL_SUFFIX);
    raw = nb_text_trim(raw);
    size_t size = strlen(raw);
    bool is_kernel = size > suffix && strcmp(raw + size - suffix, NB_KERNEL_SUFFIX) == 0;
    nb_text_clean_name(raw, size - (is_kernel ? suffix : 0), text, NB_NAME_SIZE);
    for (enum nb_frame_kind mark = NB_FRAME_ANONYMOUS; mark <= NB_FRAME_DROPPED; mark++) {
        if (strcmp(raw, nb_frame_mark_name(mark)) == 0)
            return (struct nb_call_tree_name){text, NB_FUNCTION_MARK, NB_FILE_NONE, 0};
    }
    return (struct nb_call_tree_name){size ? text : "[unnamed]",
                                      is_kernel ? NB_FUNCTION_KERNEL : NB_FUNCTION_NATIVE,
                                      NB_FILE_NONE, 0};
}

/* Parses from the leaf outwards, since a stack that is too deep keeps its innermost frames. */
static void add_stack(struct nb_folded_reader *reader, char *stack, const uint64_t counts[2])
{
    struct nb_call_tree_name path[NB_FRAME_LIMIT];
    size_t first = NB_FRAME_LIMIT;
    for (char *cut = stack; cut && first-- > 0;) {
        if ((cut = strrchr(stack, ';')))
            *cut = '\0';
        path[first] = nb_folded_name(cut ? cut + 1 : stack, reader->names[first]);
        if (cut && first == 0) {
            path[0] = (struct nb_call_tree_name){nb_frame_mark_name(NB_FRAME_TRUNCATED),
                                                 NB_FUNCTION_MARK, NB_FILE_NONE, 0};
            break;
        }
    }
    if (path[first].kind == NB_FUNCTION_NATIVE) /* keeps a root apart from a function of its name */
        path[first].kind = NB_FUNCTION_GROUP;
    for (size_t i = 0; i < NB_COUNT(reader->trees); i++) {
        if (counts[i] > 0)
            nb_call_tree_add(reader->trees[i], path + first, NB_FRAME_LIMIT - first, counts[i]);
    }
}

/* True if the word before a line's count may be a count too, and not the end of a frame's
 * name. `rest` is the line without its count. If the count follows a tab, that word must
 * follow one too. */
static bool may_hold_count(const char *rest, bool count_follows_tab)
{
    const char *word = rest + strlen(rest);
    while (word > rest && !isblank((uint8_t)word[-1]))
        word--;
    const char *end = word; /* of the stack */
    while (end > rest && isblank((uint8_t)end[-1]))
        end--;
    return end > rest && end[-1] != ';' && parse_count(word) >= 0 &&
           (!count_follows_tab || word[-1] == '\t');
}

/* Cuts the last count off `line`. */
static bool cut_count(struct nb_folded_reader *reader, char *line, size_t column, uint64_t *units,
                      struct nb_error *error)
{
    const char *word = cut_last_word(line);
    double count = word ? parse_count(word) : -1;
    if (count < 0 && reader->trees[1])
        return fail(reader,
                    "does not end in two counts; diff takes two profiles, or one with lines such "
                    "as 'main;work 42 57'",
                    error);
    if (count < 0)
        return fail(reader, "does not end in a count; write it as in 'main;work 42'", error);
    if (count + (double)reader->trees[column]->samples > TOTAL_LIMIT)
        return fail(reader, "takes the total past 9e15; use a larger unit", error);
    if (count > 0 && count < 0.5)
        return fail(reader, "has a count under 0.001; use a smaller unit", error);
    *units = (uint64_t)(count + 0.5);
    nb_text_trim(line);
    return true;
}

static bool parse_line(struct nb_folded_reader *reader, struct nb_error *error)
{
    reader->line[reader->size] = '\0';
    reader->size = 0;
    char *line = nb_text_trim(reader->line);
    if (line[0] == '\0' || (line[0] == '#' && (line[1] == ' ' || !strchr(line, ';'))))
        return true;
    const char *tab = strrchr(line, '\t');
    const bool count_follows_tab = tab && parse_count(tab + 1) >= 0;
    uint64_t counts[2] = {0, 0};
    for (size_t column = reader->trees[1] ? 2 : 1; column-- > 0;) {
        if (!cut_count(reader, line, column, &counts[column], error))
            return false;
    }
    if (!may_hold_count(line, count_follows_tab))
        reader->has_one_count = true;
    else if (!reader->first_with_two_counts)
        reader->first_with_two_counts = reader->line_number;
    add_stack(reader, line, counts);
    return true;
}

bool nb_folded_reader_feed(struct nb_folded_reader *reader, const char *bytes, size_t size,
                           struct nb_error *error)
{
    for (const char *at = bytes; at < bytes + size; at++) {
        bool is_lf_of_crlf = *at == '\n' && reader->follows_return;
        reader->follows_return = *at == '\r';
        if (*at == '\0')
            return fail(reader, "is not plain text; give folded stacks, saved as UTF-8", error);
        if (*at != '\r' && *at != '\n') {
            if (reader->size == NB_FOLDED_LINE_LIMIT)
                return fail(reader, "is over 1 MiB long; give one stack to a line", error);
            reader->line[reader->size++] = *at;
        } else if (!is_lf_of_crlf) {
            if (!parse_line(reader, error))
                return false;
            reader->line_number++;
        }
    }
    return true;
}

bool nb_folded_reader_finish(struct nb_folded_reader *reader, struct nb_error *error)
{
    if (!parse_line(reader, error))
        return false;
    if (reader->trees[1] || reader->has_one_count || !reader->first_with_two_counts)
        return true;
    return NB_FAIL(error,
                   "line %" PRIu64
                   " and all after it end in two counts, as difffolded writes them; "
                   "give diff this file alone or, if the first number belongs to a name, put a "
                   "tab before the count",
                   reader->first_with_two_counts);
}
