#!/usr/bin/perl
# When lab/guest boots again, and when it must not. A script plays the emulator.
use v5.36;
use File::Copy qw(cp);
use File::Temp qw(tempdir);
use FindBin;
use Test::More;

my $dir = tempdir( CLEANUP => 1 );

sub put_script ( $name, $text ) {
    open my $out, '>', "$dir/$name" or die "could not write $name: $!\n";
    print {$out} "#!/bin/bash\n$text";
    close $out or die "could not write $name: $!\n";
    chmod 0755, "$dir/$name";
    return;
}

cp( "$FindBin::RealBin/../lab/$_", $dir ) or die "could not copy lab/$_: $!\n" for qw(guest tsc.c);
put_script( 'kernel', "echo /nowhere\n" );
put_script( 'job.sh', q{} );

# The Nth boot runs the Nth line of $BOOTS. "begin" and "finish" do as lab/init does.
put_script( 'qemu-system-x86_64', <<'SH' );
cd "$(dirname "$0")"
echo "$*" >>boots
begin() { mkdir started || exit 0; echo 'the job acts'; }
finish() { echo "$1" >status; }
hang() { exec sleep 600; }
eval "$(sed -n "$(wc -l <boots)p" <<<"$BOOTS")"
SH

# Returns the exit status, the emulator's command lines, and all that was printed.
sub guest ( $environment, @boots ) {
    local %ENV = ( PATH => "$dir:$ENV{PATH}", BOOTS => join( "\n", @boots ), %$environment );
    unlink "$dir/boots";
    my $output = qx(bash '$dir/guest' '$dir' 2>&1);
    my $status = $? >> 8;
    return ( $status, [ -e "$dir/boots" ? qx(cat '$dir/boots') : () ], $output );
}

my $good  = 'begin; finish 0';
my $again = qr/booting again\n.*the job acts/s;

# Name, environment, what each boot does; then the exit status, boots and output expected.
for my $case (
    [ 'a job that passes',        {}, [$good], 0, 1, qr/\Athe job acts\n\z/ ],
    [ 'a job that fails',         {}, [ 'begin; finish 3', $good ], 3, 1, qr/\Athe job acts\n\z/ ],
    [ 'a panic at boot',          {}, [ 'exit 0',          $good ], 0, 2, $again ],
    [ 'an emulator lost at boot', {}, [ 'kill -KILL $$',   $good ], 0, 2, $again ],
    [ 'options that are refused', {}, [ 'exit 1',          $good ], 125, 1, qr/status 1/ ],
    [ 'a guest that never boots', {}, [ ('exit 0') x 3,    $good ], 125, 3, qr/not finish/ ],
    [ 'a panic in the job',       {}, [ 'begin; exit 0',   $good ], 125, 1, qr/crashed/ ],
    [ 'an emulator lost in the job', {}, [ 'begin; kill -KILL $$',  $good ], 125, 1, qr/signal 9/ ],
    [ 'a hang after the job',        {}, [ 'begin; finish 4; hang', $good ], 4,   1, qr/acts\n\z/ ],
    [ 'a hang at boot', { BOOT_LIMIT => 2 }, [ 'hang', $good ], 0, 2, qr/within 2 s.*$again/ ],
    [
        'a hang in the job',
        { BOOT_LIMIT => 2, LIMIT => 4 },
        [ 'begin; hang', $good ],
        125, 1, qr/LIMIT is 4 s/
    ],
  )
{
    my ( $name, $environment, $script, @expected ) = @$case;
    my ( $status, $boots, $output ) = guest( $environment, @$script );
    is( $status,        $expected[0], "$name: exit status" );
    is( scalar @$boots, $expected[1], "$name: boots" );
    like( $output, $expected[2], "$name: output" );
}

my ( undef, $boots ) = guest( { NODES => 2, CPUS => 4, THREADS => 2 }, $good );
like( $boots->[0], qr/-smp 8,sockets=2,cores=2,threads=2 /, 'THREADS divides the cores' );
like( ( guest( { CPUS => 3, THREADS => 2 }, $good ) )[2], qr/THREADS must divide/,
    'or is refused' );

put_script( 'qemu-system-aarch64', 'exec qemu-system-x86_64 as-arm "$@"' );
( undef, $boots ) = guest( { KERNEL => '6.12-arm64', GUEST_USR => $dir }, $good );
like( $boots->[0], qr/^as-arm .*-machine virt/, 'a kernel for ARM gets that machine' );
like( ( guest( { KERNEL => '6.12-arm64' }, $good ) )[2], qr/needs GUEST_USR/,
    'but not without programs for it' );

done_testing;
