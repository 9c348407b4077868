version: "2"
run:
  allow-serial-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports run one way: cmd, bench, controlplane, dataplane, then raftlog, sched and proto.
      rules:
        bench:
          files: ["**/bench/**"]
          deny:
            - pkg: github.com/hookwheel/hookwheel/cmd
        libraries:
          files: ["**/controlplane/**", "**/dataplane/**", "**/raftlog/**", "**/sched/**", "**/proto/hookwheel/**"]
          deny:
            - pkg: github.com/hookwheel/hookwheel/cmd
            - pkg: github.com/hookwheel/hookwheel/bench
        dataplane:
          files: ["**/dataplane/**"]
          deny:
            - pkg: github.com/hookwheel/hookwheel/controlplane
        foundations:
          files: ["**/raftlog/**", "**/sched/**", "**/proto/hookwheel/**"]
          deny:
            - pkg: github.com/hookwheel/hookwheel/controlplane
            - pkg: github.com/hookwheel/hookwheel/dataplane
        raftlog:
          files: ["**/raftlog/**"]
          deny:
            - pkg: github.com/hookwheel/hookwheel/proto
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
