// Package zkclient has the ZooKeeper clients other than ours that tests and
// benchmarks use:
//
//   - [Admin] reads and changes nodes behind the library's back.
//   - [Stock] is go-zookeeper/zk as it comes.
//   - [Raw] sends single requests, valid or not, to test a server or the proxy.
//   - [Curator] and [Kazoo] run a program in Java or Python with that library.
package zkclient

import "time"

// timeout bounds each wait for a server. It is long so that a busy machine fails
// no test.
const timeout = 30 * time.Second
