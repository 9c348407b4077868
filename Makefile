# Only Go and make are needed. The generators and linters are built into .tools on first use.
TOOLS ?= $(CURDIR)/.tools
PACKAGES ?= ./...
export PATH := $(TOOLS):$(PATH)
export CGO_ENABLED := 0

GENERATORS := $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-connect-go $(TOOLS)/protoc-gen-go-vtproto
$(TOOLS)/buf: PACKAGE := github.com/bufbuild/buf/cmd/buf@v1.75.0
$(TOOLS)/protoc-gen-go: PACKAGE := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
$(TOOLS)/protoc-gen-connect-go: PACKAGE := connectrpc.com/connect/v2/cmd/protoc-gen-connect-go@v2.0.2
$(TOOLS)/protoc-gen-go-vtproto: PACKAGE := github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.0
$(TOOLS)/golangci-lint: PACKAGE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build test race lint generate check-generated bench chaos cluster

build:
	go build -o bin/ ./cmd/hookwheel ./cmd/bench

test:
	go test $(PACKAGES)

# QuickJS runs on one thread in worker processes. Instrumented, it is too slow for a transform's time limit.
race:
	CGO_ENABLED=1 go test -race -gcflags='modernc.org/...=-race=false' -timeout 30m $(PACKAGES)

lint: $(TOOLS)/buf $(TOOLS)/golangci-lint
	go vet ./...
	buf lint
	golangci-lint run
	go mod tidy -diff

generate: $(GENERATORS)
	buf generate
	buf generate --template buf.gen.internal.yaml

# Fails unless the generated code in the tree is exactly what the protos give.
check-generated: $(GENERATORS)
	@set -e; fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	buf generate --output "$$fresh"; \
	buf generate --output "$$fresh" --template buf.gen.internal.yaml; \
	for file in $$(for root in . "$$fresh"; do (cd "$$root" && find . -name '*.pb.go' -o -name '*.connect.go'); done | sort -u); do \
		cmp "$$file" "$$fresh/$$file" || { echo "run 'make generate'" >&2; exit 1; }; \
	done

# For example: make bench ARGS='--duration 10s'
bench: build
	bin/bench run $(ARGS)

chaos: build
	bin/bench chaos $(ARGS)

# Three local nodes, until Ctrl-C.
cluster: build
	cmd/hookwheel/local-cluster.sh bin/hookwheel

$(GENERATORS) $(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install $(PACKAGE)
