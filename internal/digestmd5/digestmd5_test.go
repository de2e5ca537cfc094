package digestmd5

import (
	"maps"
	"strings"
	"testing"
)

// The example of RFC 2831, section 4.
const (
	rfcChallenge = `realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`
	rfcProof     = "rspauth=ea40f60335c427b5527b84dbabcdfffd"
)

func rfcExchange() *Exchange {
	return &Exchange{user: "chris", password: "secret", uri: "imap/elwood.innosoft.com", cnonce: "OA6MHXh6VqTrRk"}
}

func TestExampleOfTheRFC(t *testing.T) {
	x := rfcExchange()
	response, err := x.Next([]byte(rfcChallenge))
	if err != nil || !strings.Contains(string(response), "response=d388dad90d4bbd760a152321f2143af7") {
		t.Fatalf("got %s and %v", response, err)
	}
	for _, wrong := range [][]byte{nil, {}, []byte("rspauth="), []byte(rfcProof[:len(rfcProof)-1] + "e"), []byte(rfcChallenge), response} {
		if _, err := x.Next(wrong); err == nil {
			t.Errorf("%q passed for the server's proof", wrong)
		}
	}
	if last, err := x.Next([]byte(rfcProof)); last != nil || err != nil {
		t.Errorf("after the server's proof, got %q and %v", last, err)
	}
}

func TestEachExchangeHasItsOwnNonce(t *testing.T) {
	if a, b := New("u", "p"), New("u", "p"); a.cnonce == b.cnonce {
		t.Errorf("both have %q", a.cnonce)
	}
}

func TestLooseChallengeIsRead(t *testing.T) {
	got, err := parse(" ,Realm = \"a,\\\"b\\\\\" ,\r\n realm=second,, qop=\"auth-int, auth\",empty=,")
	if want := map[string]string{"realm": `a,"b\`, "qop": "auth-int, auth", "empty": ""}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

var badChallenges = map[string]string{
	"":                                "lacks a nonce",
	rfcProof:                          "lacks a nonce",
	"nonce=a,charset=utf-8":           "md5-sess",
	"nonce":                           "name=value",
	"=a":                              "name=value",
	"stale,nonce=a":                   "name=value",
	`nonce="a`:                        "badly quoted",
	`nonce="a\`:                       "badly quoted",
	`nonce="a"b`:                      "badly quoted",
	`nonce=a"b"`:                      "badly quoted",
	rfcChallenge + ",NONCE=b":         "repeats",
	"a=" + strings.Repeat("x", 2<<10): "too long",
	"nonce=a,algorithm=md5-sess,charset=utf-8,qop=auth-conf": "security layer",
}

func TestBadChallengeGetsNoResponse(t *testing.T) {
	for challenge, want := range badChallenges {
		if response, err := rfcExchange().Next([]byte(challenge)); response != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %q and %v, want an error that says %s", challenge, response, err, want)
		}
	}
}

// Whatever a challenge holds, it cannot add to our response, change our name in it,
// end the exchange, or draw out the password.
func FuzzChallenge(f *testing.F) {
	f.Add(rfcChallenge, "chris")
	f.Add(`realm="\",username=\"root",nonce="\\",charset=utf-8,algorithm=md5-sess`, `zoë "z" o\`)
	for challenge := range badChallenges {
		f.Add(challenge, "u")
	}
	f.Fuzz(func(t *testing.T, challenge, user string) {
		const password = "a pass\x00word that no input guesses"
		response, err := New(user, password).Next([]byte(challenge))
		if (response == nil) == (err == nil) {
			t.Fatalf("got %q and %v", response, err)
		}
		if err != nil || len(response) > maxToken {
			return
		}
		asked, _ := parse(challenge)
		got, err := parse(string(response))
		if err != nil || len(got) != 9 || got["username"] != user || got["nonce"] != asked["nonce"] || got["realm"] != asked["realm"] {
			t.Fatalf("the response %q reads as %q, with the error %v", response, got, err)
		}
		if strings.Contains(string(response), password) && !strings.Contains(challenge+user, "no input guesses") {
			t.Fatalf("the response %q has the password", response)
		}
	})
}
