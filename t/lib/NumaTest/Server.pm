package NumaTest::Server;

# A throwaway PostgreSQL server, on this machine or in a guest. What differs between
# the two is left to its NumaTest::Machine. NumaTest has the manual.

use v5.36;
use NumaTest::Setup   ();          # before PostgreSQL's modules
use Carp              qw(croak);
use List::Util        qw(first);
use NumaTest::Build   qw(bindir fixed_io_workers template);
use NumaTest::Local   ();
use NumaTest::Session ();
use NumaTest::Util    qw(check_options shell_quote);
use parent qw(NumaTest::Workers PostgreSQL::Test::Cluster);

my @LAUNCH = qw(settings prefix setup cgroup capabilities);
my $READY  = qr/\[(\d+)\] LOG:  database system is ready to accept/;

# Nothing here bears on placement: it spares the emulator work, and keeps the
# machine idle when the test is.
my %DEFAULTS = (
    autovacuum       => 'off',
    fsync            => 'off',
    jit              => 'off',
    listen_addresses => '',
    log_checkpoints  => 'off',
    log_line_prefix  => '%m [%p] ',
    log_timezone     => 'GMT',
    max_wal_size     => '64MB',
    min_wal_size     => '2MB',
    timezone         => 'GMT',
    wal_init_zero    => 'off',
    wal_keep_size    => '32MB',
);

# As Cluster's, it has no data directory yet.
sub new ( $class, $name, %params ) {
    my $machine = delete $params{machine} // NumaTest::Local->new;
    my %place   = $machine->server_place;
    local $ENV{PATH} = bindir() . ":$ENV{PATH}";
    my $self = $class->SUPER::new( $name, port => $place{port}, %params );
    @$self{qw(machine place settings)} = ( $machine, \%place, {} );
    return $self;
}

# From a template, since Cluster's init() would run initdb each time.
sub create ( $class, $machine, %options ) {
    state $count = 0;
    %options = ( $machine->server_defaults, %options );
    check_options( \%options, @LAUNCH, qw(scale stock extension templates start) );
    my $self = $class->new( 'node' . ++$count, machine => $machine );
    mkdir $_, 0700 or croak "$_: $!" for $self->backup_dir, $self->archive_dir;

    $self->{template} = {
        scale     => $options{scale},
        extension => $options{extension} // !$options{stock},
        templates => $options{templates},
    };
    my $archive = shell_quote( template( %{ $self->{template} } ) );
    my $dir     = shell_quote( $self->dir );
    $machine->run( "mkdir -m 700 $dir && tar -C $dir --numeric-owner -b 2048 -xmf $archive"
          . " && : >$dir/postgresql.conf" );
    $self->_take_options(
        %options{ grep { exists $options{$_} } @LAUNCH },
        settings => {
            %DEFAULTS,
            fixed_io_workers(),
            port                     => $self->port,
            unix_socket_directories  => $self->host,
            shared_preload_libraries => $options{stock} ? '' : 'numa_placement',
            %{ $options{settings} // {} },
        }
    );
    return $options{start} // 1 ? $self->start : $self;
}

sub machine       ($self) { return $self->{machine} }
sub dir           ($self) { return $self->data_dir }
sub pid           ($self) { return $self->{pid} // croak 'the server is not running' }
sub running       ($self) { return $self->{machine}->server_runs($self) }
sub ready_message ($self) { return $READY }

sub data_dir ($self) { return $self->{place}{data_dir} // $self->SUPER::data_dir }
sub host     ($self) { return $self->{place}{host}     // $self->SUPER::host }
sub port     ($self) { return $self->{settings}{port}  // $self->SUPER::port }

sub configure ( $self, %settings ) {
    return if !%settings;
    @{ $self->{settings} }{ keys %settings } = values %settings;
    my $file = $self->dir . '/postgresql.conf';
    my @kept = grep { !( /^([\w.]+)/ && exists $settings{$1} ) }
      split /\n/, $self->{machine}->read_file($file);
    my @new = map { "$_ = '" . $settings{$_} =~ s/(['\\])/$1$1/gr . "'" }
      grep { defined $settings{$_} } sort keys %settings;
    $self->{machine}->write_file( $file, join '', map { "$_\n" } @kept, @new );
    return;
}

sub _take_options ( $self, %options ) {
    check_options( \%options, @LAUNCH );
    $self->configure( %{ delete $options{settings} // {} } );
    @$self{ keys %options } = values %options;
    return;
}

sub _environment ($self) {
    return sprintf 'export PGDATA=%s PGHOST=%s PGPORT=%s PGUSER=postgres LC_ALL=C PATH=%s:"$PATH"',
      map { shell_quote($_) } $self->dir, $self->host, $self->port, $self->{machine}->server_bindir;
}

# The shell script that runs $program, which is or starts the postmaster, as the options ask.
sub launch_script ( $self, $program ) {
    my $as_user = $self->{machine}->as_server_user( @{ $self->{capabilities} // [] } );
    return join "\n", 'set -e', $self->_environment,
      $self->{cgroup} ? "echo \$\$ >$self->{cgroup}/cgroup.procs" : (),
      $self->{setup} // (),
      join ' ', 'exec', $self->{prefix} // (), $as_user, $program;
}

sub start ( $self, %options ) {
    croak 'the server is already running' if $self->running;
    my %params = exists $options{fail_ok} ? delete %options{fail_ok} : ();
    $self->_take_options(%options);
    $self->{pid} = $self->{machine}->start_server( $self, %params );
    return $self->{pid} ? $self : 0;
}

sub start_under ( $self, @command ) {
    local $self->{prefix} = shell_quote(@command);
    return $self->start;
}

sub stop ( $self, $mode = undef, %params ) {
    delete $self->{session};
    return $self if !$self->{pid};
    $self->{machine}->stop_server( $self, $mode // 'fast', %params ) or return 0;
    delete $self->{pid};
    return $self;
}

# Cluster calls this for every server when the test ends.
sub teardown_node ( $self, % ) { return $self->{machine}->leave_server($self) }

sub restart      ( $self, %options )  { return $self->stop->start(%options) }
sub restart_with ( $self, %settings ) { return $self->restart( settings => \%settings ) }

sub discard ($self) {
    $self->stop;
    $self->{machine}->run( 'exec rm -r ' . shell_quote( $self->dir ) );
    return;
}

sub reload ( $self, %settings ) {
    my $offset = $self->{machine}->server_log_end($self);
    $self->configure(%settings);
    $self->{machine}->signal( 'HUP', $self->pid );
    $self->wait_for_log( qr/received SIGHUP/, $offset );

    # The postmaster accepts again only when it has signalled every child.
    $self->session->disconnect;
    return $self;
}

sub crash ( $self, $pid = undef ) {
    my $offset = $self->{machine}->server_log_end($self);
    $pid //= $self->kept_session->pid;
    $self->{machine}->signal( 'KILL', $pid ) or croak "could not kill $pid: $!";
    $self->wait_for_log( qr/reinitializing.*$READY/s, $offset );
    delete $self->{session};
    return $self;
}

# Both start from one template, so the standby needs no base backup.
sub standby ( $self, %options ) {
    my %settings = %{ $self->{settings} };
    delete @settings{qw(port unix_socket_directories)};
    my $standby = ( ref $self )->create(
        $self->{machine},
        %options,
        %{ $self->{template} },
        start    => 0,
        settings => {
            %settings,
            primary_conninfo => $self->connstr . ' user=postgres',
            %{ $options{settings} // {} },
        },
    );
    $standby->run( 'touch ' . $standby->dir . '/standby.signal' );
    $standby->start->wait_for_log(qr/started streaming WAL/);
    return $standby;
}

sub log_text  ($self) { return $self->{machine}->server_log($self) }
sub whole_log ($self) { return $self->{machine}->whole_server_log($self) }

sub wait_for_log ( $self, $pattern, $offset = 0 ) {
    return $self->{machine}->await_server_log( $self, $pattern, $offset );
}

sub children ($self) { return $self->{machine}->children( $self->pid ) }

sub child ( $self, $title ) {
    my $children = $self->children;
    return first { $children->{$_} =~ $title } keys %$children;
}

# A child may end between being listed and being looked at.
sub map_processes ( $self, $look ) {
    my @seen = $look->( $self->pid );
    for my $pid ( keys %{ $self->children } ) {
        next if eval { push @seen, $look->($pid); 1 };
        my $error = $@;
        croak $error if ( $self->{machine}->try_read_file("/proc/$pid/cmdline") // '' ) ne '';
    }
    return @seen;
}

sub session ( $self, %options ) {
    my $socket = $self->host . '/.s.PGSQL.' . $self->port;
    return NumaTest::Session->new( $self->{machine}, $socket, %options );
}

# From 18 on, I/O workers are the first to touch the buffers that a scan reads.
sub session_on ( $self, $node, %options ) {
    my $session  = $self->session(%options);
    my $children = $self->children;
    my $cpus     = join ',', $self->{machine}->node_cpus($node);
    $self->{machine}->run("exec taskset -pc $cpus $_")
      for $session->pid, grep { $children->{$_} =~ /\bio worker/ } keys %$children;
    return $session;
}

sub kept_session ($self) {
    delete $self->{session} if $self->{session} && !$self->{session}->connected;
    return $self->{session} //= $self->session;
}

sub as ( $self, $role, $database = 'postgres' ) {
    return ( connstr => $self->connstr($database) . " user=$role" );
}

sub _via ( $self, @params ) { return $self->{machine}->query_session( $self, @params ) }

sub sql   ( $self, $sql, @params ) { return $self->_via(@params)->sql($sql) }
sub row   ( $self, $sql, @params ) { return $self->_via(@params)->row($sql) }
sub rows  ( $self, $sql, @params ) { return $self->_via(@params)->rows($sql) }
sub pairs ( $self, $sql, @params ) { return $self->_via(@params)->pairs($sql) }
sub error ( $self, $sql, @params ) { return $self->_via(@params)->error($sql) }

sub command ( $self, $command ) {
    return $self->_environment . '; exec ' . $self->{machine}->as_server_user . " $command";
}

sub run ( $self, $command, $seconds = undef ) {
    return $self->{machine}->run( $self->command($command), $seconds );
}

sub spawn ( $self, $command ) { return $self->{machine}->spawn( $self->command($command) ) }

# With the results to expect, it is Cluster's test of the same name.
sub pgbench ( $self, $arguments, @expected ) {
    return $self->SUPER::pgbench( $arguments, @expected ) if @expected;
    return $self->spawn_pgbench($arguments)->finish;
}

sub spawn_pgbench ( $self, $arguments ) { return $self->spawn("pgbench -n $arguments") }

sub balanced ($self) {
    return 't' eq $self->sql(<<~'SQL');
        SELECT coalesce(sum(delta), 0) = ALL (ARRAY[
            (SELECT sum(abalance) FROM pgbench_accounts),
            (SELECT sum(tbalance) FROM pgbench_tellers),
            (SELECT sum(bbalance) FROM pgbench_branches)])
        FROM pgbench_history
        SQL
}

1;
