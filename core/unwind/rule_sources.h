/* Finds the rule for an instruction, by asking each source of unwind data in turn. The caller owns
 * the caches that the sources read through. */
#pragma once

#include "unwind/analysis/code_analysis.h"
#include "unwind/fde_index.h"

/* An instruction in a file, or in code that a process has generated. */
struct nb_code_site {
    const struct nb_arch *arch;
    const struct nb_elf *elf;
    uint32_t serial;
    uint64_t pc;      /* as an ELF virtual address; a return address has its Thumb bit */
    bool interrupted; /* otherwise the pc is a return address */
};

/* Generated code is read as a file that has only a code segment, and a serial with this bit. */
#define NB_SERIAL_GENERATED NB_SERIAL_LIMIT

/* With this bit, a file's serial stands for something that is derived from the file. */
#define NB_SERIAL_DERIVED (2 * NB_SERIAL_LIMIT)

struct nb_debug_file_finder {
    /* Opens the debug file of `elf`, whose descriptor the caller then closes. May be NULL. */
    bool (*open)(void *context, const struct nb_elf *elf, struct nb_elf *debug);
    void *context;
};

struct nb_rule_sources {
    struct nb_block_cache blocks;
    struct nb_fde_cache *fde_cache;
    struct nb_prologue_cache prologues;
    struct nb_debug_file_finder debug_files;
    uint32_t
        without_debug_frame[16]; /* serials of files for which none was found, by their low bits */
};

/* Never fails: the last resort is a guess. */
struct nb_rule_result nb_rule_sources_find(struct nb_rule_sources *sources,
                                           const struct nb_code_site *site);

/* Whether the call before the site can lead straight to generated code: it goes through a pointer,
 * or its callee may jump through one. */
bool nb_rule_sources_may_call_generated(struct nb_rule_sources *sources,
                                        const struct nb_code_site *site);

/* Whether a call instruction ends just before the site. */
bool nb_rule_sources_follows_call(struct nb_rule_sources *sources, const struct nb_code_site *site);

/* Returns a rule for when the usual one leads to no caller. For an interrupted site, it is from the
 * code alone, since the tables of assembly can be wrong. For a return address, it is the rule of
 * the interpreter that was called there. If there is no such rule, the result's CFA
 * is unsupported. */
struct nb_rule nb_rule_sources_find_other(struct nb_rule_sources *sources,
                                          const struct nb_code_site *site);

/* As nb_analyse_lost_link. */
uint64_t nb_rule_sources_find_link(struct nb_rule_sources *sources, const struct nb_code_site *site,
                                   uint64_t leaf_pc, int32_t slot);
