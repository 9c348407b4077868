package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/cmd/hookwheel/internal/show"
	"github.com/hookwheel/hookwheel/controlplane/backup"
)

// Backup returns the command that saves a running cluster to a file.
func Backup() *cobra.Command {
	var force bool
	command := connected(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running cluster to a file, or to standard output with -",
		Long: `Save a running cluster to a file, or to standard output with -.

The backup has everything that was acknowledged before it began, and every secret,
unencrypted. FILE appears only once it is whole and verified. It needs an admin key.`,
		Example: `  hookwheel backup hookwheel.backup
  hookwheel backup - | zstd > hookwheel.backup.zst`,
		Args: verb{use: "backup FILE"}.checkArgs,
		RunE: func(command *cobra.Command, args []string) error {
			s := newSession(command, args)
			if err := s.connect(); err != nil {
				return err
			}
			if args[0] == "-" {
				return backUpToOutput(s)
			}
			return backUpToFile(s, args[0], force)
		},
	})
	command.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	return command
}

// downloadBackup checks a backup while it writes it.
func downloadBackup(s *session, out io.Writer) (manifest *backup.Manifest, err error) {
	err = s.client.Backup(s.ctx, func(in io.Reader) (err error) {
		manifest, err = backup.Verify(io.TeeReader(in, out))
		return err
	})
	return manifest, err
}

func backUpToOutput(s *session) error {
	if show.IsTerminal(s.command.OutOrStdout()) {
		return errors.New("a backup is binary and holds secrets, so it is not written to a terminal: redirect the output, or name a file")
	}
	manifest, err := downloadBackup(s, s.command.OutOrStdout())
	if err == nil {
		s.note("Backed up %s.", describeBackup(manifest))
	}
	return err
}

func backUpToFile(s *session, path string, force bool) error {
	if err := checkReplaceable(path, force); err != nil {
		return err
	}
	// An interrupt must not leave the temporary file behind.
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	s.ctx = ctx
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	manifest, err := downloadBackup(s, file)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := putInPlace(file.Name(), path, force); err != nil {
		return err
	}
	if !s.json {
		s.out.Line("Backed up %s to %s.", describeBackup(manifest), path)
		return s.out.Flush()
	}
	document, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	return errors.Join(s.out.RawJSON(document), s.out.Flush())
}

func describeBackup(manifest *backup.Manifest) string {
	return fmt.Sprintf("cluster %s (partitions: %d) as of %s", manifest.Cluster, manifest.Partitions(), manifest.Time.Local().Format(time.RFC3339))
}

func checkReplaceable(path string, force bool) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file: name one, or use - for standard output", path)
	case !force:
		return fmt.Errorf("%s exists: choose another name, or add --force to replace it", path)
	}
	return nil
}

func putInPlace(temporary, path string, force bool) error {
	if !force {
		// Taking the name first fails if a file has appeared during the backup.
		taken, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_ = taken.Close() // Nothing was written.
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
