/* Whatever libnghttp2 reads from a block, we read too. Twice, so that the table comes into play. */
#include "net/protocol/hpack.h"
#include "fuzz.h"

#include <nghttp2/nghttp2.h>

static void digest(void *context, const struct nb_header *header)
{
    uint32_t *hash = context;
    size_t name_size = NB_MIN(header->name_size, NB_HPACK_TABLE_SIZE);
    size_t value_size = NB_MIN(header->value_size, NB_HPACK_TABLE_SIZE - name_size);
    for (size_t i = 0; i < name_size + value_size; i++)
        *hash =
            *hash * 31 + (uint8_t)(i < name_size ? header->name[i] : header->value[i - name_size]);
    *hash = *hash * 31 + (uint32_t)name_size;
}

static bool ask_nghttp2(nghttp2_hd_inflater *decoder, const uint8_t *data, size_t size,
                        uint32_t *hash)
{
    for (int flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv field;
        ssize_t used = nghttp2_hd_inflate_hd2(decoder, &field, &flags, data, size, 1);
        if (used < 0)
            return false;
        data += used;
        size -= (size_t)used;
        if (flags & NGHTTP2_HD_INFLATE_EMIT)
            digest(hash, &(struct nb_header){(char *)field.name, field.namelen, (char *)field.value,
                                             field.valuelen});
    }
    return nghttp2_hd_inflate_end_headers(decoder) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct nb_hpack hpack;
    nghttp2_hd_inflater *decoder;
    nghttp2_hd_inflate_new(&decoder);
    nb_hpack_init(&hpack);
    for (int round = 0; round < 2; round++) {
        uint32_t ours = 0;
        uint32_t theirs = 0;
        bool decoded = nb_hpack_decode(&hpack, data, size, digest, &ours);
        if (!ask_nghttp2(decoder, data, size, &theirs))
            break;
        assert(decoded && ours == theirs);
    }
    nghttp2_hd_inflate_del(decoder);
    return 0;
}
