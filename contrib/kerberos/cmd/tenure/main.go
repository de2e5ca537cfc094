// Tenure is the command of the root module, built with Kerberos. It takes the place of that
// build, and differs only in that --kerberos and --keytab work. See docs/security.md.
package main

import (
	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/contrib/kerberos"
	"github.com/tenure-go/tenure/internal/cli"
)

func main() {
	cli.NewKerberos = func(flags cli.Kerberos) (tenure.Mechanism, error) {
		return kerberos.New(kerberos.Config{KeytabFunc: flags.Keytab, Principal: flags.Principal, Service: flags.Service})
	}
	cli.Main()
}
