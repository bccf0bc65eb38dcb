include $(sort $(wildcard $(BR2_EXTERNAL_NANOBEE_PATH)/package/*/*.mk))

# Not through the toolchain's wrapper, which also builds boot loaders: on ARM
# these tables refer to a routine that they do not link with.
ifeq ($(BR2_PACKAGE_NANOBEE_UNWIND_TABLES),y)
UNWIND_TABLES_CFLAGS = -funwind-tables -fasynchronous-unwind-tables
TARGET_OPTIMIZATION += $(UNWIND_TABLES_CFLAGS)
# BusyBox turns them off again, and only these flags come after its own.
BUSYBOX_MAKE_OPTS += EXTRA_CFLAGS="$(UNWIND_TABLES_CFLAGS)"
endif
