package zkreal

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNotInstalled reports that the machine has no ZooKeeper, or no Java to run it.
var ErrNotInstalled = errors.New("no real ZooKeeper: on Debian or Ubuntu run `apt-get install zookeeper`; " +
	"elsewhere install Java and set ZOOKEEPER_HOME to an unpacked binary release")

// requireEnv, when set to 1, makes a missing ZooKeeper fail a test, not skip it.
const requireEnv = "TENURE_REQUIRE_ZOOKEEPER"

const debianJars = "/usr/share/java"

// installation says how to run ZooKeeper on this machine.
type installation struct{ java, classPath string }

func findInstallation() (installation, error) {
	jars, err := findJars()
	if err != nil {
		return installation{}, err
	}
	java, err := FindJava()
	if err != nil {
		return installation{}, fmt.Errorf("%w (%w)", ErrNotInstalled, err)
	}
	return installation{java, strings.Join(jars, string(os.PathListSeparator))}, nil
}

// FindJava looks for the java command on the PATH, and then under JAVA_HOME.
func FindJava() (string, error) {
	java, err := exec.LookPath("java")
	if home := os.Getenv("JAVA_HOME"); err != nil && home != "" {
		java, err = exec.LookPath(filepath.Join(home, "bin", "java"))
	}
	return java, err
}

func findJars() ([]string, error) {
	if home := os.Getenv("ZOOKEEPER_HOME"); home != "" {
		// A wrong setting is a mistake to report, not a reason to skip.
		lib := filepath.Join(home, "lib")
		if found, _ := filepath.Glob(filepath.Join(lib, "zookeeper*.jar")); len(found) == 0 {
			return nil, fmt.Errorf("ZOOKEEPER_HOME is set, but %s holds no zookeeper*.jar", lib)
		}
		return []string{filepath.Join(lib, "*")}, nil
	}
	if _, err := os.Stat(filepath.Join(debianJars, "zookeeper.jar")); err != nil {
		return nil, ErrNotInstalled
	}
	// The first jar's manifest names all it needs but a logger and, for TLS, these
	// parts of Netty.
	var jars []string
	for _, name := range []string{"zookeeper", "slf4j-simple", "netty-codec", "netty-resolver", "netty-transport-native-unix-common"} {
		jars = append(jars, filepath.Join(debianJars, name+".jar"))
	}
	return jars, nil
}

// TB is the part of testing.TB that this package needs.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Require skips the test if ZooKeeper isn't installed, or fails it if
// TENURE_REQUIRE_ZOOKEEPER is 1.
func Require(t TB) {
	t.Helper()
	switch _, err := findInstallation(); {
	case errors.Is(err, ErrNotInstalled) && os.Getenv(requireEnv) != "1":
		t.Skipf("%v", err)
	case err != nil:
		t.Fatalf("%v", err)
	}
}

// ForTest is Require and then Start, for a cluster that ends with the test.
func ForTest(t TB, cfg Config) *Cluster {
	t.Helper()
	Require(t)
	c, err := Start(cfg)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(c.Close)
	return c
}
