#include "unwind/code_reader.h"

#include <string.h>

static void fill(struct nb_listing *listing, uint64_t offset)
{
    struct nb_source source = nb_cached_source(listing->file);
    memset(listing->bytes, 0, sizeof(listing->bytes));
    for (size_t done = 0, got = 1; got > 0 && done < sizeof(listing->bytes); done += got)
        got = source.read(source.context, offset + done, listing->bytes + done,
                          sizeof(listing->bytes) - done);
    listing->offset = offset;
    listing->filled = true;
}

const uint8_t *nb_listing_at(struct nb_listing *listing, uint64_t address)
{
    uint64_t offset;
    if (!nb_elf_offset_of(listing->file->elf, address, &offset))
        return NULL;
    if (!listing->filled || offset - listing->offset >= NB_LISTING_STRIDE)
        fill(listing, offset - offset % NB_LISTING_STRIDE);
    return listing->bytes + (offset - listing->offset);
}

struct nb_instruction nb_listing_decode(struct nb_listing *listing, uint64_t address)
{
    const uint8_t *code = nb_listing_at(listing, nb_without_mode(address));
    return code ? listing->arch->isa->decode(code, address)
                : (struct nb_instruction){.size = 4, .flow = NB_FLOW_STOP};
}
