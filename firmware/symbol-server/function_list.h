/* A program's functions as its symbol tables list them: .symtab, .dynsym, MiniDebugInfo and
 * .gopclntab. The list is on the heap, and owns the names. */
#pragma once

#include "elf_object.h"
#include "list.h"

struct nb_listed_function {
    uint64_t start, end;
    char *name;       /* mangled */
    uint32_t penalty; /* from nb_name_penalty; of several names, the lowest wins */
    size_t order;     /* its position in the tables, which breaks a tie */
    bool is_sized;
    bool has_dwarf; /* set by the caller once DWARF has described the function */
};

typedef NB_LIST(struct nb_listed_function) nb_functions;

void nb_functions_add(nb_functions *functions, const struct nb_object *object);

/* Sorts by address, keeps only the name that the agent would choose, and removes overlaps. */
void nb_functions_sort_unique(nb_functions *functions);

/* Returns the function that covers `address`, or NULL. The list must have been sorted. */
struct nb_listed_function *nb_functions_at(const nb_functions *functions, uint64_t address);

void nb_functions_deinit(nb_functions *functions);
