package zkreal

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"os"
	"path/filepath"

	"github.com/tenure-go/tenure/internal/wire"
)

// SetSequence sets the number that the next child of a node's parent gets. No request can do
// that, so it edits the record of the node's create in the log. The server must be a lone one
// that is not running, and that has not been restarted since the create.
func (s *Server) SetSequence(node string, next int32) error {
	logs, err := filepath.Glob(filepath.Join(s.stateDir(), "log.*"))
	if err != nil {
		return err
	}
	for _, name := range logs {
		log, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if setSequence(log, node, next) {
			return os.WriteFile(name, log, 0o600)
		}
	}
	return fmt.Errorf("no log has the create of %s", node)
}

// setSequence edits log in place, and reports whether it has found the create.
func setSequence(log []byte, node string, next int32) bool {
	const (
		fileHeader   = 16
		recordHeader = 12 // a checksum and a length
		txnHeader    = 32 // which ends with the opcode
	)
	var start wire.Encoder
	start.Int32(int32(wire.OpCreate))
	start.Text(node)
	prefix := start.Frame()[4:]
	order := binary.BigEndian
	for rest := log[fileHeader:]; len(rest) > recordHeader; {
		size := int(order.Uint32(rest[8:]))
		if size == 0 {
			break // the rest of the file is padding
		}
		txn := rest[recordHeader:][:size]
		fields, found := bytes.CutPrefix(txn[txnHeader-4:], prefix)
		if found {
			order.PutUint32(parentCounter(fields), uint32(next))
			order.PutUint64(rest, uint64(adler32.Checksum(txn)))
			return true
		}
		rest = rest[recordHeader+size+1:] // a byte ends each record
	}
	return false
}

// parentCounter skips the data, the ACL and the ephemeral flag of a create's record.
func parentCounter(fields []byte) []byte {
	number := func() int {
		n := int32(binary.BigEndian.Uint32(fields))
		fields = fields[4:]
		return max(int(n), 0) // null has the length -1
	}
	skipBytes := func() {
		n := number()
		fields = fields[n:]
	}
	skipBytes()
	for range number() {
		number()
		skipBytes()
		skipBytes()
	}
	return fields[1:]
}
