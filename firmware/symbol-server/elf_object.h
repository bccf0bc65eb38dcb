/* An ELF file of any class, byte order and architecture, opened with libelf. The struct owns the
 * descriptor and the libelf handle. */
#pragma once

#include "base/error.h"

#include <gelf.h>

/* How much a file can tell about its code, from the poorest file to the richest. */
enum nb_richness {
    NB_RICHNESS_EXPORTS,
    NB_RICHNESS_SYMTAB,
    NB_RICHNESS_DWARF,
};

struct nb_object {
    int fd;
    Elf *elf;
    GElf_Ehdr header;
    bool is_corrupt; /* nb_object_init failed because the ELF file is damaged */
};

/* Accepts only programs and shared libraries. On failure, nothing is left open. */
NB_MUST_CHECK bool nb_object_init(struct nb_object *object, const char *path,
                                  struct nb_error *error);
void nb_object_deinit(struct nb_object *object);

/* Returns NULL if the file has no such section with contents. */
Elf_Scn *nb_section_named(Elf *elf, const char *name);

enum nb_richness nb_object_richness(const struct nb_object *object);

/* False for a file that holds only debug data. */
bool nb_object_has_code(const struct nb_object *object);

/* Returns a mask for addresses, which clears the Thumb bit on 32-bit ARM. */
static inline uint64_t nb_address_mask(const GElf_Ehdr *header)
{
    return header->e_machine == EM_ARM ? ~UINT64_C(1) : UINT64_MAX;
}
