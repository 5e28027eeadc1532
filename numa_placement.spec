# For the PostgreSQL project's RPMs, from the archive that "make dist" writes:
#
#   rpmbuild -tb --define 'pgmajorversion 17' numa_placement-1.2.0.tar.gz
#
# Define pg_config as well for a server that is installed elsewhere.
%{!?pgmajorversion: %global pgmajorversion 19}
%{!?pg_config: %global pg_config /usr/pgsql-%{pgmajorversion}/bin/pg_config}

Name:           numa_placement_%{pgmajorversion}
Version:        1.2.0
Release:        1%{?dist}
Summary:        NUMA placement of PostgreSQL memory and processes
License:        PostgreSQL
Source0:        numa_placement-%{version}.tar.gz
BuildRequires:  gcc make krb5-devel numactl-devel openssl-devel postgresql%{pgmajorversion}-devel
Requires:       postgresql%{pgmajorversion}-server
# libnuma is opened at run time, so the dependency generator cannot see it.
Requires:       numactl-libs

%description
numa_placement spreads PostgreSQL's buffer pool and other shared memory over
the NUMA nodes of a machine, leaves private memory local, and keeps parallel
workers near their leader. Its views and functions report where memory and
processes are, and whether huge pages are in use.

%prep
%setup -q -n numa_placement-%{version}

%build
%make_build PG_CONFIG=%{pg_config}

%install
%make_install PG_CONFIG=%{pg_config}
find %{buildroot} -type f -printf '/%%P\n' >files.list

%files -f files.list
%license LICENSE
%doc README.md CHANGELOG.md docs monitoring
