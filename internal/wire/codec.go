package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrMalformed reports a frame that ends early or holds an impossible length.
var ErrMalformed = errors.New("malformed frame")

// ReadFrame reads one frame and returns it with its length prefix. It refuses
// a body over limit before it allocates.
func ReadFrame(r io.Reader, limit int) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if int64(size) > int64(limit) {
		return nil, fmt.Errorf("%w: it starts %q, a length of %d bytes", ErrMalformed, prefix[:], size)
	}
	frame := make([]byte, 4+size)
	copy(frame, prefix[:])
	if _, err := io.ReadFull(r, frame[4:]); err != nil {
		return nil, err
	}
	return frame, nil
}

// Decoder reads records from a frame's body. After the first fault every read
// returns zero, so callers check Err once, at the end.
type Decoder struct {
	rest []byte
	err  error // set by the first read that fails
}

// NewDecoder returns a Decoder for body, which has no length prefix.
func NewDecoder(body []byte) *Decoder { return &Decoder{rest: body} }

// Err returns ErrMalformed if any read has failed.
func (d *Decoder) Err() error { return d.err }

// Len returns the number of unread bytes.
func (d *Decoder) Len() int { return len(d.rest) }

func (d *Decoder) fail() { d.rest, d.err = nil, ErrMalformed }

func (d *Decoder) take(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.fail()
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

// zeros stands in for a number that the frame has no room for. It is never written.
var zeros [8]byte

// number takes the n bytes of a number.
func (d *Decoder) number(n int) []byte {
	b := d.take(n)
	if b == nil {
		return zeros[:n]
	}
	return b
}

// Bool reads one byte.
func (d *Decoder) Bool() bool { return d.number(1)[0] != 0 }

// Int32 reads four bytes.
func (d *Decoder) Int32() int32 { return int32(binary.BigEndian.Uint32(d.number(4))) }

// Int64 reads eight bytes.
func (d *Decoder) Int64() int64 { return int64(binary.BigEndian.Uint64(d.number(8))) }

// Bytes reads a buffer, which shares the frame's memory. Null gives nil.
func (d *Decoder) Bytes() []byte {
	n := d.Int32()
	if n == -1 {
		return nil
	}
	return d.take(int(n))
}

// Text reads a string.
func (d *Decoder) Text() string { return string(d.Bytes()) }

// Count reads a vector's length, and refuses one whose elements, of at least
// four bytes each, could not fit in the frame.
func (d *Decoder) Count() int {
	n := int(d.Int32())
	if n < 0 || n > len(d.rest)/4 {
		d.fail()
		return 0
	}
	return n
}

// Texts reads a vector of strings.
func (d *Decoder) Texts() []string {
	var texts []string
	for range d.Count() {
		texts = append(texts, d.Text())
	}
	return texts
}

// Stat reads a node's metadata.
func (d *Decoder) Stat() Stat {
	return Stat{
		Czxid: d.Int64(), Mzxid: d.Int64(), Ctime: d.Int64(), Mtime: d.Int64(),
		Version: d.Int32(), Cversion: d.Int32(), Aversion: d.Int32(),
		EphemeralOwner: d.Int64(), DataLength: d.Int32(), NumChildren: d.Int32(), Pzxid: d.Int64(),
	}
}

// Encoder builds one frame. Its zero value is ready to use.
type Encoder struct{ buf []byte }

func (e *Encoder) body() []byte {
	if e.buf == nil {
		return make([]byte, 4, 128)
	}
	return e.buf
}

// Frame returns what was written, behind its length prefix.
func (e *Encoder) Frame() []byte {
	frame := e.body()
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

// Bool writes one byte.
func (e *Encoder) Bool(v bool) {
	var b byte
	if v {
		b = 1
	}
	e.buf = append(e.body(), b)
}

// Int32 writes four bytes.
func (e *Encoder) Int32(v int32) { e.buf = binary.BigEndian.AppendUint32(e.body(), uint32(v)) }

// Int64 writes eight bytes.
func (e *Encoder) Int64(v int64) { e.buf = binary.BigEndian.AppendUint64(e.body(), uint64(v)) }

// Bytes writes a buffer. Nil gives null.
func (e *Encoder) Bytes(b []byte) {
	if b == nil {
		e.Int32(-1)
		return
	}
	e.Int32(int32(len(b)))
	e.buf = append(e.buf, b...)
}

// Text writes a string.
func (e *Encoder) Text(s string) {
	e.Int32(int32(len(s)))
	e.buf = append(e.buf, s...)
}
