package NumaTest::Node;

use v5.36;
use NumaTest::Setup         ();           # before PostgreSQL's modules
use Carp                    qw(croak);
use Exporter                qw(import);
use List::Util              qw(mesh);
use NumaTest::Build         qw(bindir checkout pg_config program refuse template);
use NumaTest::Local         ();
use NumaTest::Util          qw(check_options poll_until shell_quote);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file system_or_bail);
use parent 'PostgreSQL::Test::Cluster';

## no critic (ProhibitAutomaticExportation) as in Test::More
our @EXPORT = qw(new_node kernel bindir checkout pg_config poll_until program refuse);
## use critic

# The template's superuser. PostgreSQL::Test::Utils has just cleared this.
$ENV{PGUSER} = 'postgres';    ## no critic (RequireLocalizedPunctuationVars)

my %DEFAULTS = (
    autovacuum       => 'off',
    fsync            => 'off',
    jit              => 'off',
    listen_addresses => '',
    log_checkpoints  => 'off',
);

sub kernel () { return NumaTest::Local->new }

sub new_node (%options) {
    state $count = 0;
    check_options( \%options, qw(settings stock extension start) );
    my $node = __PACKAGE__->new( 'node' . ++$count );

    # In place of init(), which would run initdb each time.
    mkdir $_, 0700 or croak "$_: $!" for $node->data_dir, $node->backup_dir, $node->archive_dir;
    system_or_bail( 'tar', '-C', $node->data_dir, '-xf', template( templates => 1 ) );
    $node->configure( %DEFAULTS, port => $node->port, unix_socket_directories => $node->host );

    my $create = $options{extension} // !$options{stock};
    my $start  = $options{start}     // 1;
    $node->configure( shared_preload_libraries => 'numa_placement' ) if !$options{stock};
    $node->configure( %{ $options{settings} // {} } );
    $node->start                                                      if $start || $create;
    $node->safe_psql( 'postgres', 'CREATE EXTENSION numa_placement' ) if $create;
    $node->stop                                                       if !$start;
    return $node;
}

sub configure ( $self, %settings ) {
    for my $name ( sort keys %settings ) {
        $self->adjust_conf( 'postgresql.conf', $name, undef );
        next if !defined $settings{$name};
        my $value = $settings{$name} =~ s/(['\\])/$1$1/gr;
        $self->append_conf( 'postgresql.conf', "$name = '$value'" );
    }
    return;
}

sub start ( $self, %params ) {
    $self->{log_start} = -s $self->logfile || 0;
    return $self->SUPER::start(%params);
}

sub restart_with ( $self, %settings ) {
    $self->stop;
    $self->configure(%settings);
    return $self->start;
}

# start() takes pg_ctl from PATH, and the postmaster inherits from that.
sub start_under ( $self, @command ) {
    my $dir = PostgreSQL::Test::Utils::tempdir();
    append_to_file( "$dir/pg_ctl",
        "#!/bin/sh\nexec " . shell_quote( @command, bindir() . '/pg_ctl' ) . qq{ "\$@"\n} );
    chmod 0700, "$dir/pg_ctl" or croak "$dir/pg_ctl: $!";
    local $ENV{PATH} = "$dir:$ENV{PATH}";
    return $self->start;
}

sub pid ($self) { return ( slurp_file( $self->data_dir . '/postmaster.pid' ) =~ /(\d+)/ )[0] }

sub log_text ($self) { return slurp_file( $self->logfile, $self->{log_start} ) }

sub as ( $self, $role, $database = 'postgres' ) {
    return ( connstr => $self->connstr($database) . " user=$role" );
}

sub error ( $self, $sql, %params ) {
    my ( $status, undef, $stderr ) = $self->psql( 'postgres', $sql, %params );
    return $status ? $stderr =~ s/^psql:<stdin>:\d+: //mgr : '';
}

sub rows ( $self, $sql, %params ) {
    my ( $null, $row_end, $field_end ) = ( "\x1d", "\x1e", "\x1f" );
    my @format = map { ( '--pset', $_ ) } 'tuples_only=off', 'footer=off', "null=$null",
      "recordsep=$row_end", "fieldsep=$field_end";
    my ( $names, @rows ) = map { [ $_ eq '' ? '' : split /$field_end/, $_, -1 ] }
      split /$row_end/, $self->safe_psql( 'postgres', $sql, %params, extra_params => \@format ), -1;
    return map {
        +{ mesh $names, [ map { $_ eq $null ? undef : $_ } @$_ ] }
    } @rows;
}

sub row ( $self, $sql, %params ) {
    my @rows = $self->rows( $sql, %params );
    croak @rows . " rows, not one, from: $sql" if @rows != 1;
    return $rows[0];
}

1;

__END__

=head1 NAME

NumaTest::Node - a PostgreSQL::Test::Cluster that has the extension

=head1 SYNOPSIS

    use v5.36;
    use NumaTest::Node;
    use PostgreSQL::Test::Utils;
    use Test::More;

    my $node = new_node( settings => { 'numa_placement.buffers' => 'striped' } );
    is( $node->safe_psql( 'postgres', 'SELECT state FROM numa_placement_status' ), 'active' );
    done_testing;

Run it with C<tools/test t/NAME.t>.

=head1 DESCRIPTION

For tests on this machine. Load it before PostgreSQL's modules: it finds them,
stages the extension, puts the staged programs on PATH, and changes to a new
directory under F</tmp>. A failed test shows the end of each log, and leaves that
directory behind.

The server refuses to run as root. A test that root starts therefore goes on as
C<nobody>, and C<checkout()> is then a copy that this user can read.

PG_CONFIG and NUMA_TEST_BINDIR are as in L<NumaTest>.

=head1 FUNCTIONS

    new_node(%options)      a running node; its superuser is "postgres", and it
                            has data checksums, but no autovacuum or JIT
        settings => {...}   for postgresql.conf
        stock => 1          without the extension, preloaded or created
        extension => 0 or 1 whether it is created, whatever "stock" says
        start => 0          leave it stopped

    kernel()                this machine, with read_file and the methods
                            under "What the kernel says" in NumaTest
    refuse('EPERM', @calls) a command under which those system calls fail

C<bindir>, C<checkout>, C<pg_config>, C<poll_until> and C<program>
are as in L<NumaTest>.

=head1 METHODS

Those of PostgreSQL::Test::Cluster, as far as version 15 has them, and:

    configure(%settings)        change postgresql.conf; undef removes a setting
    restart_with(%settings)     stop, configure and start
    start_under(@command)       start once under a command such as taskset
    pid                         the postmaster's
    log_text                    the log since start, start_under or restart_with

    rows($sql, %params)         the result of one query, as hashes; NULL is undef
    row($sql, %params)          the only row
    error($sql, %params)        the error with its DETAIL and HINT, or '' if none
    as($role, $database)        %params for these, psql and safe_psql, to connect
                                as that role; the database is "postgres" by default

=cut
