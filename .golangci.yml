version: "2"
run:
  build-tags: [integration, synctests]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: worker/validate.*\.go # its errors start with the name of a field
        text: ST1005|error-strings
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/keyrail/keyrail]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
