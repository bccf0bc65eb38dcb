################################################################################
#
# nanopb
#
################################################################################

NANOPB_VERSION = 0.4.9.1
NANOPB_SITE = $(call github,nanopb,nanopb,$(NANOPB_VERSION))
NANOPB_LICENSE = Zlib
NANOPB_LICENSE_FILES = LICENSE.txt
NANOPB_INSTALL_STAGING = YES
NANOPB_INSTALL_TARGET = NO

# It looks for protoc and Python even when the generator is not wanted.
NANOPB_CONF_OPTS = \
	-DBUILD_SHARED_LIBS=OFF \
	-Dnanopb_BUILD_GENERATOR=OFF \
	-Dnanopb_PROTOC_PATH=/bin/false \
	-Dnanopb_PYTHON_INSTDIR_OVERRIDE=unused

$(eval $(cmake-package))
