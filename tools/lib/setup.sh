# shellcheck shell=bash
# Sourced by the scripts that install what they lack. Sets "top" to the checkout.

top=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
top=${top%/tools/lib}

say() {
	echo "== $*" >&2
}

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	else
		command -v sudo >/dev/null || die "root or sudo is needed to run: $*"
		sudo "$@"
	fi
}

apt_patience=600

# Run apt-get once no other holds its locks. DPkg::Lock::Timeout would not cover
# that of the package lists.
apt_when_free() {
	local output told='' deadline=$((SECONDS + apt_patience))
	until output=$(as_root env LC_ALL=C apt-get -qq "$@" 2>&1); do
		[[ $output == *'Could not get lock'* && $SECONDS -lt $deadline ]] || die "$output"
		[ -n "$told" ] || say "waiting for another apt to finish"
		told=yes
		sleep 2
	done
	[ -z "$output" ] || echo "$output" >&2
}

apt_update() {
	[ -n "${apt_updated:-}" ] || apt_when_free update
	apt_updated=yes
}

put_file() {
	as_root mkdir -p "${1%/*}"
	echo "$3" | as_root tee "$1" >/dev/null
	as_root chmod "$2" "$1"
}

# Print what to ask apt for. Newer headers would bring a newer server with them.
matching_version() {
	local version
	if [[ $1 == postgresql-server-dev-* ]] &&
		version=$(dpkg-query -Wf '${Version}' "postgresql-${1##*-}" 2>/dev/null) &&
		apt-cache madison "$1" | grep -F " $version |" >/dev/null; then
		echo "$1=$version"
	else
		echo "$1"
	fi
}

# Print the links by which systemd or SysV init starts something unasked.
enabling_links() {
	find /etc/systemd /etc/rc?.d -type l \( -path '*.wants/*' -o -path '*.requires/*' -o \
		-path '/etc/rc?.d/S*' \) 2>/dev/null | sort || true
}

# Disable what the packages named have enabled since enabling_links printed $1.
disable_new_services() {
	local link target files
	files=$(dpkg-query -L "${@:2}" 2>/dev/null || true)
	while IFS= read -r link; do
		# update-rc.d removes all links of a service at once.
		target=$(readlink "$link") || continue
		target=${target##*/}
		grep -E '/(systemd/(system|user)|init\.d)/' <<<"$files" | sed 's|.*/||' |
			grep -Fx "$target" >/dev/null || continue
		say "disabling $target, which its package enabled; \"systemctl enable\" undoes that"
		if [[ $link == /etc/rc* ]]; then
			as_root env PATH="$PATH:/usr/sbin:/sbin" update-rc.d "$target" disable >&2
		else
			as_root rm "$link"
		fi
	done < <(enabling_links | comm -13 <(echo "$1") -)
}

# Install packages, but create no cluster, and start or enable no service.
install_inert() (
	temporary=() policy=/usr/sbin/policy-rc.d
	veto=/etc/postgresql-common/createcluster.d/numa_placement.conf

	# The files below must not hinder another installation, nor be removed by one.
	exec 9</var/lib/dpkg
	flock 9
	apt_when_free check

	# Upgrading a server's package restarts its running clusters.
	plan=$(apt-get -s install --no-install-recommends "$@") || die "apt cannot install $*"
	if grep -Eq '^Inst postgresql-([0-9]+|common) \[' <<<"$plan" &&
		[ -n "$(pg_lsclusters -h | awk '$4 !~ /^down/')" ]; then
		die "that would upgrade PostgreSQL and restart its clusters; upgrade it yourself first"
	fi

	links=$(enabling_links)
	mapfile -t added < <(awk '$1 == "Inst" && $3 !~ /^\[/ {print $2}' <<<"$plan")
	trap 'as_root rm -f "${temporary[@]}"; disable_new_services "$links" "${added[@]}"' EXIT
	if grep -Eq '^Inst postgresql-[0-9]+ ' <<<"$plan"; then
		temporary+=("$veto")
		put_file "$veto" 644 'create_main_cluster = false'
	fi
	if [ ! -e "$policy" ] && [ ! -L "$policy" ]; then
		temporary+=("$policy")
		put_file "$policy" 755 $'#!/bin/sh\nexit 101'
	fi
	as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get install -y -q \
		-o DPkg::Lock::Timeout="$apt_patience" --no-install-recommends "$@" >&2 9<&-
)

# Install those of the Debian packages that are missing.
need() {
	local package i missing=()
	if ! command -v dpkg-query >/dev/null; then
		say "this is not Debian; assuming that these are installed: $*"
		return
	fi
	for package; do
		[ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
			missing+=("$package")
	done
	((${#missing[@]} > 0)) || return 0
	say "installing ${missing[*]}"
	apt_update
	for i in "${!missing[@]}"; do
		missing[i]=$(matching_version "${missing[i]}")
	done
	install_inert "${missing[@]}"
}

# Export PG_CONFIG: the caller's, else a complete server on PATH, else Debian's 15.
need_postgresql() {
	local version
	need gcc libc6-dev make perl libkrb5-dev libnuma-dev
	if [ -n "${PG_CONFIG:-}" ]; then
		command -v "$PG_CONFIG" >/dev/null || die "PG_CONFIG is $PG_CONFIG, which cannot be run"
	elif version=$(pg_config --version 2>/dev/null) && [[ $version == 'PostgreSQL 1'[5-9]* ]] &&
		[ -x "$(pg_config --bindir)/postgres" ] &&
		[ -f "$(pg_config --includedir-server)/postgres.h" ]; then
		PG_CONFIG=pg_config
	else
		need postgresql-15 postgresql-server-dev-15
		PG_CONFIG=/usr/lib/postgresql/15/bin/pg_config
	fi
	PG_CONFIG=$(realpath -s "$(command -v "$PG_CONFIG")")
	export PG_CONFIG
}

# Not every build has PostgreSQL's test modules. Those of Debian's serve for all.
need_test_modules() {
	local modules=src/test/perl/PostgreSQL/Test/Cluster.pm
	need libipc-run-perl
	if [ ! -f "$(dirname "$("$PG_CONFIG" --pgxs)")/../../$modules" ] &&
		! compgen -G "/usr/lib/postgresql/*/lib/pgxs/$modules" >/dev/null; then
		need postgresql-client
	fi
}

# The emulator, and the kernels named.
need_lab() {
	local kernel
	need qemu-system-x86 busybox-static cpio kmod xz-utils zstd numactl
	for kernel; do
		"$top/lab/kernel" "$kernel" >/dev/null && continue
		say "refreshing the package lists, to try again"
		apt_update
		"$top/lab/kernel" "$kernel" >/dev/null
	done
}

# Install a conda-forge package by itself into the cache, and print its bindir.
# Root's cache is not in its home, which a server's user could not enter.
need_conda() {
	local cache=${XDG_CACHE_HOME:-$HOME/.cache} prefix
	[ "$(id -u)" != 0 ] || cache=/var/cache
	prefix=$cache/numa_placement/${1/=/-}
	if [ ! -f "$prefix/.complete" ]; then
		command -v micromamba >/dev/null || die "micromamba is needed to install $1"
		say "installing $1 from conda-forge into $prefix"
		(umask 022 && micromamba create -q -y -p "$prefix" -c conda-forge "$1" >&2) || return
		touch "$prefix/.complete"
	fi
	echo "$prefix/bin"
}
