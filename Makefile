MODULE_big = numa_placement
EXTENSION = numa_placement
DATA = numa_placement--1.0.sql
PGFILEDESC = "numa_placement - spread shared memory and processes over NUMA nodes"

OBJS = numa_placement.o $(patsubst %.c,%.o,$(wildcard src/*.c src/*/*.c))
PG_CPPFLAGS = -I$(srcdir)/src

# libnuma is opened at run time (src/os/libnuma.c), so it is not linked.
SHLIB_LINK = -ldl

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h)
