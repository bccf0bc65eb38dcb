################################################################################
#
# nanobee
#
################################################################################

NANOBEE_SITE = $(realpath $(BR2_EXTERNAL_NANOBEE_PATH)/../..)
NANOBEE_SITE_METHOD = local
NANOBEE_OVERRIDE_SRCDIR_RSYNC_EXCLUSIONS = --exclude /build
NANOBEE_LICENSE = Apache-2.0, BSD-2-Clause or GPL-2.0 (BPF programs)
NANOBEE_LICENSE_FILES = LICENSE docs/licences.md
NANOBEE_SUPPORTS_IN_SOURCE_BUILD = NO

# libiberty is static, so a board without demangling ships none of it.
NANOBEE_DEPENDENCIES = elfutils libbpf mbedtls nanopb zlib zstd \
	$(if $(BR2_PACKAGE_BINUTILS),binutils,libiberty)

NANOBEE_BOARD = $(call qstrip,$(BR2_PACKAGE_NANOBEE_BOARD))
NANOBEE_BOARD_DIR = $(if $(filter /%,$(NANOBEE_BOARD)),,$(NANOBEE_SITE)/boards/)$(NANOBEE_BOARD)

# The build machine's own tools: building LLVM for two small BPF programs would
# take hours, and Buildroot has no Python protobuf for the host.
NANOBEE_TOOL = $(or $(shell command -v $(1)),\
	$(error nanobee needs $(1) on the build machine; on Debian, install $(2)))

NANOBEE_CONF_OPTS = \
	-DNANOBEE_BOARD=$(NANOBEE_BOARD_DIR) \
	-Dnanopb_INCLUDE_DIR=$(STAGING_DIR)/usr/include/nanopb \
	-DBPF_CLANG=$(call NANOBEE_TOOL,clang,clang) \
	-DBPF_STRIP=$(call NANOBEE_TOOL,llvm-strip,llvm) \
	-DPROTOC=$(call NANOBEE_TOOL,protoc,protobuf-compiler) \
	-DNANOPB_PLUGIN=$(call NANOBEE_TOOL,protoc-gen-nanopb,nanopb)

ifeq ($(BR2_PACKAGE_NANOBEE)$(BR_BUILDING),yy)
ifeq ($(wildcard $(NANOBEE_BOARD_DIR)/kernel.config),)
$(error There is no $(NANOBEE_BOARD_DIR)/kernel.config; set BR2_PACKAGE_NANOBEE_BOARD \
	to one of: $(notdir $(wildcard $(NANOBEE_SITE)/boards/*)))
endif
endif

define NANOBEE_LINUX_CONFIG_FIXUPS
	cd $(LINUX_DIR) && scripts/kconfig/merge_config.sh -m .config \
		$(NANOBEE_BOARD_DIR)/kernel.config
endef

define NANOBEE_INSTALL_SERVICE
	$(INSTALL) -D -m 0755 $(@D)/firmware/init/nanobee-service \
		$(TARGET_DIR)/usr/libexec/nanobee-service
	$(INSTALL) -D -m 0644 $(@D)/firmware/init/nanobee.default \
		$(TARGET_DIR)/etc/default/nanobee
endef
NANOBEE_POST_INSTALL_TARGET_HOOKS += NANOBEE_INSTALL_SERVICE

define NANOBEE_INSTALL_INIT_SYSV
	$(INSTALL) -D -m 0755 $(@D)/firmware/init/S90nanobee \
		$(TARGET_DIR)/etc/init.d/S90nanobee
endef

define NANOBEE_INSTALL_INIT_SYSTEMD
	$(INSTALL) -D -m 0644 $(@D)/firmware/init/nanobee.service \
		$(TARGET_DIR)/usr/lib/systemd/system/nanobee.service
endef

$(eval $(cmake-package))
