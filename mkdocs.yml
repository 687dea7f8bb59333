site_name: cellsieve
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - HiDDEN:
      - hidden.md
      - reference/hidden-method.md
      - reference/markers.md
  - SiFT:
      - kernels.md
      - reference/evaluating.md
  - Working:
      - workbench.md
      - plots.md
      - reference/cli.md
      - files.md
      - reference/data.md
      - reference/sharing.md
      - reference/datasets.md
      - scale.md
      - reference/clusters.md
      - reference/migrating.md
  - Validation:
      - validation/accuracy.md
      - validation/analyses.md
      - validation/performance.md
  - Reference:
      - api.md
      - format.md
      - architecture.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src, scale, widgets]
          options:
            docstring_style: numpy
            # Parameters take their types from the signature, and `Returns` lists fields in prose.
            docstring_options:
              warn_missing_types: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
