#include "elf/file_ids.h"

#include "base/text.h"
#include "elf/elf.h"
#include "os/file.h"

#include <elf.h>
#include <errno.h>
#include <mbedtls/sha256.h>
#include <mbedtls/version.h>
#include <string.h>
#include <sys/stat.h>

#if MBEDTLS_VERSION_MAJOR < 3
#define mbedtls_sha256 mbedtls_sha256_ret
#endif

#define END_SIZE (4 * NB_KIB) /* bytes of the head, and of the tail, in an htlhash */
#define NOTES_SIZE_LIMIT (4 * NB_KIB)

bool nb_htlhash_of(int fd, struct nb_htlhash *hash)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    uint64_t size = (uint64_t)status.st_size;
    size_t end_size = (size_t)NB_MIN(size, END_SIZE);

    uint8_t input[2 * END_SIZE + sizeof(size)];
    errno = EIO; /* in case the file is shorter than fstat says */
    if (nb_file_read_at(fd, 0, input, end_size) != end_size ||
        nb_file_read_at(fd, size - end_size, input + end_size, end_size) != end_size)
        return false;
    for (size_t i = 0; i < sizeof(size); i++)
        input[2 * end_size + i] = (uint8_t)(size >> 8 * (sizeof(size) - 1 - i));

    uint8_t digest[32];
    mbedtls_sha256(input, 2 * end_size + sizeof(size), digest, 0);
    memcpy(hash->bytes, digest, sizeof(hash->bytes));
    return true;
}

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

void nb_htlhash_for_url(const struct nb_htlhash *hash, char text[NB_HTLHASH_URL_SIZE])
{
    for (size_t bit = 0; bit < 8 * sizeof(hash->bytes); bit += 6) {
        size_t next = bit / 8 + 1;
        unsigned pair =
            hash->bytes[bit / 8] << 8 | (next < NB_HTLHASH_SIZE ? hash->bytes[next] : 0);
        *text++ = digits[pair >> (10 - bit % 8) & 63];
    }
    *text = '\0';
}

bool nb_htlhash_from_url(const char *text, struct nb_htlhash *hash)
{
    if (strspn(text, digits) != NB_HTLHASH_URL_SIZE - 1 || text[NB_HTLHASH_URL_SIZE - 1] != '\0')
        return false;
    for (size_t bit = 0; bit < 8 * sizeof(hash->bytes); bit += 8) {
        size_t pair = (size_t)(strchr(digits, text[bit / 6]) - digits) << 6 |
                      (size_t)(strchr(digits, text[bit / 6 + 1]) - digits);
        hash->bytes[bit / 8] = (uint8_t)(pair >> (4 - bit % 6));
    }
    /* The last digit has four spare bits. Requiring zeros there gives each hash one spelling. */
    return (strchr(digits, text[NB_HTLHASH_URL_SIZE - 2]) - digits) % 16 == 0;
}

bool nb_build_id_from_hex(const char *text, struct nb_build_id *id)
{
    *id = (struct nb_build_id){0};
    for (;
         id->size < sizeof(id->bytes) && nb_text_digit(text[0]) < 16 && nb_text_digit(text[1]) < 16;
         text += 2)
        id->bytes[id->size++] = (uint8_t)(nb_text_digit(text[0]) << 4 | nb_text_digit(text[1]));
    return id->size > 0 && *text == '\0';
}

/* Reads headers without libelf, which would run out of memory on files with many sections. */
struct reader {
    struct nb_cursor cursor;
    bool is_64, big_endian;
};

static uint64_t read_number(struct reader *reader, uint64_t offset, size_t size)
{
    reader->cursor.offset = offset;
    uint64_t value = nb_cursor_le(&reader->cursor, size);
    return reader->big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

#define MEMBER(reader, at, type, name)                                                             \
    read_number(reader, (at) + offsetof(type, name), sizeof(((type *)0)->name))
#define FIELD(reader, at, type, name)                                                              \
    ((reader)->is_64 ? MEMBER(reader, at, Elf64_##type, name)                                      \
                     : MEMBER(reader, at, Elf32_##type, name))

static void search_notes(struct reader *reader, uint64_t start, uint64_t size, uint64_t alignment,
                         struct nb_build_id *id)
{
    const uint64_t mask = alignment == 8 ? 7 : 3;
    struct nb_cursor *cursor = &reader->cursor;
    for (uint64_t at = 0;
         at < NB_MIN(size, NOTES_SIZE_LIMIT) && id->size == 0 && !cursor->failed;) {
        uint64_t name_size = FIELD(reader, start + at, Nhdr, n_namesz);
        uint64_t body_size = FIELD(reader, start + at, Nhdr, n_descsz);
        uint64_t type = FIELD(reader, start + at, Nhdr, n_type);
        char name[sizeof(ELF_NOTE_GNU)] = "";
        if (name_size == sizeof(name))
            nb_cursor_read(cursor, name, sizeof(name));

        uint64_t body = (at + sizeof(Elf32_Nhdr) + name_size + mask) & ~mask;
        if (type == NT_GNU_BUILD_ID && memcmp(name, ELF_NOTE_GNU, sizeof(name)) == 0 &&
            body_size <= sizeof(id->bytes) && body + body_size <= size) {
            nb_cursor_read(cursor, id->bytes, (size_t)body_size);
            id->size = cursor->failed ? 0 : (uint8_t)body_size;
        }
        at = (body + body_size + mask) & ~mask;
    }
    cursor->failed = false;
}

static void search_segments(struct reader *reader, struct nb_build_id *id)
{
    uint64_t at = FIELD(reader, 0, Ehdr, e_phoff);
    uint64_t stride = FIELD(reader, 0, Ehdr, e_phentsize);
    for (uint64_t left = FIELD(reader, 0, Ehdr, e_phnum); left > 0; left--, at += stride) {
        if (FIELD(reader, at, Phdr, p_type) == PT_NOTE)
            search_notes(reader, FIELD(reader, at, Phdr, p_offset),
                         FIELD(reader, at, Phdr, p_filesz), FIELD(reader, at, Phdr, p_align), id);
    }
    reader->cursor.failed = false;
}

/* A kernel module has no segments, and Go puts its note outside the note segments. */
static void search_sections(struct reader *reader, struct nb_build_id *id)
{
    uint64_t at = FIELD(reader, 0, Ehdr, e_shoff);
    uint64_t stride = FIELD(reader, 0, Ehdr, e_shentsize);
    for (uint64_t left = FIELD(reader, 0, Ehdr, e_shnum); left > 0; left--, at += stride) {
        if (FIELD(reader, at, Shdr, sh_type) == SHT_NOTE)
            search_notes(reader, FIELD(reader, at, Shdr, sh_offset),
                         FIELD(reader, at, Shdr, sh_size), FIELD(reader, at, Shdr, sh_addralign),
                         id);
    }
}

struct nb_build_id nb_build_id_of(int fd)
{
    const struct nb_elf file = {.fd = fd};
    uint8_t buffer[512];
    uint8_t ident[EI_NIDENT];
    struct reader reader = {
        .cursor = nb_cursor_open(nb_elf_source(&file), 0, INT64_MAX, buffer, sizeof(buffer))};
    nb_cursor_read(&reader.cursor, ident, sizeof(ident));
    reader.is_64 = ident[EI_CLASS] == ELFCLASS64;
    reader.big_endian = ident[EI_DATA] == ELFDATA2MSB;

    struct nb_build_id id = {0};
    if (memcmp(ident, ELFMAG, SELFMAG) == 0) {
        search_segments(&reader, &id);
        search_sections(&reader, &id);
    }
    return id;
}
