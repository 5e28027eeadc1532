# Run each sql/*.sql under pg_regress, in a database of its own, on a server
# that preloads the library. Actual output is left in results/.

use v5.36;
use File::Basename qw(basename dirname);
use File::Glob     qw(bsd_glob);
use NumaTest;
use Test::More;

my $top        = checkout();
my $pg_regress = dirname( pg_config('--pgxs') ) . '/../test/regress/pg_regress';
my $server     = host->server( extension => 0 );
is( $server->sql(q{SELECT current_setting('server_version_num')::int / 10000}),
    pg_version(), 'the server is the one that PG_CONFIG names' );

chdir $top or die "$top: $!";
for my $file ( bsd_glob('sql/*.sql') ) {
    my $name    = basename( $file, '.sql' );
    my $creates = host->read_file("$top/$file") =~ /^CREATE EXTENSION numa_placement/mi;
    my ( $output, $status ) = host->try_run(
            'cd '
          . shell_quote($top) . ' && '
          . shell_quote(
            $pg_regress,                                       '--bindir=' . bindir(),
            '--host=' . $server->dir,                          '--port=5432',
            '--user=postgres',                                 '--dbname=contrib_regression',
            $creates ? () : '--load-extension=numa_placement', $name
          )
    );
    is( $status, 0, $file )
      or diag( host->try_read_file("$top/regression.diffs") || $output );
}
done_testing;
