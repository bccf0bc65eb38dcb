#include "compress/xz.h"

#include <assert.h>

#define STREAM_HEADER_SIZE 12
#define FILTER_LZMA2 0x21

#define STATE_COUNT 12
#define LITERAL_STATES 7 /* the states below this follow a literal */
#define POSITION_LIMIT 16
#define LITERAL_CODER_SIZE 0x300
#define FIRST_ALIGNED_SLOT 14

/* Each number in these structs is the chance that a bit is 0, in 2,048ths. */
struct length_model {
    uint16_t is_long, is_longer;
    uint16_t low[POSITION_LIMIT][8], middle[POSITION_LIMIT][8], high[256];
};

struct model {
    uint16_t is_match[STATE_COUNT][POSITION_LIMIT], is_long_repeat[STATE_COUNT][POSITION_LIMIT];
    uint16_t is_repeat[STATE_COUNT], is_older[3][STATE_COUNT];
    uint16_t slots[4][64], near[128], aligned[16];
    struct length_model match_length, repeat_length;
};

struct decoder {
    struct nb_cursor *input;
    uint32_t range, code;

    /* The output grows from the start of the memory. The literals' chances are at its end. */
    uint8_t *output, *memory_end;
    uint16_t *literals;
    size_t size, history_start;

    uint8_t context_bits, literal_position_bits, position_bits;
    uint8_t state;
    uint32_t distances[4]; /* of the latest matches, less one */
    struct model *model;
};

/* ---- The range decoder ---- */

static void normalize(struct decoder *decoder)
{
    if (decoder->range < 1U << 24) {
        decoder->range <<= 8;
        decoder->code = decoder->code << 8 | nb_cursor_u8(decoder->input);
    }
}

static unsigned read_bit(struct decoder *decoder, uint16_t *chance)
{
    const uint32_t bound = (decoder->range >> 11) * *chance;
    const unsigned bit = decoder->code >= bound;
    decoder->code -= bit ? bound : 0;
    decoder->range = bit ? decoder->range - bound : bound;
    *chance = (uint16_t)(bit ? *chance - (*chance >> 5) : *chance + ((2048 - *chance) >> 5));
    normalize(decoder);
    return bit;
}

/* The chances form a binary tree, whose root has index 1. */
static uint32_t read_tree(struct decoder *decoder, uint16_t *chances, unsigned bits)
{
    uint32_t node = 1;
    while (node < 1U << bits)
        node = node << 1 | read_bit(decoder, &chances[node]);
    return node - (1U << bits);
}

static uint32_t read_tree_low_bit_first(struct decoder *decoder, uint16_t *chances, unsigned bits)
{
    const uint32_t forwards = read_tree(decoder, chances, bits);
    uint32_t value = 0;
    for (unsigned i = 0; i < bits; i++)
        value = value << 1 | (forwards >> i & 1);
    return value;
}

static uint32_t read_plain_bits(struct decoder *decoder, unsigned bits)
{
    uint32_t value = 0;
    for (; bits > 0; bits--) {
        decoder->range >>= 1;
        const unsigned bit = decoder->code >= decoder->range;
        decoder->code -= bit ? decoder->range : 0;
        value = value << 1 | bit;
        normalize(decoder);
    }
    return value;
}

/* ---- LZMA ---- */

static size_t position_of(const struct decoder *decoder, unsigned bits)
{
    return (decoder->size - decoder->history_start) & ((1U << bits) - 1);
}

/* `distance` is 0 for the last byte. */
static uint8_t earlier_byte(const struct decoder *decoder, uint32_t distance)
{
    return distance < decoder->size - decoder->history_start
               ? decoder->output[decoder->size - distance - 1]
               : 0;
}

/* After a match, the bits are coded against the byte that would have continued it, until one
 * differs. */
static void read_literal(struct decoder *decoder)
{
    const size_t context = position_of(decoder, decoder->literal_position_bits)
                               << decoder->context_bits |
                           (size_t)earlier_byte(decoder, 0) >> (8 - decoder->context_bits);
    uint16_t *chances = decoder->literals + LITERAL_CODER_SIZE * context;
    const unsigned expected = earlier_byte(decoder, decoder->distances[0]);
    bool agrees = decoder->state >= LITERAL_STATES;
    unsigned node = 1;
    for (int place = 7; place >= 0; place--) {
        const unsigned expected_bit = expected >> place & 1;
        const unsigned bit =
            read_bit(decoder, &chances[node + (agrees ? (1 + expected_bit) << 8 : 0)]);
        agrees &= bit == expected_bit;
        node = node << 1 | bit;
    }
    decoder->output[decoder->size++] = (uint8_t)node;
    decoder->state = decoder->state < 4 ? 0 : decoder->state - (decoder->state < 10 ? 3 : 6);
}

static uint32_t read_length(struct decoder *decoder, struct length_model *model, size_t position)
{
    if (!read_bit(decoder, &model->is_long))
        return 2 + read_tree(decoder, model->low[position], 3);
    return read_bit(decoder, &model->is_longer)
               ? 18 + read_tree(decoder, model->high, 8)
               : 10 + read_tree(decoder, model->middle[position], 3);
}

/* A slot gives the distance's two highest bits, and how many follow. */
static uint32_t read_distance(struct decoder *decoder, uint32_t length)
{
    struct model *model = decoder->model;
    const uint32_t slot = read_tree(decoder, model->slots[NB_MIN(length - 2, 3)], 6);
    if (slot < 4)
        return slot;
    const unsigned bits = slot / 2 - 1;
    const uint32_t high = (2 | (slot & 1)) << bits;
    if (slot < FIRST_ALIGNED_SLOT)
        return high + read_tree_low_bit_first(decoder, model->near + high - slot, bits);
    const uint32_t middle = read_plain_bits(decoder, bits - 4) << 4;
    return high + middle + read_tree_low_bit_first(decoder, model->aligned, 4);
}

/* Returns the match's length, and moves its distance to the front of the latest. */
static uint32_t read_match(struct decoder *decoder, size_t position)
{
    struct model *model = decoder->model;
    const uint8_t state = decoder->state;
    const bool follows_literal = state < LITERAL_STATES;
    const bool is_repeat = read_bit(decoder, &model->is_repeat[state]);
    size_t age = is_repeat ? 0 : 3;
    while (age < 3 && read_bit(decoder, &model->is_older[age][state]))
        age++;
    if (age == 0 && !read_bit(decoder, &model->is_long_repeat[state][position])) {
        decoder->state = follows_literal ? 9 : 11;
        return 1;
    }
    decoder->state = (uint8_t)((follows_literal ? 7 : 10) + is_repeat);
    const uint32_t length =
        read_length(decoder, is_repeat ? &model->repeat_length : &model->match_length, position);
    const uint32_t distance = is_repeat ? decoder->distances[age] : read_distance(decoder, length);
    memmove(decoder->distances + 1, decoder->distances, age * sizeof(*decoder->distances));
    decoder->distances[0] = distance;
    return length;
}

static bool read_lzma(struct decoder *decoder, size_t end)
{
    assert(decoder->model);
    nb_cursor_skip(decoder->input, 1);
    decoder->code = nb_cursor_be(decoder->input, 4);
    decoder->range = UINT32_MAX;
    while (decoder->size < end && !decoder->input->failed) {
        const size_t position = position_of(decoder, decoder->position_bits);
        if (!read_bit(decoder, &decoder->model->is_match[decoder->state][position])) {
            read_literal(decoder);
            continue;
        }
        uint32_t length = read_match(decoder, position);
        if (length > end - decoder->size ||
            decoder->distances[0] >= decoder->size - decoder->history_start)
            return false;
        for (; length > 0; length--, decoder->size++)
            decoder->output[decoder->size] = earlier_byte(decoder, decoder->distances[0]);
    }
    return decoder->code == 0; /* the encoder ends so, which makes this a check of the chunk */
}

/* ---- LZMA2 ---- */

static bool read_properties(struct decoder *decoder)
{
    const uint8_t packed = nb_cursor_u8(decoder->input);
    decoder->context_bits = packed % 9;
    decoder->literal_position_bits = packed / 9 % 5;
    decoder->position_bits = packed / 45;
    const unsigned bits = decoder->context_bits + decoder->literal_position_bits;
    const size_t size = sizeof(struct model) + (LITERAL_CODER_SIZE * sizeof(uint16_t) << bits);
    if (bits > 4 || decoder->position_bits > 4 ||
        size > (size_t)(decoder->memory_end - decoder->output) - decoder->size)
        return false;
    decoder->model = (struct model *)(decoder->memory_end - size);
    decoder->literals = (uint16_t *)(decoder->model + 1);
    return true;
}

static void reset_state(struct decoder *decoder)
{
    for (uint16_t *chance = (uint16_t *)decoder->model; chance < (uint16_t *)decoder->memory_end;
         chance++)
        *chance = 1024;
    decoder->state = 0;
    memset(decoder->distances, 0, sizeof(decoder->distances));
}

/* The control byte of a stored chunk is 1 or 2. That of an LZMA chunk has its top bit set, then two
 * bits that say how much is reset, and then the high bits of the chunk's size. */
static bool read_chunk(struct decoder *decoder, uint8_t control)
{
    const bool is_lzma = control >= 0x80;
    const size_t size =
        (is_lzma ? (control & 0x1fU) << 16 : 0) + nb_cursor_be(decoder->input, 2) + 1;
    nb_cursor_skip(decoder->input, is_lzma ? 2 : 0); /* the compressed size */
    if (control == 1 || control >= 0xe0)
        decoder->history_start = decoder->size;
    if ((control >= 0xc0 && !read_properties(decoder)) || (is_lzma ? !decoder->model : control > 2))
        return false;
    if (control >= 0xa0)
        reset_state(decoder);

    const uint8_t *limit = decoder->model ? (uint8_t *)decoder->model : decoder->memory_end;
    if (size > (size_t)(limit - decoder->output) - decoder->size)
        return false;
    if (is_lzma)
        return read_lzma(decoder, decoder->size + size);
    nb_cursor_read(decoder->input, decoder->output + decoder->size, size);
    decoder->size += size;
    return true;
}

/* ---- The container ---- */

/* The cursor is past the first byte of the block's header, which gives the header's size. */
static bool read_block(struct decoder *decoder, uint8_t header_words)
{
    struct nb_cursor *input = decoder->input;
    const uint64_t start = input->offset - 1;
    const uint8_t flags = nb_cursor_u8(input);
    for (unsigned sizes = (flags >> 7) + (flags >> 6 & 1); sizes > 0; sizes--)
        nb_cursor_uleb(input);
    if ((flags & 3) != 0 || nb_cursor_uleb(input) != FILTER_LZMA2)
        return false;
    input->offset = start + 4 * (header_words + UINT64_C(1));
    for (uint8_t control; (control = nb_cursor_u8(input)) != 0;) {
        if (!read_chunk(decoder, control))
            return false;
    }
    nb_cursor_skip(input, (start - input->offset) % 4);
    return true;
}

struct nb_cursor nb_xz_decompress(struct nb_cursor *input, struct nb_arena memory)
{
    struct decoder decoder = {input, .output = memory.next,
                              .memory_end = memory.next + memory.left / 2 * 2};
    uint8_t header[STREAM_HEADER_SIZE];
    nb_cursor_read(input, header, sizeof(header));
    const unsigned check = header[7] & 15;
    bool is_valid = memcmp(header,
                           "\xfd"
                           "7zXZ",
                           6) == 0;
    for (uint8_t header_words; is_valid && (header_words = nb_cursor_u8(input)) != 0;) {
        is_valid = read_block(&decoder, header_words);
        nb_cursor_skip(input, check ? 4U << (check - 1) / 3 : 0);
    }
    struct nb_cursor output = nb_cursor_over(decoder.output, decoder.size);
    output.failed = !is_valid || input->failed;
    return output;
}
