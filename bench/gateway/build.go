package gateway

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const mainPackage = "github.com/hookwheel/hookwheel/cmd/hookwheel"

// Build compiles hookwheel into dir and returns the binary's path. The working
// directory must be inside the module.
func Build(ctx context.Context, dir string) (string, error) {
	return build(ctx, ".", filepath.Join(dir, "hookwheel"))
}

func build(ctx context.Context, source, binary string) (string, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, "go", "build", "-o", binary, mainPackage)
	command.Dir = source
	command.Env = append(command.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build hookwheel: %w\n%s", err, output)
	}
	return binary, nil
}

// OldCommit is the oldest commit from which a cluster can be upgraded one node at a time.
const OldCommit = "212c3851c36d103d4b4bd01f0ab8ab96b16067e0"

// ErrNoHistory means that a commit cannot be read, as in a shallow clone or a source archive.
var ErrNoHistory = errors.New("the commit is not in this checkout's git history; in a shallow clone, run `git fetch --unshallow`")

// BuildCommit compiles the hookwheel of a commit into dir and returns the binary's
// path. The working directory must be inside the repository.
func BuildCommit(ctx context.Context, commit, dir string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	source, err := exportCommit(ctx, commit, filepath.Join(cache, "hookwheel-bench"))
	if err != nil {
		return "", err
	}
	return build(ctx, source, filepath.Join(dir, "hookwheel-"+filepath.Base(source)))
}

// exportCommit returns a directory under parent that holds a commit's files. Its path
// is the same in every run, because the keys of Go's build cache include it.
func exportCommit(ctx context.Context, commit, parent string) (string, error) {
	output, err := git(ctx, "rev-parse", "--show-toplevel", "--verify", commit+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("%s: %w (%w)", commit, ErrNoHistory, err)
	}
	root, hash, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	source := filepath.Join(parent, hash[:12])
	if _, err := os.Stat(source); err == nil {
		return source, nil
	}
	archive, err := git(ctx, "-C", root, "archive", "--format=zip", "-0", hash)
	if err != nil {
		return "", err
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(parent, "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := os.CopyFS(partial, files); err != nil {
		return "", err
	}
	// The directory exists already if another process has just exported the same commit.
	if err := os.Rename(partial, source); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return source, nil
}

func git(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "git", args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("git: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return output, nil
}
