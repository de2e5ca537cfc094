package wire

import "time"

// MaxHandshake bounds the body of a Hello or a Welcome. Both are under 50 bytes.
const MaxHandshake = 256

// Hello is a connection's first frame. A Session of zero asks for a new one.
type Hello struct {
	LastZxid int64
	Timeout  time.Duration
	Session  int64
	Password []byte
}

// Frame encodes h.
func (h Hello) Frame() []byte {
	var e Encoder
	e.Int32(0) // protocol version
	e.Int64(h.LastZxid)
	e.Int32(int32(h.Timeout.Milliseconds()))
	e.Int64(h.Session)
	e.Bytes(h.Password)
	e.Bool(false) // a read-only server is no use to us
	return e.Frame()
}

// Welcome answers a Hello. A Session of zero says that the session has expired.
type Welcome struct {
	Timeout  time.Duration
	Session  int64
	Password []byte
}

// Frame encodes w.
func (w Welcome) Frame() []byte {
	var e Encoder
	e.Int32(0) // protocol version
	e.Int32(int32(w.Timeout.Milliseconds()))
	e.Int64(w.Session)
	e.Bytes(w.Password)
	e.Bool(false) // not read-only
	return e.Frame()
}

// ParseWelcome decodes a frame's body.
func ParseWelcome(body []byte) (Welcome, error) {
	d := NewDecoder(body)
	version := d.Int32()
	w := Welcome{Timeout: millis(d.Int32()), Session: d.Int64(), Password: d.Bytes()}
	if version != 0 || w.Session != 0 && w.Timeout <= 0 {
		d.fail()
	}
	return w, d.Err()
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
