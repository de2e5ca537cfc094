package main

import (
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }
