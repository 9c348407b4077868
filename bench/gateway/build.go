package gateway

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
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
