#include "symbolize/demangle.h"

#include "base/text.h"
#include "symbolize/list_elf_functions.h"

#include <stdio.h>
#include <string.h>

#if NB_WITH_DEMANGLING

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares a basename that clashes with libc's */
#include <libiberty/demangle.h>

/* The C++ demangler refuses input of more bytes than this. It stops before the parameters, so a
 * long name that is cut to this length usually still works. */
#define LONGEST_CXX_INPUT 1024

/* A limit in bytes, because back-references let a short input ask for endless output. */
#define MOST_OUTPUT (64 * NB_KIB)

struct job {
    struct nb_fault_guard *guard;
    const char *mangled;
    char start[NB_NAME_SIZE]; /* of the output */
    size_t produced;
    uint32_t hash; /* of all the output */
    bool succeeded;
};

static void append(const char *text, size_t size, void *context)
{
    struct job *job = context;
    if (job->produced < sizeof(job->start))
        memcpy(job->start + job->produced, text, NB_MIN(size, sizeof(job->start) - job->produced));
    job->hash = nb_text_hash(job->hash, text, size);
    job->produced += size;
    if (job->produced > MOST_OUTPUT)
        nb_fault_guard_abandon(job->guard);
}

static bool demangle_cxx(struct job *job, int length)
{
    char input[LONGEST_CXX_INPUT + 1];
    snprintf(input, sizeof(input), "%.*s", length, job->mangled);
    job->produced = 0;
    job->hash = NB_TEXT_HASH_START;
    return cplus_demangle_v3_callback(input, DMGL_NO_OPTS, append, job);
}

static void demangle(void *context)
{
    struct job *job = context;
    /* Rust goes first, because its legacy names are also valid C++ names. */
    job->succeeded = rust_demangle_callback(job->mangled, DMGL_NO_OPTS, append, job);
    if (job->succeeded || job->mangled[1] != 'Z')
        return;

    /* A cut just before a template's arguments leaves a valid name that all its instances share. A
     * cut one byte earlier detects this: it fails, unless it is among the parameters. */
    bool is_cut = strlen(job->mangled) > LONGEST_CXX_INPUT;
    job->succeeded = (!is_cut || demangle_cxx(job, LONGEST_CXX_INPUT - 1)) &&
                     demangle_cxx(job, LONGEST_CXX_INPUT);
}

bool nb_demangle(struct nb_fault_guard *guard, const char *mangled, char name[NB_NAME_SIZE])
{
    if (mangled[0] != '_' || (mangled[1] != 'Z' && mangled[1] != 'R'))
        return false;
    struct job job = {guard, mangled, .hash = NB_TEXT_HASH_START};
    if (!nb_fault_guard_run(guard, demangle, &job) || !job.succeeded || job.produced == 0)
        return false;
    nb_text_clean_name_start(job.start, NB_MIN(job.produced, sizeof(job.start)), job.hash, name,
                             NB_NAME_SIZE);
    return true;
}

#else

bool nb_demangle(struct nb_fault_guard *guard, const char *mangled, char name[NB_NAME_SIZE])
{
    (void)guard, (void)mangled, (void)name;
    return false;
}

#endif

void nb_readable_name(struct nb_fault_guard *guard, const char *linked, char name[NB_NAME_SIZE])
{
    if (!nb_demangle(guard, linked, name))
        nb_text_clean_name(linked, strlen(linked), name, NB_NAME_SIZE);
}

bool nb_readable_symbol_name(struct nb_fault_guard *guard, const struct nb_elf *elf,
                             uint32_t offset, uint32_t limit, char name[NB_NAME_SIZE])
{
    char linked[NB_LINKED_NAME_SIZE];
    if (!nb_symbol_name(elf, offset, limit, linked, sizeof(linked)))
        return false;
    size_t size = strlen(linked);
    if (size < sizeof(linked) - 1)
        nb_readable_name(guard, linked, name);
    else if (!nb_demangle(guard, linked, name))
        nb_text_clean_name_start(linked, size, nb_name_hash_in_file(elf, offset, limit, "@"), name,
                                 NB_NAME_SIZE);
    return true;
}
