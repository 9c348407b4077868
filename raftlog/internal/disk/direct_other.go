//go:build !linux

package disk

import "github.com/cockroachdb/pebble/v2/vfs"

func bypassCache(vfs.File) {}
