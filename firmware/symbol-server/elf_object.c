#include "elf_object.h"

#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

static const char *open_elf(struct nb_object *object)
{
    size_t segments;
    if (object->fd < 0)
        return strerror(errno);
    elf_version(EV_CURRENT);
    object->elf = elf_begin(object->fd, ELF_C_READ, NULL);
    if (elf_kind(object->elf) != ELF_K_ELF || !gelf_getehdr(object->elf, &object->header))
        return "it is not an ELF file";
    if (object->header.e_type != ET_EXEC && object->header.e_type != ET_DYN)
        return "it is neither a program nor a shared library";
    bool lost_sections = object->header.e_shnum > 1 && !elf_nextscn(object->elf, NULL);
    object->is_corrupt = lost_sections || elf_getphdrnum(object->elf, &segments) != 0;
    return object->is_corrupt ? "it is corrupt or cut short" : NULL;
}

bool nb_object_init(struct nb_object *object, const char *path, struct nb_error *error)
{
    *object = (struct nb_object){.fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    const char *problem = open_elf(object);
    if (problem)
        nb_object_deinit(object);
    return !problem || NB_FAIL(error, "%s", problem);
}

void nb_object_deinit(struct nb_object *object)
{
    elf_end(object->elf);
    object->elf = NULL;
    nb_close(&object->fd);
}

Elf_Scn *nb_section_named(Elf *elf, const char *name)
{
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *section_name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (section_name && header.sh_type != SHT_NOBITS && strcmp(section_name, name) == 0)
            return section;
    }
    return NULL;
}

enum nb_richness nb_object_richness(const struct nb_object *object)
{
    if (nb_section_named(object->elf, ".debug_info") ||
        nb_section_named(object->elf, ".zdebug_info"))
        return NB_RICHNESS_DWARF;
    return nb_section_named(object->elf, ".symtab") ? NB_RICHNESS_SYMTAB : NB_RICHNESS_EXPORTS;
}

bool nb_object_has_code(const struct nb_object *object)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            return header.sh_type != SHT_NOBITS;
    }
    return true;
}
