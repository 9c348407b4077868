# Codecs without reflection for stored records and node RPCs. The public API
# gets none, so that they never become part of the Go API.
version: v2
plugins:
  - local: protoc-gen-go-vtproto
    out: .
    opt:
      - module=github.com/hookwheel/hookwheel
      - features=marshal+unmarshal+unmarshal_unsafe+size
inputs:
  - directory: proto
    exclude_paths:
      - proto/hookwheel/v1
