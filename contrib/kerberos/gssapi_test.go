//go:build unix

package kerberos

import (
	"github.com/oiweiwei/gokrb5.fork/v9/gssapi"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func serverMustProveItself(s *site) {
	m := s.mechanism(Config{Keytab: s.enrol(s.me())})
	answer := func(reply []byte) (next func([]byte) ([]byte, error), err error) {
		_, next, err = m.Start(s.ctx, s.servers)
		suite.Must(s, err)
		_, err = next(reply)
		return next, err
	}
	_, err := answer([]byte("realm=zk-sasl-md5"))
	says(s, err, "did not prove")
	offer := func(payload ...byte) []byte {
		token := gssapi.WrapToken{Flags: 1, Payload: payload}
		suite.Must(s, token.SetCheckSum(s.ticketOf(m).key, keyusage.GSSAPI_ACCEPTOR_SEAL))
		token.EC = uint16(len(token.CheckSum))
		data, err := token.Marshal()
		suite.Must(s, err)
		return data
	}
	good := offer(noLayer, 0, 0, 0)
	for i := range good {
		_, err := answer(good[:i])
		says(s, err, "did not prove")
	}
	forged := offer(noLayer, 0, 0, 0)
	forged[len(forged)-1]++
	_, err = answer(forged)
	says(s, err, "did not prove")
	_, err = answer(offer(4, 0, 0, 0))
	says(s, err, "security layer")

	next, err := answer(good)
	suite.Must(s, err)
	_, err = next(good)
	says(s, err, "after the end")
}
