# A PSGI application whose paths each hang in one way.
use HTTP::Tiny;

sub {
    my $path = shift->{PATH_INFO};
    HTTP::Tiny->new(timeout => 3600, no_proxy => '127.0.0.1')->get("http://127.0.0.1:$ENV{UPSTREAM}/") if $path eq '/upstream';
    1 while $path eq '/spin';
    [200, [], [join ',', 1 .. 1000]];
}
