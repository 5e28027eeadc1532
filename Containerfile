# An extension image, to be mounted beside a server of PostgreSQL 18 or later:
#
#   podman build --build-arg BASE=SERVER-IMAGE -t numa_placement .
#
# BASE is the image that the server runs in, so that the library is compiled for its
# PostgreSQL, C library and architecture. It must have PostgreSQL from Debian packages.
ARG BASE
FROM ${BASE} AS build
USER 0
RUN server=$(ls /usr/lib/postgresql/*/bin/postgres | tail -n 1) && \
    apt-get update && \
    apt-get install -y --no-install-recommends gcc libc6-dev libkrb5-dev libnuma-dev make \
        "postgresql-server-dev-$(echo "$server" | tr -cd 0-9)" && \
    ln -s "${server%/*}" /pgbin
COPY . /src
RUN make -C /src PG_CONFIG=/pgbin/pg_config clean && \
    make -C /src PG_CONFIG=/pgbin/pg_config -j"$(nproc)" image

FROM scratch
COPY --from=build /src/image/ /
