package kerberos

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// A proxyMessage is the body of a request to a KDC's proxy, or of its reply (MS-KKDCP).
type proxyMessage struct {
	Frame []byte `asn1:"explicit,tag:0"`
	// Realm is a GeneralString inside the tag 1. Package asn1 cannot write that type by itself.
	Realm asn1.RawValue `asn1:"optional"`
}

// askProxy sends a request to a realm's KDC through HTTPS.
func askProxy(ctx context.Context, url string, anchors []string, realm string, request []byte) ([]byte, error) {
	roots, err := readAnchors(anchors)
	if err != nil {
		return nil, err
	}
	name, err := asn1.Marshal(asn1.RawValue{Tag: asn1.TagGeneralString, Bytes: []byte(realm)})
	if err != nil {
		return nil, err
	}
	body, err := asn1.Marshal(proxyMessage{frame(request), asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 1, IsCompound: true, Bytes: name}})
	if err != nil {
		return nil, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/kerberos")
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	defer transport.CloseIdleConnections() // which also ends a dial that ctx has left behind
	response, err := transport.RoundTrip(post)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return nil, err
	}
	var reply proxyMessage
	_, err = asn1.Unmarshal(body, &reply)
	if err != nil {
		return nil, fmt.Errorf("the proxy gave the status %d, and no KDC's answer", response.StatusCode)
	}
	return readFrame(bytes.NewReader(reply.Frame))
}

// readAnchors reads the values of http_anchors. For none it returns nil, which stands for the
// system's authorities.
func readAnchors(anchors []string) (*x509.CertPool, error) {
	if len(anchors) == 0 {
		return nil, nil
	}
	roots := x509.NewCertPool()
	for _, anchor := range anchors {
		if strings.HasPrefix(anchor, "ENV:") {
			anchor = os.Getenv(strings.TrimPrefix(anchor, "ENV:"))
		}
		names := []string{anchor}
		if strings.HasPrefix(anchor, "DIR:") {
			names, _ = filepath.Glob(filepath.Join(strings.TrimPrefix(anchor, "DIR:"), "*"))
		}
		found := false
		for _, name := range names {
			text, _ := readFile(name, "") // a folder may hold other things too
			found = roots.AppendCertsFromPEM(text) || found
		}
		if !found {
			return nil, fmt.Errorf("cannot read a certificate from the http_anchors %q", anchor)
		}
	}
	return roots, nil
}
