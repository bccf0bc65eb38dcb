#include "unwind/rule_sources.h"

#include "compress/zlib_reader.h"
#include "elf/headers.h"
#include "elf/plt.h"
#include "os/file.h"
#include "unwind/analysis/epilogue.h"
#include "unwind/analysis/special_frames.h"
#include "unwind/cfi.h"
#include "unwind/exidx.h"
#include "unwind/go_frames.h"

/* The largest compressed .debug_frame that is read, as unpacked. A search may unpack it twice. */
#define COMPRESSED_TABLE_LIMIT (2 * NB_MIB)

/* The search for one rule. Its fields point to each other, so the struct cannot be copied. */
struct search {
    struct nb_rule_sources *sources;
    struct nb_cached_file file;
    struct nb_code_reader reader;
    struct nb_code_position position;
    /* The pc; or the byte before a return address, since a call may be its function's last
     * instruction. */
    uint64_t address;
    struct nb_rule_result result;
};

static void begin(struct search *search, struct nb_rule_sources *sources,
                  const struct nb_code_site *site)
{
    search->sources = sources;
    search->file = (struct nb_cached_file){&sources->blocks, site->elf, site->serial};
    search->reader =
        (struct nb_code_reader){site->arch, &search->file, .prologues = &sources->prologues};
    search->position = (struct nb_code_position){&search->reader, site->pc, site->interrupted};
    search->address = nb_clear_thumb_bit(&search->reader, site->pc) - !site->interrupted;
    search->result = (struct nb_rule_result){0};
    if (site->interrupted && site->arch->isa->infer_mode)
        search->position.pc = site->arch->isa->infer_mode(&search->reader, site->pc);
}

/* ---- Call frame information ---- */

/* glibc's lazy binder for aarch64 takes over two words that the PLT has pushed, and its table
 * leaves them above the CFA. No return address can be there, so the CFA is moved past it. */
static void raise_cfa(const struct nb_arch *arch, struct nb_rule *rule)
{
    if (rule->signal || rule->cfa.load || !rule->pc.load || rule->pc.base != NB_BASE_CFA ||
        rule->pc.offset != arch->word_size)
        return;
    const int32_t amount = 2 * arch->word_size;
    rule->cfa.offset += amount;
    rule->pc.offset -= amount;
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule->tracked[i].offset -= rule->tracked[i].base == NB_BASE_CFA ? amount : 0;
}

static bool from_section(struct search *search, const struct nb_cached_file *file, bool is_debug)
{
    struct nb_eh_frame section;
    struct nb_fde fde;
    struct nb_rule_result *result = &search->result;
    nb_eh_frame_init(&section, file, is_debug);
    if (!nb_fde_index_find(&section, search->sources->fde_cache, search->address, &fde))
        return false;
    result->rule =
        nb_cfi_compile(&section, &fde, search->reader.arch, search->address, &result->range);
    result->function = nb_clear_thumb_bit(&search->reader, fde.start);
    result->function_size = fde.size;
    if (search->reader.arch->has_link) {
        raise_cfa(search->reader.arch, &result->rule);
        result->range = search->position.interrupted ? nb_analyse_range(search->position)
                                                     : (struct nb_rule_range){0};
        nb_analyse_edges(search->position, result);
    }
    return true;
}

/* Reads the section as if it were a file of its own. The header gives a type, and then the size. */
static bool from_compressed(struct search *search, struct nb_elf *elf,
                            const struct nb_cached_file *file)
{
    const struct nb_elf packed = *elf;
    const struct nb_elf_span span = nb_elf_find_section(&packed, ".debug_frame");
    const size_t word = elf->is_64 ? 8 : 4;
    uint8_t header[sizeof(Elf64_Chdr)] = {0};
    nb_elf_read_at(&packed, span.offset, header, 3 * word);
    const uint64_t size = nb_little_endian(header + word, word);
    if (nb_little_endian(header, 4) != ELFCOMPRESS_ZLIB || size > COMPRESSED_TABLE_LIMIT)
        return false;

    struct nb_zlib_reader reader;
    const struct nb_source unpacked = nb_zlib_reader_source(&reader);
    elf->source = &unpacked;
    elf->debug_frame = (struct nb_elf_span){0, 0, (uint32_t)size};
    const bool is_found =
        nb_zlib_reader_init(&reader, nb_elf_source(&packed), span.offset + 3 * word) &&
        from_section(search, file, true);
    nb_zlib_reader_deinit(&reader);
    elf->source = NULL;
    return is_found;
}

/* A .debug_frame that is compressed or in a debug file takes far longer to search than the code
 * takes to analyse. So it is only for where that fails. */
static bool from_slow_debug_frame(struct search *search)
{
    struct nb_rule_sources *sources = search->sources;
    const struct nb_debug_file_finder *finder = &sources->debug_files;
    const uint32_t serial = search->file.serial;
    uint32_t *known_without =
        &sources->without_debug_frame[serial % NB_COUNT(sources->without_debug_frame)];
    struct nb_elf elf = *search->file.elf;
    const struct nb_cached_file file = {&sources->blocks, &elf, serial | NB_SERIAL_DERIVED};
    if (elf.has_compressed_debug_frame)
        return from_compressed(search, &elf, &file);
    if (*known_without == serial)
        return false;
    if (!finder->open || !finder->open(finder->context, search->file.elf, &elf)) {
        *known_without = serial;
        return false;
    }
    const bool is_found = elf.has_compressed_debug_frame ? from_compressed(search, &elf, &file)
                                                         : from_section(search, &file, true);
    *known_without = elf.debug_frame.size > 0 ? *known_without : serial;
    nb_close(&elf.fd);
    return is_found;
}

/* ---- Machine code ---- */

static bool as_root(struct search *search, bool is_root, uint64_t function)
{
    if (is_root)
        search->result =
            (struct nb_rule_result){{.pc.base = NB_BASE_UNDEFINED}, .function = function};
    return is_root;
}

/* On x86-64, a thread in a system call has a pc that is treated like a return address. Its code
 * must not be, since no call comes before it. */
static struct nb_code_position for_analysis(const struct search *search)
{
    struct nb_code_position position = search->position;
    position.interrupted |=
        position.reader->arch->in_system_call &&
        nb_code_reader_decode_before(position.reader, position.pc, NB_FLOW_SYSTEM_CALL).size > 0 &&
        nb_code_reader_decode_before(position.reader, position.pc, NB_FLOW_CALL).size == 0;
    return position;
}

static bool from_signal_or_fiber(struct search *search)
{
    if (nb_analyse_signal(search->position, &search->result.rule))
        return true;
    if (!as_root(search, nb_analyse_fiber_root(for_analysis(search)), 0))
        return false;
    search->result.rule.signal = true;
    return true;
}

static bool from_code(struct search *search)
{
    const struct nb_code_position position = for_analysis(search);
    const uint64_t entry = search->file.elf->entry;
    struct nb_rule table_rule;
    if (as_root(search, nb_analyse_entry(position, entry),
                nb_clear_thumb_bit(&search->reader, entry)))
        return true;
    if (search->position.interrupted)
        search->result.range = nb_analyse_range(position);
    const bool has_table_rule = nb_exidx_rule(&search->file, search->address, &table_rule);
    const bool is_found =
        nb_analyse(position, has_table_rule ? &table_rule : NULL, &search->result);
    if (position.reader->arch->has_link)
        nb_analyse_plt_header(position, &search->result.rule);
    return (is_found && !search->result.rule.assumed) || from_slow_debug_frame(search) || is_found;
}

/* What lies before generated code is anything at all, so only the code after the pc is trusted. */
static bool from_generated_code(struct search *search)
{
    if (search->position.interrupted)
        search->result.range = nb_analyse_range(search->position);
    return nb_analyse_signal(search->position, &search->result.rule) ||
           nb_epilogue_find(search->position, &search->result.rule) >= NB_EVIDENCE_WEAK;
}

/* ---- All of them ---- */

static bool from_file(struct search *search)
{
    struct nb_rule_result *result = &search->result;
    /* Only on x86-64 do unwind tables describe a signal frame well, and only those of C. */
    const bool checks_first = search->reader.arch->has_link || search->file.elf->gopclntab.size > 0;
    if (checks_first && nb_analyse_signal(search->position, &result->rule))
        return true;
    if (nb_go_rule(search->position, search->address, result))
        return true;
    if (!from_section(search, &search->file, false) && !from_section(search, &search->file, true))
        return from_signal_or_fiber(search) || from_code(search);
    if (search->address + 1 == result->function + result->function_size &&
        !search->position.interrupted)
        from_signal_or_fiber(search); /* the address may be the start of the next function */
    return true;
}

/* One FDE covers all the stubs of a PLT, but each is a function of its own. */
static void note_stub(struct search *search)
{
    struct nb_plt_stub stub;
    struct nb_rule_result *result = &search->result;
    if (!nb_plt_stub_at(search->file.elf, nb_cached_source(&search->file), search->address, &stub))
        return;
    result->function = stub.start;
    result->function_size = stub.size;
    result->range.end = NB_MIN(result->range.end, stub.start + stub.size);
}

struct nb_rule_result nb_rule_sources_find(struct nb_rule_sources *sources,
                                           const struct nb_code_site *site)
{
    const bool is_generated = site->serial & NB_SERIAL_GENERATED;
    struct search search;
    begin(&search, sources, site);

    if (!(is_generated ? from_generated_code : from_file)(&search))
        search.result = (struct nb_rule_result){.rule = site->arch->frame_pointer_rule()};
    if (site->interrupted && !is_generated)
        note_stub(&search);
    return search.result;
}

bool nb_rule_sources_follows_call(struct nb_rule_sources *sources, const struct nb_code_site *site)
{
    struct search search;
    begin(&search, sources, site);
    return nb_code_reader_decode_before(&search.reader, site->pc, NB_FLOW_CALL).size > 0;
}

bool nb_rule_sources_may_call_generated(struct nb_rule_sources *sources,
                                        const struct nb_code_site *site)
{
    struct search search;
    begin(&search, sources, site);
    const struct nb_instruction call =
        nb_code_reader_decode_before(&search.reader, site->pc, NB_FLOW_CALL);
    return call.size > 0 &&
           (call.target == 0 || !nb_epilogue_always_returns(&search.reader, call.target));
}

struct nb_rule nb_rule_sources_find_other(struct nb_rule_sources *sources,
                                          const struct nb_code_site *site)
{
    struct search search;
    struct nb_rule rule;
    begin(&search, sources, site);
    const bool is_found = site->interrupted
                              ? nb_epilogue_find(search.position, &rule) == NB_EVIDENCE_CERTAIN
                              : nb_analyse_interpreter_call(search.position, &rule);
    return is_found ? rule : (struct nb_rule){.cfa.base = NB_BASE_UNSUPPORTED};
}

uint64_t nb_rule_sources_find_link(struct nb_rule_sources *sources, const struct nb_code_site *site,
                                   uint64_t leaf_pc, int32_t slot)
{
    struct search search;
    begin(&search, sources, site);
    return nb_analyse_lost_link(search.position, leaf_pc, slot);
}
