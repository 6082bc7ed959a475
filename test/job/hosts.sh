#!/bin/bash
# Jobs across two hosts under a real launcher, on networks with the usual defects. Each test has its own pair.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/runner.sh"
enclosure=("$SOURCE_DIR/contrib/two-hosts")
side_by_side=4

spread() {
    succeeds across "$1" suite --transport shm,udp "${@:2}"
    says '^ok finalize'
    remarks_at_most 0
}

# on_both COMMAND...: with $number as each host's number, in any argument.
on_both() {
    on a "${@//\$number/1}"
    on b "${@//\$number/2}"
}

# Linux passes a batch of datagrams between namespaces as one, which no wire does.
send_datagrams_singly() { on_both ip link set dev eth0 gso_max_segs 1; }

# firewall RULE: for what arrives at host b.
firewall() {
    on b nft "add table inet wall; add chain inet wall in { type filter hook input priority 0; }; add rule inet wall in $1"
}

test_ipv4() { if full; then spread 4; else spread 4 --quick; fi; }
test_ipv6() { TERN_DEVICES=2001:db8::/64 spread 2 --quick; }
test_ipv4_with_faults() { TERN_FAULTS=$heavy_faults spread 4 --quick --expect packets_resent; }
test_ipv6_with_real_loss() {
    send_datagrams_singly
    firewall 'meta l4proto udp numgen random mod 10 0 drop'
    TERN_DEVICES=2001:db8::/64 spread 2 --quick --expect packets_resent
}
full_test_beyond_4_gib() { spread 2 --quick huge; }

test_sleeps_on_shared_memory_and_network_at_once() { spread 4 --quick idle_wait; }
test_progresses_while_computing() { spread 2 --quick sender_computes receiver_computes; }
test_short_jobs_with_loss() {
    for seed in {1..4}; do TERN_FAULTS=$heavy_faults,seed=$seed spread 4 last_words; done
}

# ---- Choosing the network ----

# A bridge with a container behind it, the same address on every host, and a lower number than eth0.
add_dead_end() {
    on_both ip link add name "$1" type bridge
    on_both ip link add name container master "$1" up type veth peer name inside
    on_both ip address add 198.51.100.1/24 dev "$1"
    on_both ip link set dev inside up
    on_both ip link set dev "$1" up
}

passes_over() {
    add_dead_end "$1"
    spread 2 --quick ping_pong stream
}
define test_passes_over_docker0 passes_over docker0
define test_passes_over_a_dead_end_with_an_ordinary_name passes_over eno1

test_blocked_link_is_reported_with_both_ends() {
    add_dead_end docker0
    firewall 'meta l4proto udp drop'
    TERN_PEER_TIMEOUT=1s fails across 2 suite ping_pong
    says 'rank (1 on (host )?b|0 on (host )?a)' '192\.0\.2\.1' '192\.0\.2\.2'
}

test_keeps_to_the_port_range_of_a_firewall() {
    firewall 'udp dport != 5000-5001 drop'
    TERN_UDP_PORTS=5000-5001 spread 4 all_to_all
    TERN_UDP_PORTS=5000 fails across 4 suite all_to_all
    says TERN_UDP_PORTS
}

test_ranks_agree_on_a_transport_that_both_have() {
    # shellcheck disable=SC2016
    succeeds across 2+1 sh -c 'if [ "$PMIX_RANK" = 1 ]; then export TERN_TRANSPORTS=udp; fi; exec "$@"' sh \
        suite --quick --transport udp stream
}

test_hosts_with_one_name() {
    succeeds across 2 unshare --uts sh -c 'hostname same && exec suite --transport udp all_to_all'
}

# ---- MTUs and queues ----

raise_mtu() {
    on "$1" ip link set dev eth0 mtu 9000
    ip link set dev "port-$1" mtu 9000
}

# Its own TCP would not survive a hop that drops long packets in silence.
shield_launcher() { on_both ip route replace 192.0.2.0/24 dev eth0 advmss 1400; }

test_unequal_mtus() {
    send_datagrams_singly
    raise_mtu a
    spread 2 --quick sizes alignment stream
}

test_smaller_mtu_on_the_way() {
    send_datagrams_singly
    raise_mtu a
    on b ip link set dev eth0 mtu 9000
    shield_launcher
    spread 2 --quick sizes alignment stream
}

test_incast_through_a_short_queue() {
    send_datagrams_singly
    tc qdisc add dev port-a root tbf rate 400mbit burst 32k limit 64k
    spread 1+8 --expect packets_resent incast
}

test_incast_into_a_small_socket_buffer() {
    send_datagrams_singly
    TERN_UDP_BUFFER=32KiB succeeds across 1+8 suite --transport shm,udp incast
}

# ---- Links and ranks that fail ----

# during_job COMMAND...: runs it while a job goes on, which must then finish, and pass any $checks.
checks=()
during_job() {
    start across 2 -x STOP_FILE="$PWD/stop" suite --transport udp "${checks[@]}" until_told
    await 60 '^under way'
    "$@"
    touch stop
    finishes
}

outage() {
    "$@" down
    sleep "$(if full; then echo 5; else echo 2; fi)"
    "$@" up
}
test_survives_an_outage_at_the_switch() { during_job outage ip link set dev port-b; }
test_survives_an_outage_of_its_own_interface() { during_job outage on b ip link set dev eth0; }

test_survives_the_mtu_shrinking_on_the_way() {
    send_datagrams_singly
    raise_mtu a
    raise_mtu b
    shield_launcher
    checks=(--expect mtu_reductions)
    during_job ip link set dev port-b mtu 1500
}

add_second_rail() {
    on a ip link add name eth1 type veth peer name eth1 netns /run/two-hosts/b.net
    # shellcheck disable=SC2016
    on_both ip address add '203.0.113.$number/24' dev eth1
    on_both ip link set dev eth1 up
}

test_two_rails_with_faults_keep_order() {
    add_second_rail
    TERN_DEVICES=eth0,eth1 TERN_FAULTS=$heavy_faults spread 2 --quick order stream sizes
    (($(on a sed -n 's/^ *eth1: *\([0-9]*\).*/\1/p' /proc/net/dev) > 100000)) || fail "the second rail was not used"
}

test_survives_losing_a_rail() {
    add_second_rail
    checks=(--expect rail_failovers)
    TERN_DEVICES=eth0,eth1 during_job on b ip link set dev eth1 down
}

test_survives_a_rank_killed_on_the_other_host() {
    across 2+1 --enable-recovery suite killed_during_receive >output 2>&1 || :
    says '^ok killed_during_receive'
    never_says FAILED
}

# ---- tern-info --job ----

# Of four ranks, the last has these settings.
map_job() {
    # shellcheck disable=SC2016
    across 4 sh -c 'if [ "$PMIX_RANK" = 3 ]; then export $0; fi; exec tern-info --job "$@"' "$@"
}

test_info_points_out_a_slow_link() {
    succeeds map_job TERN_PACE=2MB/s
    says '^4 ranks on 2 hosts$' '^  b: 2-3$' '^  udp between hosts: 4 pairs' '^   3 +U +U +[sS] +\.$' \
        'rank 1 on a and rank 3 on b, over udp: [0-9]' ' 0 broken$'
}

test_info_points_out_a_rank_behind_a_firewall() {
    firewall 'udp dport 5000 drop'
    fails map_job TERN_UDP_PORTS=5000 --timeout 3s
    says '^   3 +X +X +[sS] +\.$' 'rank 1 on a and rank 3 on b, over udp: no answer' '192\.0\.2\.2:5000' ' 2 broken$'
}

test_info_points_out_a_host_behind_a_firewall() {
    firewall 'meta l4proto udp drop'
    fails across 4 tern-info --job --timeout 3s
    says '^   2 +X +X +\. +\?$' ' 4 broken, 1 unknown$'
}

run_tests "$@"
