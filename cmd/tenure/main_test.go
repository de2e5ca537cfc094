package main

import (
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
