/* Loads and verifies certificates and keys from PEM files. A CA bundle may be of any size: it is
 * streamed, and only the CAs that a chain names are parsed, on the calling thread's heap. */
#pragma once

#include "base/error.h"

#include <mbedtls/pk.h>
#include <mbedtls/version.h>
#include <mbedtls/x509_crt.h>

/* The first checks that the bundle holds a certificate; the second, that `chain` is trusted and is
 * for `host`. A NULL `bundle` means the system's bundle. */
NB_MUST_CHECK bool nb_certificates_check_bundle(const char *bundle, struct nb_error *error);
NB_MUST_CHECK bool nb_certificates_verify(const char *bundle, mbedtls_x509_crt *chain,
                                          const char *host, struct nb_error *error);

/* Loads the client's chain and its key. The caller frees both, even after a failure. */
NB_MUST_CHECK bool nb_certificates_load_own(const char *chain_path, const char *key_path,
                                            int (*random)(void *, unsigned char *, size_t),
                                            mbedtls_x509_crt *chain, mbedtls_pk_context *key,
                                            struct nb_error *error);
