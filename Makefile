LINT_VERSION := v2.15.0
LINT_DIR     := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tenure/golangci-lint-$(LINT_VERSION)
LINT         := $(LINT_DIR)/golangci-lint

COUNT     ?= 1
CHAOS     ?= 5m
HISTORIES ?= 100000
BENCH_OUT ?= bench/out

# With this set, a missing server or peer fails a test and does not skip it.
export TENURE_REQUIRE_ZOOKEEPER := 1

.PHONY: test lint chaos sim bench deps

test: deps
	go test -race -count=$(COUNT) -timeout=60m ./...

lint: $(LINT)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go build ./...
	go vet ./...
	GOOS=darwin go vet ./...
	GOOS=windows go vet ./...
	$(LINT) run ./...

chaos: deps
	TENURE_CHAOS=$(CHAOS) go test -race -count=1 -timeout=0 -v ./internal/chaos

sim:
	TENURE_SIM=$(HISTORIES) go test -count=1 -timeout=0 -v -run Histories ./internal/sim

bench: deps
	go run ./bench/cmd/report -out $(BENCH_OUT)

deps:
	@sh scripts/deps.sh

# Built outside the module, so that it stays out of go.mod.
$(LINT):
	GOBIN=$(LINT_DIR) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
