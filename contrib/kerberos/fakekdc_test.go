//go:build unix

package kerberos

import (
	"io"
	"net"
	"sync"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/nametype"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// An answerer is what a fake KDC makes of a request. With nil it stays silent, and with an
// empty reply it closes the connection.
type answerer func(request []byte) []byte

func silent([]byte) []byte { return nil }

func hangUp([]byte) []byte { return []byte{} }

// failing answers every request with one of Kerberos's error codes.
func (s *site) failing(code int32) answerer {
	s.Helper()
	failure := messages.NewKRBError(types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+home), home, code, "")
	reply, err := failure.Marshal()
	suite.Must(s, err)
	return func([]byte) []byte { return reply }
}

// relay answers as the real KDC does.
func (s *site) relay(request []byte) []byte {
	conn, err := net.Dial("tcp", s.kdc)
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(suite.Patience))
	_, _ = conn.Write(frame(request))
	reply, _ := readFrame(conn)
	return reply
}

// fakeKDC returns an address that answers over both protocols until the test ends.
func (s *site) fakeKDC(udp, tcp answerer) string {
	s.Helper()
	for {
		addr := s.serveStream("tcp", "127.0.0.1:0", tcp)
		if s.serveUDP(addr, udp) {
			return addr
		}
	}
}

func (s *site) muteKDC() string { return s.fakeKDC(silent, silent) }

func (s *site) serveStream(network, addr string, answer answerer) string {
	s.Helper()
	listener, err := net.Listen(network, addr)
	suite.Must(s, err)
	var serving sync.WaitGroup
	s.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer func() { _ = conn.Close() }()
				request, err := readFrame(conn)
				if err != nil {
					return
				}
				reply := answer(request)
				if reply == nil {
					_, _ = io.Copy(io.Discard, conn)
				} else if len(reply) > 0 {
					_, _ = conn.Write(frame(reply))
				}
			})
		}
	})
	return listener.Addr().String()
}

// serveUDP returns false if the port is taken, which it may be although it was free for TCP.
func (s *site) serveUDP(addr string, answer answerer) bool {
	conn, err := net.ListenPacket("udp", addr)
	if err != nil {
		return false
	}
	var serving sync.WaitGroup
	s.Cleanup(func() {
		_ = conn.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for request := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFrom(request)
			if err != nil {
				return
			}
			reply := answer(request[:n])
			if reply != nil {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	})
	return true
}
