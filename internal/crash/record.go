package crash

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

const (
	// version changes only if an earlier release would misread a record. A new field
	// that it can do without needs no new version.
	version = 1
	// marker is in every record, whatever its version.
	marker = `"tenure_session_file"`
)

// A record is what a session file holds, as one line of JSON. It is a stored format. A reader
// skips fields that it does not know, and ignores a record of a later version.
type record struct {
	Version int `json:"tenure_session_file"`
	identity
	Servers  []string      `json:"servers"` // sorted
	Witness  *core.Witness `json:"witness"` // nil in the records of earlier releases
	Session  int64         `json:"session"`
	Password []byte        `json:"password"`
}

// An identity names one file in one running kernel, and so names one lock. No other
// file can be given these numbers while a process has that file open.
type identity struct {
	Boot   string `json:"boot"`
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

// isRecord reports whether data is a record or the remains of one, and so may be
// overwritten. A power failure can leave zeros in place of a file's text.
func isRecord(data []byte) bool {
	return bytes.Contains(data, []byte(marker)) || bytes.HasPrefix([]byte("{"+marker), bytes.Trim(data, "\x00 \r\n"))
}

// predecessor returns the session that data records, if its process is proved dead. The record
// was written age ago.
//
// A process holds the lock that its record names for as long as it uses the session. The
// caller holds the lock that own names. So if they are the same, that process is done.
func (own record) predecessor(data []byte, age time.Duration) (Remains, error) {
	var old record
	err := json.Unmarshal(data, &old)
	session := wire.Welcome{Session: old.Session, Password: old.Password}
	switch {
	case old.Version > version:
		err = fmt.Errorf("it has format %d, from a later release", old.Version)
	case err != nil || old.Version != version || old.Session == 0:
		err = errors.New("it is damaged") // the decoder's error might quote the password
	case old.Boot != own.Boot:
		err = errors.New("it was written on another machine, or before the last boot")
	case old.identity != own.identity:
		err = errors.New("it is a copy of another file")
	case !slices.Equal(old.Servers, own.Servers):
		// A server derives a password from the session's ID alone. So on another ensemble
		// the pair could belong to a stranger.
		err = errors.New("it was written for other servers")
	case old.Witness != nil:
		return Remains{Session: session, Witness: *old.Witness}, nil
	case age < 0 || age >= uptimeIn(old.Session):
		err = errors.New("it is from an earlier release, and so old that a server may have given its session's ID to another")
	default:
		return Remains{Session: session, Recent: true}, nil
	}
	return Remains{}, err
}

// uptimeIn returns how long its machine had been up when the server that made a session's ID
// started. It can make that ID again only after a reboot, once it has been up as long again.
func uptimeIn(session int64) time.Duration {
	const counterBits, clockBits = 16, 40
	return time.Duration(session>>counterBits&(1<<clockBits-1)) * time.Millisecond
}
