GO ?= go
LINT_VERSION := 2.15.0
ALL_TAGS := integration,synctests
KAFKA := deploy/kafka/kafka.sh

# The race detector needs cgo, which Go turns off where it finds no C compiler.
RACE = $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

# The end-to-end tests build the binary themselves, which Go's test cache
# cannot see, and they mostly wait, so more run at once than there are cores.
TEST = $(GO) test $(RACE) -count=1 -parallel 12 -timeout 8m

.PHONY: test test-integration kafka-up kafka-down lint

# Every test, on an in-process broker. Needs only Go.
test:
	$(TEST) -tags synctests ./...

# The end-to-end tests on a real Kafka, which starts empty on KAFKA_PORT
# (19092) and is always stopped. Needs Java 17, Maven and kcat.
test-integration:
	trap '$(KAFKA) stop' EXIT; trap 'exit 130' INT TERM HUP; \
	$(KAFKA) start && \
	KEYRAIL_TEST_BROKERS=$$($(KAFKA) brokers) $(TEST) -tags $(ALL_TAGS) ./worker/internal/e2e/...

kafka-up:
	$(KAFKA) start

kafka-down:
	$(KAFKA) stop

lint: export PATH := $(CURDIR)/.cache/bin:$(PATH)
lint:
	$(GO) vet ./...
	$(GO) vet -tags $(ALL_TAGS) ./...
	golangci-lint version 2>/dev/null | grep -qF 'version $(LINT_VERSION) ' || \
	GOBIN='$(CURDIR)/.cache/bin' $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
	env golangci-lint run --build-tags $(ALL_TAGS)
