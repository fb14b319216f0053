GO ?= go
LINT_VERSION := 2.15.0
ALL_TAGS := integration,synctests
KAFKA := deploy/kafka/kafka.sh
DEPLOY_TESTS := .ci/deploytest

# The race detector needs cgo, which Go turns off where it finds no C compiler.
RACE = $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

# The end-to-end tests build the binary themselves, which Go's test cache
# cannot see, and they mostly wait, so more run at once than there are cores.
TEST = $(GO) test $(RACE) -count=1 -parallel 12 -timeout 8m

.PHONY: test test-integration test-stores simulate chaos chaos-short memory ledger bench kafka-up kafka-down dist test-deploy lint

# Every test, on an in-process broker. Needs only Go. The build fills the cache
# for the tests that need the binary, which would each compile it at the same time.
test:
	$(GO) build -buildvcs=false -o /dev/null ./cmd/keyrail
	$(TEST) -tags synctests ./...

# The end-to-end tests on a real Kafka, which starts empty on KAFKA_PORT
# (19092) and is always stopped. Needs Java 17, Maven, openssl and kcat.
test-integration:
	trap '$(KAFKA) stop' EXIT; trap 'exit 130' INT TERM HUP; \
	KAFKA_SECURE=1 $(KAFKA) start && \
	(export KEYRAIL_TEST_BROKERS=$$($(KAFKA) brokers); $(TEST_STORES)) && \
	KEYRAIL_TEST_BROKERS=$$($(KAFKA) brokers) KEYRAIL_TEST_SECRETS=$$($(KAFKA) secrets) $(TEST) -tags $(ALL_TAGS) \
		-run 'Test(Secured|Night|Status|Pause|Resume|RetryNow|Drain|Seek)' ./cmd/keyrail && \
	KEYRAIL_TEST_BROKERS=$$($(KAFKA) brokers) $(GO) test -count=1 -tags integration -run TestOperators ./worker/internal/chaos && \
	KEYRAIL_TEST_BROKERS=$$($(KAFKA) brokers) $(GO) test -C bench -count=1 -parallel 12 ./migration && \
	KEYRAIL_TEST_BROKERS=$$($(KAFKA) brokers) $(TEST) -tags $(ALL_TAGS) ./worker/internal/e2e/...

# The core under faults, on many more seeds than make test has time for.
SEEDS ?= 100000
simulate:
	$(GO) test -count=1 -timeout 30m ./worker/internal/sim -run TestPromises -seeds $(SEEDS)

# Random faults of workers, networks and brokers, on a three-node Kafka of their
# own. CHAOS passes flags, as in CHAOS=-seed=7. The logs stay in KAFKA_DIR.
chaos: SIZE := -records=1000000 -faults=100 -rate=2000
chaos chaos-short: export KAFKA_NODES := 3
chaos chaos-short: export KAFKA_PORT := 19292
chaos chaos-short: export KAFKA_DIR := $(CURDIR)/.cache/chaos
# Brokers that keep being restarted would spend most of their time compiling.
chaos chaos-short: export JDK_JAVA_OPTIONS := -XX:TieredStopAtLevel=1
chaos chaos-short:
	trap '$(KAFKA) stop' EXIT; trap 'exit 130' INT TERM HUP; \
	$(KAFKA) start && \
	$(GO) test -count=1 -timeout 30m -v -tags integration ./worker/internal/chaos -run TestChaos $(SIZE) $(CHAOS)

# A worker's peak memory under large backlogs, on a Kafka of its own. Needs
# Linux and 8 GB of disk. MEMORY passes flags, as in MEMORY=-run=Recovery.
memory: export KAFKA_PORT := 19392
memory:
	trap '$(KAFKA) stop' EXIT; trap 'exit 130' INT TERM HUP; \
	$(KAFKA) start && \
	KEYRAIL_TEST_BROKERS=$$($(KAFKA) brokers) $(GO) test -count=1 -timeout 30m -v -tags integration ./worker/internal/memory $(MEMORY)

# The publisher, outbox, inbox, dedup and ledger, on the Kafka at
# KEYRAIL_TEST_BROKERS. Needs PostgreSQL and Redis, which the tests start.
TEST_STORES = $(TEST) -tags $(ALL_TAGS) ./worker/publish/... ./handlers/inbox ./handlers/dedup/redisdedup ./cmd/examples/ledger && \
	$(TEST) -tags $(ALL_TAGS) -run Postgres ./cmd/keyrail
test-stores:
	$(TEST_STORES)

# 100,000 transfers through crashes and timeouts, then their rate with and
# without Kafka and the publisher's rate, on a Kafka of their own.
ledger: export KAFKA_PORT := 19492
ledger:
	trap '$(KAFKA) stop' EXIT; trap 'exit 130' INT TERM HUP; \
	$(KAFKA) start && export KEYRAIL_TEST_BROKERS=$$($(KAFKA) brokers) && \
	$(GO) test -timeout 30m -v -tags integration -bench . -benchtime 1x ./cmd/examples/ledger -transfers 100000 && \
	$(GO) test -run '^$$' -bench . -benchtime 10s ./worker/publish

kafka-up:
	$(KAFKA) start

kafka-down:
	$(KAFKA) stop

# keyrail against its peers, on a Kafka of its own that is always stopped. Needs
# Linux, Java 17 and Maven. bench/README.md lists what BENCH_FLAGS can hold.
bench: export KAFKA_PORT ?= 19192
# The pauses of any other collector would decide every p99.
bench: export KAFKA_GC := Z
bench:
	mvn -q -B -f bench/jvm/pom.xml package
	trap '$(KAFKA) stop' EXIT; trap 'exit 130' INT TERM HUP; \
	$(KAFKA) start && \
	$(GO) run -C bench . -brokers $$($(KAFKA) brokers) -out results $(BENCH_FLAGS)

# Static archives and their checksums, under dist/. Needs git and shasum.
dist: export VERSION ?= $(shell git describe --tags --always --dirty)
dist: PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	GO='$(GO)' deploy/dist.sh "$$VERSION" $(PLATFORMS)

# All under deploy/, this machine's archive and the ways to install, with the
# real binary. Needs Prometheus, promtool and Python 3.10.
test-deploy:
	$(GO) test -C $(DEPLOY_TESTS) -count=1 -parallel 4 -timeout 8m ./...

lint: export PATH := $(CURDIR)/.cache/bin:$(PATH)
lint:
	$(GO) vet ./...
	$(GO) vet -tags $(ALL_TAGS) ./...
	$(GO) vet -C bench ./...
	$(GO) vet -C $(DEPLOY_TESTS) ./...
	golangci-lint version 2>/dev/null | grep -qF 'version $(LINT_VERSION) ' || \
	GOBIN='$(CURDIR)/.cache/bin' $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
	env golangci-lint run --build-tags $(ALL_TAGS)
	cd bench && golangci-lint run
	cd $(DEPLOY_TESTS) && golangci-lint run
