// Package doctest checks the manual: that its Go snippets compile, and that its
// links lead somewhere. It has only tests.
package doctest
