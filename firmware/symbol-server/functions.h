/* A program's functions as its tables list them: .symtab, .dynsym, MiniDebugInfo and .gopclntab. */
#pragma once

#include "list.h"
#include "object.h"

struct nb_listed_function {
    uint64_t start, end;
    char *name; /* as it was linked */
    uint32_t penalty;
    size_t order; /* in the tables; it decides a tie */
    bool is_sized;
    bool has_dwarf; /* by DWARF; the caller's to set */
};

typedef NB_LIST(struct nb_listed_function) nb_functions;

void nb_functions_add(nb_functions *functions, const struct nb_object *object);

/* Sorts them, keeps the name that the agent would choose, and leaves none overlapping. */
void nb_functions_sort_unique(nb_functions *functions);

/* Of settled functions, the one that covers an address; or NULL. */
struct nb_listed_function *nb_functions_at(const nb_functions *functions, uint64_t address);

void nb_functions_deinit(nb_functions *functions);
