package main

import (
	"slices"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/version"

	"github.com/tenure-go/tenure/bench/internal/work"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

func TestMain(m *testing.M) {
	work.ChildMain()
	suite.Main(m)
}

func TestEveryRowOfEtcdRunsOnThreeMembersThroughTheProxy(t *testing.T) {
	// etcd gets a member for each address of the stage, which needs ZooKeeper only to name its paths.
	st, err := work.NewStage(t.Context(), slices.Repeat(suite.InProcess(t, zkserver.Config{}).Addrs(), 3))
	suite.Must(t, err)
	t.Cleanup(st.Close)
	st.Peers = work.Peers{}
	t.Cleanup(st.Peers.Close)
	server, err := st.StartEtcd(t.Context())
	suite.Must(t, err)
	if server != version.Version {
		t.Errorf("the server is release %q, and the client %q", server, version.Version)
	}

	const delay = 20 * time.Millisecond // well above what a write takes
	for _, row := range work.Rows {
		if !slices.Contains(row.Clients, work.Etcd) {
			continue
		}
		row.Size = min(row.Size, 3)
		s, err := st.Run(t.Context(), work.Trial{Row: row, Client: work.Etcd, Delay: delay, Length: delay})
		suite.Must(t, err)
		if s.Ops == 0 || s.Percentile(50) < delay || (s.Replied > 0) != (row.Figure == work.Traffic) {
			t.Errorf("%s measured %+v", row.Name, s)
		}
	}
}
