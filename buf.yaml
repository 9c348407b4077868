version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
breaking:
  use:
    - FILE
  ignore_only:
    # The Go package of the stored records is internal, so it is free to move.
    FILE_SAME_GO_PACKAGE:
      - proto/hookwheel/store
