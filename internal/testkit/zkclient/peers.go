package zkclient

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// ErrNotInstalled is wrapped by the error for a client that is not in its default
// place. A wrong setting is a mistake to report, and so does not wrap it.
var ErrNotInstalled = errors.New("not installed")

const (
	classPathEnv = "CURATOR_CLASSPATH"
	pythonEnv    = "KAZOO_PYTHON"

	debianJars   = "/usr/share/java"
	debianPython = "/usr/bin/python3"
)

// Curator returns a java command with Apache Curator on its class path. The args
// are any flags for the JVM, then a source file and its arguments.
func Curator(args ...string) (*exec.Cmd, error) {
	classPath, err := curatorClassPath()
	if err != nil {
		return nil, err
	}
	java, err := findJDK()
	if err != nil {
		return nil, err
	}
	return exec.Command(java, append([]string{"-cp", classPath}, args...)...), nil
}

// Kazoo returns a command that passes args to a Python that can import kazoo.
func Kazoo(args ...string) (*exec.Cmd, error) {
	python, err := findPython()
	if err != nil {
		return nil, err
	}
	return exec.Command(python, args...), nil
}

// Require ends the test if err is not nil. It skips the test for ErrNotInstalled,
// unless TENURE_REQUIRE_ZOOKEEPER is 1, and fails it otherwise.
func Require(t testing.TB, err error) {
	t.Helper()
	switch {
	case errors.Is(err, ErrNotInstalled) && os.Getenv("TENURE_REQUIRE_ZOOKEEPER") != "1":
		t.Skip(err)
	case err != nil:
		t.Fatal(err)
	}
}

// curatorClassPath returns a Java class path with Curator's recipes and all that
// they need: CURATOR_CLASSPATH if that is set, or else Debian's jars.
func curatorClassPath() (string, error) {
	if classPath := os.Getenv(classPathEnv); classPath != "" {
		return classPath, nil
	}
	var jars []string
	for _, name := range []string{"curator-recipes", "curator-framework", "curator-client", "zookeeper", "guava", "slf4j-nop"} {
		jar := filepath.Join(debianJars, name+".jar")
		if _, err := os.Stat(jar); err != nil {
			return "", fmt.Errorf("%s is %w: on Debian or Ubuntu run `apt-get install libcurator-recipes-java "+
				"libcurator-framework-java libcurator-client-java zookeeper`; elsewhere set %s", jar, ErrNotInstalled, classPathEnv)
		}
		jars = append(jars, jar)
	}
	return strings.Join(jars, string(os.PathListSeparator)), nil
}

// findJDK returns a java command that can run a program from its source file, which
// takes a JDK.
func findJDK() (string, error) {
	java, err := zkreal.FindJava()
	if err == nil {
		if modules, _ := exec.Command(java, "--list-modules").Output(); bytes.Contains(modules, []byte("jdk.compiler")) {
			return java, nil
		}
	}
	return "", fmt.Errorf("a JDK is %w: on Debian or Ubuntu run `apt-get install default-jdk-headless`; "+
		"elsewhere put the java of JDK 17 or later on the PATH", ErrNotInstalled)
}

// findPython returns an interpreter that can import kazoo: KAZOO_PYTHON if that is
// set, or else Debian's.
func findPython() (string, error) {
	chosen := os.Getenv(pythonEnv)
	python := cmp.Or(chosen, debianPython)
	switch err := exec.Command(python, "-c", "import kazoo").Run(); {
	case err == nil:
		return python, nil
	case chosen != "":
		return "", fmt.Errorf("%s is set, but %s cannot import kazoo: %w", pythonEnv, python, err)
	}
	return "", fmt.Errorf("kazoo is %w: on Debian or Ubuntu run `apt-get install python3-kazoo`; "+
		"elsewhere set %s to a Python that has it", ErrNotInstalled, pythonEnv)
}
