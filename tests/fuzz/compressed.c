/* An .xz file, against liblzma: as it is, and as what liblzma makes of the input. Also a zlib
 * stream. */
#include "compress/xz.h"
#include "compress/zlib_reader.h"
#include "fuzz.h"

#include <lzma.h>

static struct nb_cursor unpack(const uint8_t *data, size_t size)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[64 * NB_KIB];
    struct nb_cursor input = nb_cursor_over(data, size);
    return nb_xz_decompress(&input, nb_arena_over(memory, sizeof(memory)));
}

static void check_round_trip(const uint8_t *data, size_t size)
{
    static uint8_t packed[64 * NB_KIB];
    lzma_options_lzma options;
    size_t packed_size = 0;
    lzma_lzma_preset(&options, size % 2 ? 0 : 6);
    options.dict_size = 32 * NB_KIB;
    options.lc = size % 3;
    options.lp = size % 7 % 3;
    options.pb = size % 5;
    lzma_filter filters[] = {{LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, NULL}};
    if (size > 32 * NB_KIB ||
        lzma_stream_buffer_encode(filters, size % 4 ? LZMA_CHECK_CRC64 : LZMA_CHECK_NONE, NULL,
                                  data, size, packed, &packed_size, sizeof(packed)) != LZMA_OK)
        return;
    const struct nb_cursor output = unpack(packed, packed_size);
    assert(!output.failed && output.end == size &&
           (size == 0 || memcmp(output.cached, data, size) == 0));
}

static void read_as_zlib(const uint8_t *data, size_t size)
{
    const struct nb_elf file = {.fd = as_file(data, size)};
    struct nb_zlib_reader reader;
    uint8_t bytes[2][64] = {0};
    if (nb_zlib_reader_init(&reader, nb_elf_source(&file), 0)) {
        const struct nb_source source = nb_zlib_reader_source(&reader);
        const size_t got = source.read(source.context, size, bytes[0], sizeof(bytes[0]));
        source.read(source.context, size, bytes[1], sizeof(bytes[1]));
        assert(memcmp(bytes[0], bytes[1], got) == 0);
    }
    nb_zlib_reader_deinit(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    assert(unpack(data, size).end <= 64 * NB_KIB);
    check_round_trip(data, size);
    read_as_zlib(data, size);
    return 0;
}
