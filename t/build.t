# The build names what it cannot work with, and PGXN's metadata fits the tree.

use v5.36;
use File::Temp      ();
use JSON::PP        qw(decode_json);
use NumaTest::Build qw(checkout pg_config pg_version shell);
use NumaTest::Local ();
use NumaTest::Util  qw(shell_quote);
use Test::More;

my $top   = checkout();
my $local = NumaTest::Local->new;

# What make says, and its exit status, if this program gives this answer.
sub make_with ( $program, $answer ) {
    my $dir = File::Temp->newdir;
    open my $file, '>', "$dir/$program" or die "$dir/$program: $!";
    print {$file} "#!/bin/sh\necho $answer\n";
    close $file or die "$dir/$program: $!";
    chmod 0755, "$dir/$program" or die "$dir/$program: $!";
    return shell( 'set +e; '
          . "PATH=$dir:\$PATH make -nC @{[ shell_quote($top) ]} PG_CONFIG=pg_config 2>&1;"
          . ' echo status $?' );
}

like(
    make_with( pg_config => "PostgreSQL $_" ),
    qr/needs PostgreSQL 15 to 19.* \Q$_\E.*status 2/s,
    "PostgreSQL $_ is refused"
) for qw(9.6.24 14.18 20devel);
like( make_with( uname => 'FreeBSD' ), qr/needs Linux.* FreeBSD.*status 2/s, 'so is FreeBSD' );
SKIP: {
    skip 'this server can use an extension image', 1 if pg_version() >= 18;
    like(
        shell( shell_quote( qw(make -n image -C), $top ) . ' || echo status $?' ),
        qr/image needs PostgreSQL 18.*status 2/s,
        'and an image for a server that could not use it'
    );
}

like(
    shell(
            'set +e; echo \'#include "postgres.h"\' | cat - '
          . shell_quote("$top/src/compat.h") . ' | '
          . shell_quote( qw(cc -E -DEXEC_BACKEND -o /dev/null -I),
            pg_config('--includedir-server') )
          . ' -; echo status $?'
    ),
    qr/error: .*built without EXEC_BACKEND.*status 1/s,
    'and a server that starts its processes with exec()'
);

my $meta = decode_json( $local->read_file("$top/META.json") );
ok( $meta->{$_}, "META.json has $_" )
  for qw(abstract license maintainer meta-spec name provides version);
my $provides = $meta->{provides}{numa_placement};
ok( -f "$top/$provides->{$_}", "its $_ exists" ) for qw(file docfile);
my ($version) = $local->read_file("$top/numa_placement.control") =~ /default_version = '(.*)'/;
like( $_->{version}, qr/^\Q$version\E[.]\d+$/, "its version is the control file's, in three parts" )
  for $meta, $provides;

done_testing;
