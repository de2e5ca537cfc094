package kerberos

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/config"
	"github.com/oiweiwei/gokrb5.fork/v9/credentials"
	"github.com/oiweiwei/gokrb5.fork/v9/crypto"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/nametype"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/patype"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"

	"github.com/tenure-go/tenure"
)

// requestConfig is what the library needs to make a request and to check the reply.
func (k *kdc) requestConfig(who principal, kinds []int32) *config.Config {
	return &config.Config{LibDefaults: config.LibDefaults{
		DefaultTktEnctypeIDs: kinds,
		DefaultTGSEnctypeIDs: kinds,
		KDCDefaultOptions:    types.NewKrbFlags(),
		TicketLifetime:       k.conf.lifetime(who.realm),
		NoAddresses:          true,
		Clockskew:            math.MaxInt64, // the KDC judges our clock, and a nonce shows that its reply is new
	}}
}

// logInAt makes the AS exchange of RFC 4120, section 3.1.
func (k *kdc) logInAt(ctx context.Context, kdcs []string, who principal, keys []types.EncryptionKey) (_ *ticket, err error) {
	defer survive(&err, "the KDC's answer")
	// The KDC answers under the first type for which it has our key, and may need one of the
	// others for the new ticket's key.
	var kinds []int32
	for _, key := range keys {
		kinds = appendNew(kinds, key.KeyType)
	}
	usable, _ := keyTypes()
	conf := k.requestConfig(who, appendNew(kinds, usable...))
	us := credentials.New(who.name, who.realm).WithEncryptionKey(keys...)
	request, err := messages.NewASReqForTGT(who.realm, conf, us.CName())
	if err != nil {
		return nil, err
	}
	answer, err := k.send(ctx, who.realm, kdcs, &request)
	if err != nil {
		return nil, err
	}
	var demand messages.KRBError
	if demand.Unmarshal(answer) == nil && demand.ErrorCode == errorcode.KDC_ERR_PREAUTH_REQUIRED {
		request.PAData, err = proveKey(demand, keys)
		if err != nil {
			return nil, fmt.Errorf("%w: cannot log in as %s: %w", tenure.ErrNoAuth, who, err)
		}
		answer, err = k.send(ctx, who.realm, kdcs, &request)
		if err != nil {
			return nil, err
		}
	}
	var reply messages.ASRep
	verdict := reply.Unmarshal(answer)
	if verdict == nil {
		_, verdict = reply.Verify(conf, us, request)
	}
	return granted(reply.KDCRepFields, verdict, who, principal{"krbtgt/" + who.realm, who.realm})
}

// proveKey encrypts the time with the first of our keys that the KDC's demand names.
func proveKey(demand messages.KRBError, keys []types.EncryptionKey) (types.PADataSequence, error) {
	var hints types.PADataSequence
	err := hints.Unmarshal(demand.EData)
	if err != nil {
		return nil, err
	}
	for _, hint := range hints {
		named, _ := hint.GetETypeInfo2() // empty for a hint of another kind
		for _, kind := range named {
			i := slices.IndexFunc(keys, func(key types.EncryptionKey) bool { return key.KeyType == kind.EType })
			if i >= 0 {
				return encryptedTime(keys[i])
			}
		}
	}
	return nil, errors.New("the keytab has no key of a type that the KDC has for us")
}

func encryptedTime(key types.EncryptionKey) (types.PADataSequence, error) {
	now, err := types.GetPAEncTSEncAsnMarshalled()
	if err != nil {
		return nil, err
	}
	sealed, err := crypto.GetEncryptedData(now, key, keyusage.AS_REQ_PA_ENC_TIMESTAMP, 0)
	if err != nil {
		return nil, err
	}
	value, err := sealed.Marshal()
	return types.PADataSequence{{PADataType: patype.PA_ENC_TIMESTAMP, PADataValue: value}}, err
}

// grant makes the TGS exchange of RFC 4120, section 3.3, with the realm that tgt opens.
func (k *kdc) grant(ctx context.Context, tgt *ticket, service string, renewal bool) (_ *ticket, err error) {
	defer survive(&err, "the KDC's answer")
	realm := tgt.opens()
	kdcs, err := k.locate(ctx, realm)
	if err != nil {
		return nil, err
	}
	usable, _ := keyTypes()
	conf := k.requestConfig(tgt.client, usable)
	name := types.NewPrincipalName(nametype.KRB_NT_SRV_INST, service)
	if !strings.HasPrefix(service, "krbtgt/") {
		// A KDC refers us to another realm only for such a request.
		name.NameType, conf.LibDefaults.Canonicalize = nametype.KRB_NT_SRV_HST, true
	}
	request, err := messages.NewTGSReq(tgt.client.kerberosName(), realm, conf, tgt.Ticket, tgt.key, name, renewal)
	if err != nil {
		return nil, err
	}
	request.PAData, err = proveTicket(tgt, request.ReqBody)
	if err != nil {
		return nil, err
	}
	answer, err := k.send(ctx, realm, kdcs, &request)
	if err != nil {
		return nil, err
	}
	var reply messages.TGSRep
	verdict := reply.Unmarshal(answer)
	if verdict == nil {
		verdict = reply.DecryptEncPart(tgt.key)
	}
	if verdict == nil {
		// A ticket inherits any addresses that kinit asked for, which the library would take amiss.
		request.ReqBody.Addresses = reply.DecryptedEncPart.CAddr
		_, verdict = reply.Verify(conf, request)
	}
	return granted(reply.KDCRepFields, verdict, tgt.client, principal{service, realm})
}

// proveTicket signs a request with tgt's key. It replaces the library's own proof, which gives
// us the realm that issued tgt, and so is refused two realms away from ours.
func proveTicket(tgt *ticket, body messages.KDCReqBody) (types.PADataSequence, error) {
	signed, bodyErr := body.Marshal()
	cipher, err := crypto.GetEtype(tgt.key.KeyType)
	err = errors.Join(bodyErr, err)
	if err != nil {
		return nil, err
	}
	sum, err := cipher.GetChecksumHash(tgt.key.KeyValue, signed, keyusage.TGS_REQ_PA_TGS_REQ_AP_REQ_AUTHENTICATOR_CHKSUM)
	if err != nil {
		return nil, err
	}
	value, _, err := tgt.present(types.Checksum{CksumType: cipher.GetHashID(), Checksum: sum})
	return types.PADataSequence{{PADataType: patype.PA_TGS_REQ, PADataValue: value}}, err
}

// granted returns the ticket in a reply. If the verdict on that reply is an error, or the
// ticket's key is of no use, then its error wraps tenure.ErrNoAuth.
func granted(reply messages.KDCRepFields, verdict error, who, service principal) (*ticket, error) {
	part := reply.DecryptedEncPart
	usable, what := keyTypes()
	refusal, _ := errors.AsType[messages.KRBError](verdict)
	if refusal.ErrorCode == errorcode.KDC_ERR_ETYPE_NOSUPP || verdict == nil && !slices.Contains(usable, part.Key.KeyType) {
		verdict = fmt.Errorf("one of them has no %s", what)
	}
	if verdict != nil {
		return nil, fmt.Errorf("%w: the KDC did not grant %s to %s: %w", tenure.ErrNoAuth, service, who, verdict)
	}
	return &ticket{Ticket: reply.Ticket, key: part.Key, client: who, start: time.Now().Round(0), end: part.EndTime, renewUntil: part.RenewTill}, nil
}
