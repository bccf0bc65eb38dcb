#include "net/pem.h"

#include "base/base64.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

bool nb_pem_open(struct nb_pem *pem, const char *path)
{
    pem->lines.start = pem->lines.end = 0;
    pem->lines.fd = nb_file_open_regular(AT_FDCWD, path, 0);
    return pem->lines.fd >= 0;
}

void nb_pem_close(struct nb_pem *pem)
{
    nb_lines_close(&pem->lines);
}

/* Lines may be of any length, so the base64 digits are decoded in groups of four. */
static bool read_section(struct nb_pem *pem)
{
    char digits[4];
    size_t count = 0;
    pem->size = 0;
    for (const char *line; (line = nb_lines_next(&pem->lines));) {
        if (strstr(line, "-----END "))
            return pem->size > 0 && pem->size < sizeof(pem->bytes);
        for (; *line; line++) {
            digits[count] = *line;
            count = (count + (*line > ' ')) % sizeof(digits);
            if (count == 0 && *line > ' ')
                pem->size += nb_base64_decode(digits, sizeof(digits), pem->bytes + pem->size,
                                              sizeof(pem->bytes) - pem->size);
        }
    }
    return false;
}

bool nb_pem_next(struct nb_pem *pem, const char *kind)
{
    char ending[32];
    snprintf(ending, sizeof(ending), " %s-----", kind);
    for (char *line; (line = nb_lines_next(&pem->lines));) {
        if (strstr(line, "-----BEGIN ") && nb_text_ends_with(nb_text_trim(line), ending) &&
            read_section(pem))
            return true;
    }
    return false;
}
