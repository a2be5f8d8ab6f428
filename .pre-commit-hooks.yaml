- id: tenon-check
  name: tenon check
  description: Finds mistakes in Karpenter and Tenon manifests, with the tenon that is on the PATH.
  entry: tenon check
  language: system
  types: [yaml]
  # Objects refer to each other across files, and warnings show even when the hook passes.
  require_serial: true
  verbose: true
