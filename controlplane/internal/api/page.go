package api

import (
	"encoding/base64"
	"strings"

	"github.com/hookwheel/hookwheel/controlplane/internal/catalog"
	"github.com/hookwheel/hookwheel/dataplane/ids"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// pageRequest is any ListXs request.
type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

// readPage returns the size of the page asked for, and the position that
// pageToken was given for a list of this kind, or "" for the first page.
func readPage(kind ids.Kind, request pageRequest) (size int, position string, err error) {
	switch size = int(request.GetPageSize()); {
	case size < 0 || size > maxPageSize:
		return 0, "", invalid("page_size", "must be from 1 to %d, not %d", maxPageSize, size)
	case size == 0:
		size = defaultPageSize
	}
	if request.GetPageToken() == "" {
		return size, "", nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(request.GetPageToken())
	position, ofKind := strings.CutPrefix(string(decoded), string(kind))
	if err != nil || !ofKind || position == "" {
		return 0, "", invalid("page_token", "is not a next_page_token of this list")
	}
	return size, position, nil
}

// pageToken wraps a position in a list. An empty position ends the list.
func pageToken(kind ids.Kind, position string) string {
	if position == "" {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString([]byte(string(kind) + position))
}

// nameFilter is the filter of any kind of configuration.
type nameFilter interface {
	GetNamePrefix() string
	GetLabels() map[string]string
}

func listing(kind ids.Kind, request pageRequest, filter nameFilter) (catalog.Listing, error) {
	size, after, err := readPage(kind, request)
	return catalog.Listing{NamePrefix: filter.GetNamePrefix(), Labels: filter.GetLabels(), After: after, Size: size}, err
}
