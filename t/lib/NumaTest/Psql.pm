package NumaTest::Psql;

# A NumaTest::Session that gives each query to a new psql, as safe_psql() does: its
# statements are sent one by one, and nothing lasts until the next query.

use v5.36;
use parent 'NumaTest::Session';

my ( $NULL, $ROW_END, $FIELD_END ) = ( "\x1d", "\x1e", "\x1f" );
my @FORMAT = map { ( '--pset', $_ ) } 'tuples_only=off', "null=$NULL", "recordsep=$ROW_END",
  "fieldsep=$FIELD_END";

sub new ( $class, $server, %params ) {
    $params{extra_params} = [ @FORMAT, @{ $params{extra_params} // [] } ];
    return bless { server => $server, params => \%params }, $class;
}

sub connected ($self) { return 0 }

sub _fields ($line) {
    return [ map { $_ eq $NULL ? undef : $_ } $line eq '' ? '' : split /$FIELD_END/, $line, -1 ];
}

sub start ( $self, $sql ) {
    my ( $status, $stdout, $stderr ) =
      $self->{server}->psql( 'postgres', $sql, %{ $self->{params} } );
    my @results = split /$ROW_END\(\d+ rows?\)\n?/, $stdout;
    my ( $columns, @rows ) = map { _fields($_) } split /$ROW_END/, $results[-1] // '', -1;
    @$self{qw(pending columns rows)} = ( $sql, $columns // [], \@rows );
    $self->{error} = $status ? $stderr =~ s/^psql:<stdin>:\d+: //mgr : undef;
    return $self;
}

sub await_answer ( $self, $seconds ) { return delete $self->{pending} }

1;
