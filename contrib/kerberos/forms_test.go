//go:build unix

package kerberos

import "strings"

// A form is one way to write the configuration. See [trial.install] for the words with a $.
type form struct {
	conf   string            // the file krb5.conf
	more   map[string]string // other files, by their paths under $DIR
	list   string            // $KRB5_CONFIG, by default $DIR/krb5.conf
	client string            // our principal, by default app in the server's realm
	host   string            // the server's, by default zk.dev.corp.test
}

const (
	visitor   = "app@" + guests
	homeBlock = "TENURE.TEST = {\nkdc = $KDC\n}\n"
	homeOnly  = "[realms]\n" + homeBlock
	// A client that asks this KDC is refused.
	wrongKDC  = "[realms]\nTENURE.TEST = {\nkdc = $STALE\n}\n"
	allRealms = homeOnly + "GUESTS.TEST = {\nkdc = $KDC\n}\nBRANCH.GUESTS.TEST = {\nkdc = $KDC\n}\nFAR.INVALID = {\nkdc = $KDC\n}\n"
)

func inRealm(lines string) form { return form{conf: "[realms]\nTENURE.TEST = {\n" + lines + "\n}\n"} }

func inDefaults(lines string) form { return form{conf: "[libdefaults]\n" + lines + "\n" + homeOnly} }

// mapped is a form in which only [domain_realm] can tell the server's realm.
func mapped(lines string) form {
	return form{conf: allRealms + "[domain_realm]\n" + lines + "\n", client: visitor}
}

// goodForms get a ticket, with MIT's tools and with us.
var goodForms = map[string]form{
	"plain": {conf: homeOnly},

	"include":                      {conf: "include $DIR/a\n", more: map[string]string{"a": homeOnly}},
	"include with a tab and CRLF":  {conf: "include\t$DIR/a b\r\n", more: map[string]string{"a b": homeOnly}},
	"include of an include":        {conf: "include $DIR/a\n", more: map[string]string{"a": "include $DIR/b\n", "b": homeOnly}},
	"include twice":                {conf: "include $DIR/a\ninclude $DIR/a\n", more: map[string]string{"a": homeOnly}},
	"include inside a realm":       {conf: "[realms]\nTENURE.TEST = {\ninclude $DIR/a\nkdc = $KDC\n}\n", more: map[string]string{"a": "[logging]\n"}},
	"include starts no section":    {conf: "[realms]\ninclude $DIR/a\n" + homeBlock, more: map[string]string{"a": "TENURE.TEST = {\nkdc = $STALE\n}\n"}},
	"include of nothing":           {conf: "include /dev/null\n" + homeOnly},
	"indented include is a tag":    inDefaults(" include = $DIR/missing"),
	"includedir":                   {conf: "includedir $DIR/d/\n[libdefaults]\n", more: map[string]string{"d/my_realm-1": homeOnly}},
	"includedir in order of names": {conf: "includedir $DIR/d\n", more: map[string]string{"d/10 a.b.conf": homeOnly, "d/9": wrongKDC}},
	"includedir skips leftovers": {conf: "includedir $DIR/d\n" + homeOnly, more: map[string]string{
		"d/.a.conf": wrongKDC, "d/a.conf~": wrongKDC, "d/a.rpmsave": wrongKDC, "d/é": wrongKDC, "d/folder/a": wrongKDC,
	}},

	"list":                                   {list: "$DIR/a:$DIR/b", more: map[string]string{"a": "[libdefaults]\n", "b": homeOnly}},
	"list in order":                          {list: "$DIR/a:$DIR/b", more: map[string]string{"a": homeOnly, "b": wrongKDC}},
	"list with a missing file":               {list: "$DIR/missing:/dev/null:$DIR/krb5.conf:", conf: homeOnly},
	"list adds to a KDC that is unavailable": {list: "$DIR/krb5.conf:$DIR/b", conf: inRealm("kdc = $SICK").conf, more: map[string]string{"b": homeOnly}},
	"list with a directory":                  {list: "$DIR/d", more: map[string]string{"d/a.conf": homeOnly, "d/0.bak": wrongKDC}},
	"list in the home folder":                {list: "~/krb5.conf", conf: homeOnly},

	"second realms section":      {conf: homeOnly + "[libdefaults]\n[realms]\nOTHER = {\nkdc = $STALE\n}\n"},
	"realm in two blocks":        {conf: homeOnly + "TENURE.TEST = {\nadmin_server = $STALE\n}\n"},
	"empty section ahead":        {conf: "[libdefaults]\n[realms]\n[domain_realm]\n" + homeOnly},
	"realms differ by case":      {conf: "[realms]\ntenure.test = {\nkdc = $STALE\n}\n" + homeBlock},
	"final section":              {conf: "[realms]* \n" + homeBlock},
	"final tag":                  {conf: "[realms]\nTENURE.TEST* = {\nkdc* = $KDC\n}\n"},
	"final brace":                {conf: "[realms]\nTENURE.TEST = {\nkdc = $KDC\n}*\n"},
	"final other realm":          {list: "$DIR/krb5.conf:$DIR/b", conf: "[realms]\nOTHER = {\n}*\n", more: map[string]string{"b": homeOnly}},
	"brace on the next line":     {conf: "[realms]\nTENURE.TEST =\n  {\nkdc = $KDC\n}\n"},
	"text after a closing brace": {conf: "[realms]\nTENURE.TEST = {\nkdc = $KDC\n}; that was all\n"},
	"no closing brace":           {conf: "[realms]\nTENURE.TEST = {\nkdc = $KDC"},
	"no spaces":                  {conf: "[realms]\nTENURE.TEST={\nkdc=$KDC\n}"},
	"tabs and CRLF":              {conf: "[realms]\r\n\tTENURE.TEST\t=\t{\t\r\n\t\tkdc\t=\t$KDC\t\r\n\t}\r\n"},
	"prose ahead":                {conf: "Managed by Puppet {\n  [do not edit\n  }\n" + homeOnly},
	"byte order mark":            {conf: "\ufeff# caf\xe9\n" + homeOnly},
	"comments":                   inRealm("# kdc = $STALE\n  ; }\n#include $DIR/missing\nkdc = $KDC"),
	"quoted value":               inRealm(`kdc = "$KDC" # the first`),
	"escapes":                    inRealm(`kdc = "127\.0.0.1:$PORT`),
	"braces in a value":          inRealm("auth_to_local = RULE:[1:a](^a{2}#;=.*)s/}//\nauth_to_local = {\n}\nx = \"{\"\nkdc = $KDC"),
	"block on one line":          inRealm("v4_name_convert = { }\nkdc = $KDC"),
	"nested blocks":              inRealm("v4_name_convert = {\nhost = {\nkdc = $STALE\n}\n}\nauth_to_local_names = {\nkdc = $STALE\n}\nkdc = $KDC"),
	"sections of others":         {conf: "[appdefaults]\npam = {\nTENURE.TEST = {\nkdc = $STALE\n}\n}\n[my own]\na = b\n" + homeOnly},
	"block in the defaults":      inDefaults("TENURE.TEST = {\nticket_lifetime = 1h\npkinit_anchors = FILE:$DIR/missing\n}\nticket_lifetime = 5h"),

	"address in brackets":   inRealm("kdc = [127.0.0.1]:$PORT"),
	"IPv6 address":          inRealm("kdc = [::ffff:127.0.0.1]:$PORT"),
	"KDCs in order":         inRealm("kdc = $KDC\nkdc = $STALE\nkdc = $STALE\nkdc = $STALE"),
	"KDC that wants TCP":    inRealm("kdc = $ONLYTCP"),
	"KDC that has only UDP": {conf: "[libdefaults]\nudp_preference_limit = 1\n" + inRealm("kdc = $ONLYUDP").conf},
	"TCP first":             {conf: "[libdefaults]\nudp_preference_limit = 0\n" + inRealm("kdc = $STALEUDP").conf},
	// MIT's tools tell a primary from a replica by its host, and not by its port.
	"stale replica":          inRealm("kdc = $STALELOGIN\nprimary_kdc = [::ffff:127.0.0.1]:$PORT"),
	"stale replica, old tag": inRealm("kdc = $STALELOGIN\nmaster_kdc = [::ffff:127.0.0.1]:$PORT"),

	"booleans":             inDefaults("rdns = off\nforwardable = On\nproxiable = nil\ncanonicalize = T\nallow_weak_crypto = n\nk5login_authoritative = perhaps"),
	"numbers":              inDefaults("udp_preference_limit = 65535\nkdc_timesync = 0\nkdc_default_options = 16\npreferred_preauth_types = 17, 16\nsafe_checksum_type = -138"),
	"negative limit":       inDefaults("udp_preference_limit = -1"),
	"settings of others":   inDefaults("dns_canonicalize_hostname = fallback\nfcc-mit-ticketflags = true\nqualify_shortname = \"\"\nclockskew = 5m\nrenew_lifetime = 1-00:00:00"),
	"addresses in tickets": inDefaults("noaddresses = false\nextra_addresses = 127.0.0.1"),
	"families of enctypes": inDefaults("permitted_enctypes = DEFAULT -des3 -rc4\ndefault_tkt_enctypes = aes,camellia\ndefault_tgs_enctypes = aes +aes128-cts unknown"),
	"one enctype":          inDefaults("permitted_enctypes = aes128-cts-hmac-sha1-96"),
	"cache of version 3":   inDefaults("ccache_type = 3"),
	"cache of version 2":   inDefaults("ccache_type = 2"),
	"cache of version 1":   inDefaults("ccache_type = 1"),
	"default realm":        {conf: "[libdefaults]\ndefault_realm = TENURE.TEST\ndefault_realm = GUESTS.TEST\n" + homeOnly, client: "app"},

	"lifetime in seconds":    inDefaults("ticket_lifetime = 36000"),
	"lifetime in units":      inDefaults("ticket_lifetime = 1d 2h30m 5s"),
	"lifetime in minutes":    inDefaults("ticket_lifetime = 90m"),
	"lifetime as h:m":        inDefaults("ticket_lifetime = 36:30"),
	"lifetime as h:m:s":      inDefaults("ticket_lifetime = 2:30:15"),
	"lifetime as d-h:m:s":    inDefaults("ticket_lifetime = 2-03:30:00"),
	"lifetime in quotes":     inDefaults(`ticket_lifetime = "10h 0m 0s"`),
	"lifetime given twice":   inDefaults("ticket_lifetime = 2h\nticket_lifetime = 5h"),
	"lifetime, then comment": inDefaults("ticket_lifetime = 2h # a shift"),
	"lifetime, final":        {list: "$DIR/krb5.conf:$DIR/b", conf: "[libdefaults]*\n" + homeOnly, more: map[string]string{"b": "[libdefaults]\nticket_lifetime = 2h\n"}},

	"host mapped":            mapped(".dev.corp.test = WRONG\nzk.dev.corp.test = TENURE.TEST"),
	"subdomains mapped":      mapped(".corp.test = TENURE.TEST\ncorp.test = WRONG"),
	"domain mapped":          mapped("corp.test = TENURE.TEST"),
	"nearest domain wins":    mapped(".corp.test = WRONG\ndev.corp.test = TENURE.TEST"),
	"first mapping wins":     mapped(".corp.test = \"TENURE.TEST\"\n.corp.test = WRONG"),
	"realm from the KDC":     {conf: allRealms, client: visitor, host: "zk.referred.test"},
	"realm from the domain":  {conf: allRealms, client: visitor, host: "zk.tenure.test"},
	"realm from a parent":    {conf: "[libdefaults]\nrealm_try_domains = 2\n" + allRealms, client: visitor, host: "zk.dev.tenure.test"},
	"trust up the hierarchy": {conf: mapped("corp.test = TENURE.TEST").conf, client: "app@" + branch},
	"trust along capaths":    {conf: mapped("corp.test = TENURE.TEST").conf + "[capaths]\nFAR.INVALID = {\nTENURE.TEST = GUESTS.TEST\nGUESTS.TEST = .\n}\n", client: "app@" + far},
}

// badForms get no ticket, with MIT's tools or with us. Each key is what our error must say.
var badForms = map[string]form{
	`krb5.conf", line 2: want tag = value`:       inDefaults("nonsense"),
	`a", line 2: this } closes nothing`:          {conf: "include $DIR/a\n" + homeOnly, more: map[string]string{"a": "[realms]\n}\n"}},
	"line 4: a } is missing":                     {conf: "[realms]\nTENURE.TEST = {\nkdc = $KDC\n[libdefaults]\n"},
	"line 2: a ] is missing":                     {conf: "[libdefaults]\n[realms\n" + homeBlock},
	"names a module":                             {conf: "module $DIR/missing.so:x\n" + homeOnly},
	`missing", which`:                            {conf: "include $DIR/missing\n"},
	`the KDC "127.0.0.1:port"`:                   inRealm("kdc = 127.0.0.1:port"),
	"no KDC for the realm":                       {list: "$DIR/krb5.conf:$DIR/b", conf: "[realms]*\n", more: map[string]string{"b": homeOnly}},
	`realm "TENURE.TEST"`:                        {list: "$DIR/krb5.conf:$DIR/b", conf: "[realms]\nTENURE.TEST = {\n}*\n", more: map[string]string{"b": homeOnly}},
	"C_PRINCIPAL_UNKNOWN":                        inRealm("kdc = $STALE\nkdc = $KDC"),
	"S_PRINCIPAL_UNKNOWN":                        mapped(".zk.dev.corp.test = TENURE.TEST"),
	"krbtgt/TENURE.TEST@FAR.INVALID":             {conf: mapped("corp.test = TENURE.TEST").conf, client: "app@" + far},
	"grant zookeeper/zk.dev.tenure.test@GUESTS.": {conf: allRealms, client: visitor, host: "zk.dev.tenure.test"},
}

// looseForms get a ticket with us, though not with every build of MIT's tools.
var looseForms = map[string]form{
	"missing includedir":      {conf: "includedir $DIR/missing/\n" + homeOnly},
	"everything indented":     {conf: "  " + strings.ReplaceAll(homeOnly, "\n", "\n  ")},
	"byte order mark":         {conf: "\ufeff" + homeOnly},
	"CR alone":                {conf: strings.ReplaceAll(homeOnly, "\n", "\r")},
	"comments after anything": {conf: "[realms] # a\nTENURE.TEST = { # b\nkdc = $KDC ; c\n}\n"},
	"tag in upper case":       inRealm("KDC = $KDC"),
	"domain in upper case":    mapped(".CORP.TEST = TENURE.TEST # ours"),
	"star after a value":      inRealm("kdc = $KDC*"),
	"one bad address":         inRealm("kdc = 127.0.0.1:port\nkdc = $KDC"),
	"empty and bad values":    inDefaults("default_realm =\nticket_lifetime = long\nudp_preference_limit = no"),
	"damage elsewhere":        {conf: "[logging]\nnonsense\na = {\n" + homeOnly},
	"Unix socket":             inRealm("kdc = $SOCKET"),
	"HTTPS proxy":             inRealm("kdc = $HTTPS/KdcProxy\nhttp_anchors = FILE:$ANCHORS/ca.pem"),
	"HTTPS proxy, DIR":        inRealm("kdc = $HTTPS/KdcProxy\nhttp_anchors = DIR:$ANCHORS"),
	"HTTPS proxy, ENV":        inRealm("kdc = $HTTPS/KdcProxy\nhttp_anchors = ENV:X509_PROXY_CA"),
}
