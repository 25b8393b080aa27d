version: "2"

run:
  timeout: 30m
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  exclusions:
    presets:
      - std-error-handling
    # Not nolint comments: the linter's cache is shared between checkouts, and it looks
    # for those in whichever was linted first, which may be gone.
    rules:
      - linters: [errorlint]
        path: (userdata/mime|eks/userdata)\.go
        text: comparing with ==
      - linters: [errorlint]
        path: eks/nodegroup_resources\.go
        text: type assertion on error
      - linters: [staticcheck]
        path: eks/versions\.go
        text: "SA1019: in\\.Status "

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
