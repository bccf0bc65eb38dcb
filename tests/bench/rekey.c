/* Writes recorded stores again under a choice of key, and counts what a query of the copy reads.
 *
 *   rekey write COPY STORE...      prints the writer's figures
 *   rekey read COPY SERVICE TYPES  TYPES has a bit for each; prints the reader's
 *
 * BINARIES="foo=main bar=main" keys by those names in place of ours. ONLY=SERVICE copies only that
 * service, and ONCE=SERVICE takes it only from the first store. */
#include "os/memory.h"
#include "symdb/query_scan.h"
#include "symdb/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The linker sends the store's calls of nb_partition_key to key_of. */
uint64_t key_of(const char *service, enum nb_type type) __asm__("__wrap_nb_partition_key");
uint64_t real_key_of(const char *service, enum nb_type type) __asm__("__real_nb_partition_key");

uint64_t key_of(const char *service, enum nb_type type)
{
    const char *binaries = getenv("BINARIES");
    char name[NB_NAME_SIZE + 1];
    snprintf(name, sizeof(name), "%s=", service);
    const char *found = binaries ? strstr(binaries, name) : NULL;
    if (!found)
        return real_key_of(service, type);
    found += strlen(name);
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(found, " "), found);
    return real_key_of(name, NB_TYPE_CPU);
}

/* Keyed by binary, one partition has all the types. */
uint32_t types_of(uint64_t key) __asm__("__wrap_nb_key_types");
uint32_t real_types_of(uint64_t key) __asm__("__real_nb_key_types");

uint32_t types_of(uint64_t key)
{
    return getenv("BINARIES") ? NB_ALL_TYPES : real_types_of(key);
}

static void need(bool succeeded, const char *what)
{
    if (succeeded)
        return;
    fprintf(stderr, "rekey: %s\n", what);
    exit(EXIT_FAILURE);
}

static void leave_out(struct nb_profile *profile, const char *service)
{
    uint32_t id = nb_string_set_find(&profile->string_table->strings, service);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < profile->count; i++) {
        if (profile->samples[i].service != id)
            profile->samples[kept++] = profile->samples[i];
    }
    profile->count = kept;
}

static void copy(struct nb_loader *loader, struct nb_store *store, const char *left_out)
{
    struct nb_query all = {.boots_back = NB_NONE};
    struct nb_segment_iterator segments;
    for (nb_segment_iterator_start(&segments, loader->reader, &all, false);
         nb_segment_iterator_next(&segments);) {
        for (struct nb_batch it = {.end = NB_FIRST_RECORD};
             nb_batch_find(segments.reader, it.end, &it);) {
            nb_batch_load(loader, &it, (struct nb_slice){0, it.duration_ms, getenv("ONLY")});
            if (left_out)
                leave_out(loader->profile, left_out);
            need(!loader->overflowed && (loader->profile->count == 0 ||
                                         nb_store_add(store, loader->profile, 0) == NB_WRITTEN),
                 "a batch does not fit");
        }
    }
}

/* The writer's table has room for everything, so that its peak is what the key costs. */
static void write_copy(struct nb_arena *arena, struct nb_scan *scan, struct nb_folder *source,
                       char **paths)
{
    struct nb_error error;
    struct nb_store *store =
        nb_store_new(arena, &(struct nb_store_setup){{paths[0], 1024 * NB_MIB, 0, false},
                                                     &nb_real_disk,
                                                     NB_ALL_TYPES,
                                                     .boot = nb_boot_current(),
                                                     .period_ns = 1});
    need(nb_store_open(store, &error), error.message);
    for (char **path = paths + 1; *path; path++) {
        need(nb_folder_open(source, *path), "cannot open a store");
        copy(scan->loader, store, path > paths + 1 ? getenv("ONCE") : NULL);
    }
    nb_store_close(store);
    printf("{\"bytes\": %" PRIu64 ", \"partitions\": %u, \"symbols\": %u, \"segments\": %u}\n",
           store->writer.bytes_written, store->spool.encoder.partition_index.count,
           store->spool.encoder.dedup.gauge.peak, store->writer.number);
}

static void ignore(void *context, const struct nb_profile *profile,
                   const struct nb_segment_header *header)
{
    (void)context, (void)profile, (void)header;
}

static void read_copy(struct nb_scan *scan, struct nb_folder *folder, char **words)
{
    struct nb_query query = {words[1], (uint32_t)strtoul(words[2], NULL, 0), 0, UINT64_MAX,
                             NB_NONE};
    need(nb_folder_open(folder, words[0]), "cannot open the copy");
    nb_scan_run(scan, &query, (struct nb_scan_visitor){.on_samples = ignore});
    printf("{\"samples\": %" PRIu64 ", \"read\": %" PRIu64 ", \"used\": %" PRIu64
           ", \"symbol_bytes\": %" PRIu64 ", \"bytes\": %" PRIu64 "}\n",
           scan->counts.samples, scan->counts.symbols_read, scan->counts.symbols_used,
           scan->counts.symbol_bytes, scan->loader->reader->bytes_read);
}

int main(int argc, char *argv[])
{
    struct nb_region region;
    struct nb_folder folder;
    struct nb_reader reader;
    need(argc >= 4 && (argv[1][0] == 'w' || argc == 5), "see the head of rekey.c");
    need(nb_region_reserve(&region, 2 * NB_SCAN_MEMORY), "there is no memory");
    struct nb_arena arena = nb_arena_over(region.start, region.size);
    nb_reader_init(&reader, &folder, nb_codec_new(&arena), 1);
    struct nb_scan *scan = nb_scan_new(&arena, NB_SCAN_MEMORY, &reader);
    if (argv[1][0] == 'w')
        write_copy(&arena, scan, &folder, argv + 2);
    else
        read_copy(scan, &folder, argv + 2);
    return EXIT_SUCCESS;
}
