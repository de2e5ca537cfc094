// Package bench measures tenure beside other locks, on real servers
// that it starts, through a proxy that adds 0, 2 or 10 ms to a round trip.
//
// The benchmarks cover the Go clients of ZooKeeper. They are named
// Row/rtt=/client=, so one can be run, and profiled, alone:
//
//	go test -run '^$' -bench . ./bench
//	go test -run '^$' -bench 'Acquire/rtt=2ms/client=tenure' -benchtime 10s -cpuprofile cpu.out ./bench
//	go tool pprof -tagignore phase=warmup cpu.out
//
// The report adds Curator, kazoo, etcd and a three-server ensemble, and writes
// tables and a chart:
//
//	go run ./bench/cmd/report -out /tmp/report
//
// It can run some rows alone, chosen by name or by regular expression. A target that
// compares two rows, such as newkey and acquire, is judged only if both have run:
//
//	go run ./bench/cmd/report -rows 'acquire,.*key' -clients tenure -rtt 2 -servers 1
//
// Two targets for handoffs are judged by the median of at least nine paired rounds of tenure
// and zk.Lock: on one server with no added delay, and on three with 2 ms. To run only those:
//
//	go run ./bench/cmd/report -paired
//
// The report also judges each target, as a ratio within one run where it can. Three things
// limit what a saved round trip gains. With no added delay the clients, the proxy and the server
// compete for the processor. On three servers every handoff needs a write, so only the read
// after it is saved, and each releaser's next request is a second write to commit. And the five
// trips of a transfer carry more work than the bare creates that it is measured in.
//
// The package's tests pin the requests and round trips of each operation, which
// don't depend on the machine.
package bench
