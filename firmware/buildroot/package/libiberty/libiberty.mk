################################################################################
#
# libiberty
#
################################################################################

# It has no releases of its own.
LIBIBERTY_VERSION = 2.45.1
LIBIBERTY_SITE = $(BR2_GNU_MIRROR)/binutils
LIBIBERTY_SOURCE = binutils-$(LIBIBERTY_VERSION).tar.xz
LIBIBERTY_DL_SUBDIR = binutils
LIBIBERTY_SUBDIR = libiberty
LIBIBERTY_LICENSE = LGPL-2.1+, GPL-2.0+ with linking exception (C++ demangler)
LIBIBERTY_LICENSE_FILES = libiberty/COPYING.LIB
LIBIBERTY_INSTALL_STAGING = YES
LIBIBERTY_INSTALL_TARGET = NO
LIBIBERTY_CONF_OPTS = --enable-install-libiberty

# Or a toolchain's multilib folder, such as ../lib64, is added to the path.
LIBIBERTY_INSTALL_STAGING_OPTS = DESTDIR=$(STAGING_DIR) MULTIOSDIR=. install

$(eval $(autotools-package))
