#include "unwind/fde_index.h"

#include <string.h>

#define TABLE_ENCODING 0x3b /* 32-bit offsets from the header's start; linkers use no other */
#define TABLE_ENTRY_SIZE 8
#define INTERPOLATION_LIMIT 12 /* probes of the table, after which the search bisects */

static bool covers(const struct nb_fde *fde, uint64_t address)
{
    return address >= fde->start && address - fde->start < fde->size;
}

/* Returns the number of entries in .eh_frame_hdr, or 0. Leaves the cursor at the first entry. */
static uint64_t open_table(struct nb_eh_frame *section)
{
    struct nb_elf_span span = section->file->elf->eh_frame_hdr;
    struct nb_cursor *cursor = nb_eh_frame_seek(section, span.offset, span.offset + span.size);
    struct {
        uint8_t version, section_encoding, count_encoding, table_encoding;
    } header;
    nb_cursor_read(cursor, &header, sizeof(header));
    nb_eh_frame_pointer(section, span, header.section_encoding);
    uint64_t count = nb_eh_frame_pointer(section, span, header.count_encoding);
    bool usable = header.version == 1 && header.table_encoding == TABLE_ENCODING &&
                  count <= nb_cursor_left(cursor) / TABLE_ENTRY_SIZE;
    return usable ? count : 0;
}

static bool search_recent(struct nb_eh_frame *section, const struct nb_fde_cache *cache,
                          uint64_t address, struct nb_fde *fde)
{
    for (const struct nb_recent_fde *it = cache->recent;
         it < cache->recent + NB_COUNT(cache->recent); it++) {
        uint64_t offset = section->span.offset + it->offset;
        if ((uint32_t)address - it->start < it->size && it->serial == section->file->serial)
            return nb_eh_frame_next(section, &offset, fde) == NB_EH_FDE && covers(fde, address);
    }
    return false;
}

/* One end of the search range: a table entry, and how far its function starts from the address. */
struct bound {
    uint64_t next;     /* the index just past the lower bound, or that of the upper bound */
    uint32_t distance; /* halved while this end stays put, to draw the next probe closer */
};

/* Returns the offset of the last FDE that starts at or before `address`, or 0. Each probe may cost
 * the read of a block, so this is an interpolation search that falls back on bisection. */
static uint64_t find_entry(struct nb_eh_frame *section, uint64_t count, uint64_t address)
{
    const struct nb_elf *elf = section->file->elf;
    const uint64_t table = section->cursor.offset;
    const uint32_t inside = (uint32_t)NB_MIN(address - elf->code[0].address, elf->code[0].size);
    struct bound bounds[] = {{0, inside}, {count, (uint32_t)elf->code[0].size - inside}};
    uint64_t offset = 0;
    for (unsigned turn = 0, last = 2; bounds[0].next < bounds[1].next; turn++) {
        uint64_t left = bounds[1].next - bounds[0].next;
        uint64_t whole = (uint64_t)bounds[0].distance + bounds[1].distance + 1;
        uint64_t index =
            bounds[0].next +
            (turn < INTERPOLATION_LIMIT ? left * bounds[0].distance / whole : left / 2);
        section->cursor.offset = table + index * TABLE_ENTRY_SIZE;
        uint64_t start = nb_eh_frame_pointer(section, elf->eh_frame_hdr, TABLE_ENCODING);
        unsigned side = start > address;
        if (side == 0)
            offset = elf->eh_frame.offset - elf->eh_frame.address +
                     nb_eh_frame_pointer(section, elf->eh_frame_hdr, TABLE_ENCODING);
        bounds[side] =
            (struct bound){index + !side, (uint32_t)(side ? start - address : address - start)};
        bounds[!side].distance >>= side == last;
        last = side;
    }
    return offset;
}

static bool search_table(struct nb_eh_frame *section, struct nb_fde_cache *cache, uint64_t count,
                         uint64_t address, struct nb_fde *fde)
{
    uint64_t offset = find_entry(section, count, address);
    uint32_t fde_offset = (uint32_t)(offset - section->span.offset);
    if (nb_eh_frame_next(section, &offset, fde) != NB_EH_FDE || !covers(fde, address))
        return false;
    cache->recent[cache->recent_count++ % NB_COUNT(cache->recent)] = (struct nb_recent_fde){
        (uint32_t)fde->start, (uint32_t)fde->size, section->file->serial, fde_offset};
    return true;
}

/* Addresses outside the first code segment share the last slice. */
static size_t slice_of(const struct nb_elf *elf, uint64_t address)
{
    uint64_t slice_size = elf->code[0].size / NB_COARSE_SLICES + 1;
    return (size_t)NB_MIN((address - elf->code[0].address) / slice_size, NB_COARSE_SLICES - 1);
}

static void build_coarse(struct nb_eh_frame *section, struct nb_coarse_index *coarse)
{
    const struct nb_elf *elf = section->file->elf;
    uint32_t part_size = section->span.size / NB_COARSE_PARTS + 1;
    memset(coarse, 0, sizeof(*coarse));
    coarse->serial = section->file->serial;
    coarse->is_debug = section->is_debug;

    struct nb_fde fde;
    enum nb_eh_entry kind = NB_EH_OTHER;
    for (uint64_t offset = section->span.offset; kind != NB_EH_END;) {
        size_t part = (size_t)(offset - section->span.offset) / part_size;
        if (coarse->parts[part].offset == 0)
            coarse->parts[part].offset = (uint32_t)offset;
        kind = nb_eh_frame_next(section, &offset, &fde);
        if (kind != NB_EH_FDE || fde.size == 0)
            continue;
        size_t last = slice_of(elf, fde.start + fde.size - 1);
        for (size_t slice = slice_of(elf, fde.start); slice <= last; slice++)
            coarse->parts[part].slices[slice / 8] |= 1U << slice % 8;
    }
}

static const struct nb_coarse_index *coarse_for(struct nb_eh_frame *section,
                                                struct nb_fde_cache *cache)
{
    for (size_t i = 0; i < NB_COUNT(cache->coarse); i++) {
        if (cache->coarse[i].serial == section->file->serial &&
            cache->coarse[i].is_debug == section->is_debug)
            return &cache->coarse[i];
    }
    struct nb_coarse_index *coarse =
        &cache->coarse[cache->coarse_count++ % NB_COUNT(cache->coarse)];
    build_coarse(section, coarse);
    return coarse;
}

static bool scan(struct nb_eh_frame *section, uint64_t offset, uint64_t end, uint64_t address,
                 struct nb_fde *fde)
{
    for (enum nb_eh_entry kind = NB_EH_OTHER; offset < end && kind != NB_EH_END;) {
        kind = nb_eh_frame_next(section, &offset, fde);
        if (kind == NB_EH_FDE && covers(fde, address))
            return true;
    }
    return false;
}

static bool search_coarse(struct nb_eh_frame *section, const struct nb_coarse_index *coarse,
                          uint64_t address, struct nb_fde *fde)
{
    const struct nb_elf *elf = section->file->elf;
    uint64_t part_size = section->span.size / NB_COARSE_PARTS + 1;
    size_t slice = slice_of(elf, address);
    for (size_t part = 0; part < NB_COARSE_PARTS; part++) {
        uint64_t end = section->span.offset + (part + 1) * part_size;
        if ((coarse->parts[part].slices[slice / 8] >> slice % 8 & 1) &&
            scan(section, coarse->parts[part].offset, end, address, fde))
            return true;
    }
    return false;
}

bool nb_fde_index_find(struct nb_eh_frame *section, struct nb_fde_cache *cache, uint64_t address,
                       struct nb_fde *fde)
{
    if (section->span.size == 0)
        return false;
    if (!section->is_debug && search_recent(section, cache, address, fde))
        return true;
    uint64_t count = section->is_debug ? 0 : open_table(section);
    if (count > 0)
        return search_table(section, cache, count, address, fde);
    return search_coarse(section, coarse_for(section, cache), address, fde);
}
