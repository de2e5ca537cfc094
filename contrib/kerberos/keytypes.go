package kerberos

import (
	"crypto/fips140"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/etypeID"
)

// keyTypes returns the types of key that we use, best first, and words for them. They are the
// ones whose GSSAPI tokens have the form of RFC 4121, less any on which Go would panic.
func keyTypes() (ids []int32, what string) {
	sha2 := []int32{etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128}
	if fips140.Enforced() {
		return sha2, "aes256-sha2 or aes128-sha2 key (GODEBUG=fips140=only forbids the other types)"
	}
	return append([]int32{etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96}, sha2...), "AES key"
}
