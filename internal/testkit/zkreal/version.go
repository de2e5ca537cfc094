package zkreal

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// versionEnv, if set, names the only release that Start accepts. A run that
// claims to test one release then cannot pass on another.
const versionEnv = "TENURE_ZOOKEEPER_VERSION"

// Version is a release's number, such as 3.9.4.
type Version [3]int

// ParseVersion reads the three numbers at the start of text.
func ParseVersion(text string) (v Version, err error) {
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &v[0], &v[1], &v[2]); err != nil {
		return v, fmt.Errorf("%q is not a version: %w", text, err)
	}
	return v, nil
}

// AtLeast reports whether v is the given release or a later one.
func (v Version) AtLeast(major, minor, patch int) bool {
	return slices.Compare(v[:], []int{major, minor, patch}) >= 0
}

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// Version asks the server which release it is.
func (s *Server) Version() (Version, error) {
	answer, err := s.Command("srvr")
	if err != nil {
		return Version{}, err
	}
	return ParseVersion(strings.TrimPrefix(answer, "Zookeeper version: "))
}

func (s *Server) checkVersion() error {
	want := os.Getenv(versionEnv)
	if want == "" {
		return nil
	}
	got, err := s.Version()
	if err == nil && got.String() != want {
		return fmt.Errorf("%s is %s, but the server says that it is %v", versionEnv, want, got)
	}
	return err
}
