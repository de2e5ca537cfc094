package kerberos

import (
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/oiweiwei/gokrb5.fork/v9/asn1tools"
	"github.com/oiweiwei/gokrb5.fork/v9/gssapi"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/chksumtype"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// noLayer is the bit by which a server offers, and we choose, to protect no later message.
const noLayer = 1

// An exchange is SASL's mechanism GSSAPI (RFC 4752) on one connection. We send our ticket.
// The server signs its offer with the key from inside that ticket, and so proves who it is.
// We sign our choice, and the server answers with no token.
type exchange struct {
	ticket  *ticket
	service principal
	judged  func(accepted bool) // hears whether the server took the ticket

	sequence uint64 // of our signed token
	chosen   bool
}

// first returns the token that holds the ticket, as in RFC 4121, section 4.1.
func (x *exchange) first() ([]byte, error) {
	var checksum [24]byte // the length of the channel's bindings, 16 zeros for none, and flags
	checksum[0] = 16
	binary.LittleEndian.PutUint32(checksum[20:], gssapi.ContextFlagInteg)
	body, sequence, bodyErr := x.ticket.present(types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: checksum[:]})
	x.sequence = uint64(sequence)
	mechanism, err := asn1.Marshal(asn1.ObjectIdentifier(gssapi.OIDKRB5.OID()))
	const isRequest = "\x01\x00"
	return asn1tools.AddASNAppTag(slices.Concat(mechanism, []byte(isRequest), body), 0), errors.Join(bodyErr, err)
}

func (x *exchange) next(reply []byte) ([]byte, error) {
	if x.chosen {
		if len(reply) > 0 {
			return nil, errors.New("kerberos: the server went on after the end of the exchange")
		}
		return nil, nil
	}
	var offer gssapi.WrapToken
	signed := offer.Unmarshal(reply, true) == nil
	if signed {
		signed, _ = offer.Verify(x.ticket.key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	}
	x.judged(signed)
	switch {
	case reply == nil:
		return nil, fmt.Errorf("kerberos: the ticket of %s for %s was not accepted; check that this is the server's principal, and that the clocks agree", x.ticket.client, x.service)
	case !signed:
		return nil, fmt.Errorf("kerberos: the server did not prove that it is %s", x.service)
	case len(offer.Payload) != 4 || offer.Payload[0]&noLayer == 0:
		return nil, errors.New("kerberos: the server wants a security layer, which ZooKeeper's protocol does not have")
	}
	x.chosen = true
	choice := gssapi.WrapToken{EC: offer.EC, SndSeqNum: x.sequence, Payload: []byte{noLayer, 0, 0, 0}}
	if err := choice.SetCheckSum(x.ticket.key, keyusage.GSSAPI_INITIATOR_SEAL); err != nil {
		return nil, err
	}
	return choice.Marshal()
}
