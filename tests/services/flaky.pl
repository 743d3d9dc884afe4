# Relays port 9001 to the S3 server, but answers 503 when a connection opens with a request that it
# has not seen before, and prints that request. Given a number, it stalls after that many bytes of a
# connection.
use strict;
use warnings;
use IO::Select;
use IO::Socket::INET;

$| = 1;
$SIG{CHLD} = 'IGNORE';
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1:9001', Listen => 128) or die $!;
my $allowance = shift // 'Inf';
my %seen;
while (1) {
    my $client = $listener->accept or next;
    sysread $client, my $bytes, 4096 or next;
    my ($request) = $bytes =~ /^(\S+ \S+)/;
    my $refused = !$seen{$request}++;
    print "$request\n" if $refused;
    next if fork;
    if ($refused) {
        print $client "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
        1 while sysread $client, $bytes, 4096;
        exit;
    }
    my $server = IO::Socket::INET->new('127.0.0.1:9000') or die $!;
    print $server $bytes;
    while (my ($from) = IO::Select->new($client, $server)->can_read) {
        sysread $from, $bytes, 4096 or exit;
        print { $from == $client ? $server : $client } $bytes;
        next if ($allowance -= length $bytes) > 0;
        print "stalled\n";
        sleep;
    }
}
