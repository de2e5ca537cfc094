CACHE           := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tenure
LINT_VERSION    := v2.15.0
LINT            := $(CACHE)/golangci-lint-$(LINT_VERSION)/golangci-lint
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF         := $(CACHE)/apidiff-$(APIDIFF_VERSION)/apidiff

COUNT     ?= 1
CHAOS     ?= 5m
HISTORIES ?= 100000
BENCH_OUT ?= bench/out
FUZZTIME  ?= 5m

# What compat runs. A release is a version that scripts/jars.sh can fetch, or "own"
# for the one in ZOOKEEPER_HOME.
RELEASES  ?= $(if $(ZOOKEEPER_HOME),own,3.6.3 3.9.4)
PACKAGES  ?= . ./internal/tests/scenario ./internal/tests/interop ./internal/testkit/zkserver
TESTFLAGS ?=

# With this set, a missing server or peer fails a test and does not skip it.
export TENURE_REQUIRE_ZOOKEEPER := 1

.PHONY: test lint api compat fuzz chaos sim bench deps

test: deps
	go test -race -count=$(COUNT) -timeout=60m ./...

lint: $(LINT)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go build ./...
	go vet ./...
	GOOS=darwin go vet ./...
	GOOS=windows go vet ./...
	$(LINT) run ./...

api: $(APIDIFF)
	@sh scripts/api.sh $(APIDIFF)

compat: deps
	@sh scripts/compat.sh "$(RELEASES)" $(TESTFLAGS) $(PACKAGES)

fuzz: deps
	@sh scripts/fuzz.sh $(FUZZTIME)

chaos: deps
	TENURE_CHAOS=$(CHAOS) go test -race -count=1 -timeout=0 -v ./internal/tests/chaos

sim:
	TENURE_SIM=$(HISTORIES) go test -count=1 -timeout=0 -v -run Histories ./internal/tests/sim

bench: deps
	go run ./bench/cmd/report -out $(BENCH_OUT)

deps:
	@sh scripts/deps.sh

# The tools are built outside the module, so that they stay out of go.mod.
$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
