MODULE_big = numa_placement
EXTENSION = numa_placement
# Only the last script may change. CREATE EXTENSION runs that of 1.1, and then the updates.
DATA = numa_placement--1.0.sql numa_placement--1.0--1.1.sql \
	numa_placement--1.1.sql numa_placement--1.1--1.2.sql
PGFILEDESC = "numa_placement - spread shared memory and processes over NUMA nodes"

top := $(dir $(firstword $(MAKEFILE_LIST)))
OBJS = numa_placement.o \
	$(patsubst $(top)%.c,%.o,$(sort $(wildcard $(top)src/*.c $(top)src/*/*.c)))
PG_CPPFLAGS = -I$(srcdir)/src
EXTRA_CLEAN = image shim results regression.diffs regression.out

# libnuma is opened at run time (src/os/calls.c), so it is not linked.
SHLIB_LINK = -ldl

# JIT would not read our bitcode: it inlines only from libraries named with $libdir/.
override with_llvm = no

ifneq ($(shell uname -s),Linux)
$(error numa_placement needs Linux, and this system is $(shell uname -s))
endif

PG_CONFIG ?= pg_config
pg_version := $(word 2,$(shell $(PG_CONFIG) --version))
ifeq ($(pg_version),)
$(error cannot run $(PG_CONFIG): install PostgreSQL's server headers, or set PG_CONFIG)
endif
ifeq ($(filter 15% 16% 17% 18% 19%,$(pg_version)),)
$(error numa_placement needs PostgreSQL 15 to 19, and $(PG_CONFIG) is for $(pg_version))
endif

# A server that was built elsewhere, such as conda's, names a compiler that is
# not here.
ifeq ($(shell command -v $(firstword $(shell $(PG_CONFIG) --cc))),)
foreign_build = yes
endif

# PGXS has a "check" of its own, which only says that it is not supported.
own_targets = check labcheck suite labsuite stress fuzz dist
ifneq ($(filter-out $(own_targets),$(or $(MAKECMDGOALS),all)),)
NO_INSTALLCHECK = 1
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard $(top)src/*.h $(top)src/*/*.h)

ifdef foreign_build
CC = cc

# Its headers may ask for xlocale.h, which glibc has merged into locale.h.
override CPPFLAGS += -idirafter shim
$(OBJS): | shim/xlocale.h
shim/xlocale.h:
	mkdir -p shim && echo '#include <locale.h>' >$@
endif

# Another compiler than the server's, or an older one, may not know all of its flags.
cc_accepts = $(shell $(CC) -Werror -Wformat $(1) -fsyntax-only -xc /dev/null 2>/dev/null && echo $(1))
ifeq ($(call cc_accepts,$(CFLAGS)),)
override CFLAGS := $(foreach flag,$(CFLAGS),$(if \
	$(filter -W% -fexcess% -fno-merge%,$(flag)),$(call cc_accepts,$(flag)),$(flag)))
endif
ifneq ($(findstring clang,$(shell $(CC) --version)),)
override CPPFLAGS += -Dgnu_printf=printf
endif

ifdef VPATH
$(shell mkdir -p $(sort $(dir $(OBJS))))
endif

# The files of an extension image, laid out as CloudNativePG mounts it. The library is
# linked anew to look for libnuma beside itself, so the server needs no LD_LIBRARY_PATH.
IMAGE_DIR = image
LIBNUMA = $(shell $(CC) -print-file-name=libnuma.so.1)
LIBNUMA_LICENSES = /usr/share/doc/libnuma1/copyright /usr/share/common-licenses/LGPL-2.1
ifneq ($(and $(filter image,$(MAKECMDGOALS)),$(filter 15% 16% 17%,$(pg_version))),)
$(error an extension image needs PostgreSQL 18 or later, and $(PG_CONFIG) is for $(pg_version))
endif
image: $(OBJS)
	@ls $(LIBNUMA) $(LIBNUMA_LICENSES) >/dev/null || \
		{ echo 'name libnuma.so.1 in LIBNUMA, and its licenses in LIBNUMA_LICENSES' >&2; exit 1; }
	install -Dm644 $(LIBNUMA) '$(IMAGE_DIR)/lib/libnuma.so.1'
	install -Dm644 -t '$(IMAGE_DIR)/licenses/libnuma' $(LIBNUMA_LICENSES)
	install -Dm644 -t '$(IMAGE_DIR)/licenses/$(EXTENSION)' $(top)LICENSE
	install -Dm644 -t '$(IMAGE_DIR)/share/extension' $(addprefix $(top),$(EXTENSION).control $(DATA))
	umask 022 && $(LINK.shared) -o '$(IMAGE_DIR)/lib/$(shlib)' $(OBJS) -Wl,-rpath,'$$ORIGIN' \
		$(LDFLAGS) $(LDFLAGS_SL) $(SHLIB_LINK)
endif # PGXS

# Tests stage the extension for themselves, and start their own servers.
TESTS = $(sort $(wildcard $(top)t/*.t))
LAB_TESTS = $(sort $(wildcard $(top)t/numa/*.t))
STRESS_SECONDS = 1200
run_prove = PG_CONFIG='$(PG_CONFIG)' prove -I $(top)t/lib $(PROVE_FLAGS)

check: staged-check
staged-check:
	$(run_prove) $(TESTS)

installcheck:
	@test -f '$(datadir)/extension/$(EXTENSION).control' || \
		{ echo '$(EXTENSION) is not installed: run "make install" or "make check"' >&2; exit 1; }
	NUMA_TEST_BINDIR='$(bindir)' $(run_prove) $(TESTS)

labcheck:
	$(run_prove) $(LAB_TESTS)

suite:
	PG_CONFIG='$(PG_CONFIG)' $(top)tools/suite

labsuite:
	PG_CONFIG='$(PG_CONFIG)' $(top)tools/suite --lab

stress:
	STRESS_SECONDS=$(STRESS_SECONDS) $(run_prove) -v $(top)t/numa/stress.t

fuzz:
	PG_CONFIG='$(PG_CONFIG)' $(top)tools/fuzz

# The last commit, as PGXN and as the packages want it.
release = $(EXTENSION)-$(shell sed -n 's/^  "version": "\(.*\)",/\1/p' $(top)META.json)
dist:
	git -C $(top) archive --format=zip --prefix=$(release)/ HEAD >$(release).zip
	git -C $(top) archive --format=tar.gz --prefix=$(release)/ HEAD >$(release).tar.gz

.PHONY: $(own_targets) staged-check installcheck image
