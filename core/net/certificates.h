/* Certificates and keys in PEM files. A bundle of anchors streams past, and only those that a chain
 * names are parsed, so it may be of any size. Errors hold the cause and the remedy. */
#pragma once

#include "base/error.h"

#include <mbedtls/pk.h>
#include <mbedtls/version.h>
#include <mbedtls/x509_crt.h>

/* In both, a NULL `bundle` is the system's. */
NB_MUST_CHECK bool nb_certificates_check_bundle(const char *bundle, struct nb_error *error);
NB_MUST_CHECK bool nb_certificates_verify(const char *bundle, mbedtls_x509_crt *chain,
                                          const char *host, struct nb_error *error);

/* Our own chain, and the key that goes with it. The caller frees both, whatever the result. */
NB_MUST_CHECK bool nb_certificates_load_own(const char *chain_path, const char *key_path,
                                            int (*random)(void *, unsigned char *, size_t),
                                            mbedtls_x509_crt *chain, mbedtls_pk_context *key,
                                            struct nb_error *error);
