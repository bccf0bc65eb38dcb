#include "python/python.h"

#include "base/hash_index.h"
#include "python/line_table.h"
#include "python/recognize.h"

#define FIXED_SIZE offsetof(struct nb_python_frame, text)
#define CUT_MARK "..."

/* In bytes. It bounds the time that one frame can take. */
#define LINE_TABLE_LIMIT (256 * NB_KIB)

_Static_assert(sizeof(CUT_MARK) + (size_t)2 * NB_PYTHON_STRING_LIMIT <= NB_NAME_SIZE,
               "UTF-8 is at most twice as long");

static void relocate(struct nb_runtime *runtime, uint64_t bias)
{
    runtime->for_kernel.python.runtime += bias;
    runtime->for_kernel.python.code_type += bias;
}

/* ---- Names ---- */

/* Python keeps a path's bytes that are not UTF-8 as the characters from U+DC80 on. */
static char *put_utf8(char *text, uint32_t character)
{
    if (character < 0x80 || character - 0xdc80 < 0x80) {
        *text = (char)(character ? character : '?');
        return text + 1;
    }
    const unsigned more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *text++ = (char)(0xff80U >> more | (character >> 6 * more & 0x3f));
    for (unsigned left = more; left > 0; left--)
        *text++ = (char)(0x80 | (character >> 6 * (left - 1) & 0x3f));
    return text;
}

static bool read_string(struct nb_cursor *record, struct nb_python_string string,
                        char text[NB_NAME_SIZE])
{
    const uint8_t *bytes = nb_cursor_view(record, string.size);
    if (!bytes || string.size > NB_PYTHON_STRING_LIMIT ||
        (string.width != 1 && string.width != 2 && string.width != 4))
        return false;
    text = stpcpy(text, string.is_cut ? CUT_MARK : "");
    for (size_t at = 0; at + string.width <= string.size; at += string.width) {
        if (string.width == 1 && bytes[at] - 1U < 0x7f)
            *text++ = (char)bytes[at];
        else
            text = put_utf8(text, (uint32_t)nb_little_endian(bytes + at, string.width));
    }
    *text = '\0';
    return true;
}

/* From 3.13 on, a constructor may be called through a frame that tracebacks hide too. */
static bool is_hidden(const struct nb_interpreted_frame *frame)
{
    return frame->has_names && strcmp(frame->path, "__init__") == 0;
}

static bool read_frame(struct nb_cursor record, struct nb_interpreted_frame *frame)
{
    struct nb_python_frame sent;
    nb_cursor_read(&record, &sent, FIXED_SIZE);
    frame->has_names = read_string(&record, sent.name, frame->name) &&
                       read_string(&record, sent.path, frame->path);
    frame->is_hidden = is_hidden(frame);
    frame->native_address = sent.native_address;
    frame->key = (uint64_t)nb_hash(&sent.code, offsetof(struct nb_python_frame, instruction) -
                                                   offsetof(struct nb_python_frame, code))
                     << 32 |
                 (uint32_t)sent.code;
    frame->instruction = sent.instruction;
    return !record.failed;
}

/* ---- Reading a code object later ---- */

struct code {
    const struct nb_python_layout *layout;
    struct nb_python_frame sent;
    struct nb_cursor memory;
    uint8_t buffer[512];
};

static uint64_t number_at(struct code *code, uint64_t address, size_t size)
{
    code->memory.offset = address;
    return nb_cursor_le(&code->memory, size);
}

/* Returns what memory has now. The cursor fails if the BPF program saw something else. */
static uint64_t check_number(struct code *code, uint64_t address, size_t size, uint64_t seen)
{
    const uint64_t number = number_at(code, address, size);
    code->memory.failed |= seen != 0 && number != seen;
    return number;
}

/* Fills in what the BPF program could not read. False if the code object has been freed since. */
static bool open_code(struct code *code, const struct nb_runtime *runtime, struct nb_cursor record,
                      struct nb_source memory)
{
    const struct nb_python_layout *layout = code->layout = &runtime->for_kernel.python.layout;
    struct nb_python_frame *sent = &code->sent;
    const size_t word = layout->word_size;
    nb_cursor_read(&record, sent, FIXED_SIZE);
    code->memory = nb_cursor_open(memory, 0, INT64_MAX, code->buffer, sizeof(code->buffer));
    check_number(code, sent->code + layout->object_type, word,
                 runtime->for_kernel.python.code_type);
    sent->first_line =
        (uint32_t)check_number(code, sent->code + layout->code_first_line, 4, sent->first_line);
    sent->name_address =
        check_number(code, sent->code + layout->code_name, word, sent->name_address);
    sent->path_address =
        check_number(code, sent->code + layout->code_path, word, sent->path_address);
    sent->lines_address =
        check_number(code, sent->code + layout->code_lines, word, sent->lines_address);
    return !code->memory.failed;
}

/* Does what copy_string does in bpf/python.h. */
static bool find_string(struct code *code, uint64_t address, char text[NB_NAME_SIZE])
{
    const struct nb_python_layout *layout = code->layout;
    uint8_t bytes[NB_PYTHON_STRING_LIMIT];
    const uint64_t length = number_at(code, address + layout->string_length, layout->word_size);
    const uint64_t state = number_at(code, address + layout->string_state, 4);
    const uint8_t width = state >> layout->kind_bit & 7;
    const uint64_t data = !(state >> layout->compact_bit & 1)
                              ? number_at(code, address + layout->compact_data, layout->word_size)
                              : address + (state >> layout->ascii_bit & 1 ? layout->ascii_data
                                                                          : layout->compact_data);
    const struct nb_python_string string = {(uint8_t)NB_MIN(length * width, sizeof(bytes)), width,
                                            length * width > sizeof(bytes), 0};
    code->memory.offset = data + length * width - string.size;
    nb_cursor_read(&code->memory, bytes, string.size);
    struct nb_cursor copy = nb_cursor_over(bytes, string.size);
    return !code->memory.failed && read_string(&copy, string, text);
}

/* Making an object touches its page. So these names are not those of code that comes and goes. */
static bool find_names(const struct nb_runtime *runtime, struct nb_cursor record,
                       struct nb_source memory, struct nb_interpreted_frame *frame)
{
    struct code code;
    frame->has_names = open_code(&code, runtime, record, memory) &&
                       find_string(&code, code.sent.name_address, frame->name) &&
                       find_string(&code, code.sent.path_address, frame->path);
    frame->is_hidden = is_hidden(frame);
    return frame->has_names;
}

static uint32_t find_line(const struct nb_runtime *runtime, struct nb_cursor record,
                          struct nb_source memory)
{
    struct code code;
    if (!open_code(&code, runtime, record, memory))
        return 0;
    const struct nb_python_layout *layout = code.layout;
    const struct nb_python_frame *sent = &code.sent;
    const uint32_t offset = layout->minor == 9    ? sent->instruction
                            : layout->minor == 10 ? 2 * sent->instruction
                                                  : sent->instruction - (uint32_t)sent->code -
                                                        layout->code_instructions;
    if (offset > INT32_MAX) /* the function has not begun */
        return sent->first_line;

    const uint64_t size =
        number_at(&code, sent->lines_address + layout->bytes_size, layout->word_size);
    const uint64_t start = sent->lines_address + layout->bytes_data;
    /* What follows a short table is not part of it, and may have changed. */
    for (uint64_t at = 0; at < NB_MIN(size, sizeof(sent->lines_start)); at += 8) {
        const size_t part = (size_t)NB_MIN(size - at, 8);
        check_number(&code, start + at, part,
                     sent->lines_start[at / 8] & UINT64_MAX >> 8 * (8 - part));
    }
    if (size > LINE_TABLE_LIMIT || code.memory.failed)
        return 0;
    code.memory.offset = start;
    code.memory.end = start + size;
    return nb_python_line(layout->minor, &code.memory, sent->first_line, offset);
}

const struct nb_interpreter nb_python = {
    "Python", "python",   NB_FRAME_PYTHON, nb_python_recognize,
    relocate, read_frame, find_names,      find_line,
};
