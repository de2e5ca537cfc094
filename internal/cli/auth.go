package cli

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/tenure-go/tenure"
)

const (
	digestVar     = "TENURE_DIGEST"
	saslDigestVar = "TENURE_SASL_DIGEST"
)

// Kerberos holds what the command line says of Kerberos. Any of it may be zero.
type Kerberos struct {
	Keytab             func() []byte // gives the file's present contents
	Principal, Service string
}

// NewKerberos is set, before Main, by the build that has Kerberos.
var NewKerberos func(Kerberos) (tenure.Mechanism, error)

func (inv *invocation) wantsKerberos() bool {
	return inv.kerberos || inv.keytab != "" || inv.principal != "" || inv.service != ""
}

// wantsSASL reports whether a flag asks for SASL. The environment may do so too.
func (inv *invocation) wantsSASL() bool { return inv.saslDigestFile != "" || inv.wantsKerberos() }

// authOptions returns the options for authentication, if there are credentials. They include
// an ACL that keeps strangers from changing the nodes that we make. Without it, credentials
// would protect nothing on a path that does not exist yet.
func (inv *invocation) authOptions() ([]tenure.Option, error) {
	digest, digestErr := inv.loginOptions(tenure.WithDigestAuthFunc, credentialFile{"--digest-file", inv.digestFile}, digestVar)
	sasl, saslErr := inv.saslOptions()
	opts := slices.Concat(digest, sasl)
	if err := cmp.Or(digestErr, saslErr); err != nil || len(opts) == 0 {
		return nil, err
	}
	return append(opts, tenure.WithACL(
		tenure.ACL{Scheme: "auth", Perms: tenure.PermAll},
		tenure.ACL{Scheme: "world", ID: "anyone", Perms: tenure.PermRead})), nil
}

// saslOptions returns none if there are no credentials for SASL.
func (inv *invocation) saslOptions() (_ []tenure.Option, err error) {
	if !inv.wantsKerberos() {
		return inv.loginOptions(tenure.WithSASLDigestFunc, credentialFile{"--sasl-digest-file", inv.saslDigestFile}, saslDigestVar)
	}
	if NewKerberos == nil {
		return nil, errors.New("this build of tenure has no Kerberos; install the one in contrib/kerberos/cmd/tenure")
	}
	flags := Kerberos{Principal: inv.principal, Service: inv.service}
	if inv.keytab != "" {
		asBytes := func(texts []string) ([]byte, error) { return []byte(texts[0]), nil }
		flags.Keytab, err = renewing(&inv.files, asBytes, credentialFile{"--keytab", inv.keytab})
		if err != nil {
			return nil, err
		}
	}
	m, err := NewKerberos(flags)
	if err != nil {
		return nil, err
	}
	return []tenure.Option{tenure.WithSASL(m)}, nil
}

// A loginOption makes an option from a function that gives the present user and password.
type loginOption func(func() (user, password string)) tenure.Option

// loginOptions returns the option for the user and password in a file or else in an environment
// variable. It returns none if neither was given.
func (inv *invocation) loginOptions(option loginOption, file credentialFile, variable string) ([]tenure.Option, error) {
	var current func() login
	var err error
	if file.name != "" {
		current, err = renewing(&inv.files, func(texts []string) (login, error) { return parseDigestFile(file.flag, texts[0]) }, file)
	} else if text := os.Getenv(variable); text != "" {
		var fixed login
		fixed, err = parseDigest(variable, text)
		current = func() login { return fixed }
	}
	if current == nil || err != nil {
		return nil, err
	}
	return []tenure.Option{option(func() (user, password string) {
		l := current()
		return l.user, l.password
	})}, nil
}
