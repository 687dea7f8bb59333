site_name: cellsieve
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - HiDDEN:
      - hidden.md
      - calibration.md
      - markers.md
  - SiFT:
      - kernels.md
      - evaluating.md
  - Working:
      - workbench.md
      - plots.md
      - cli.md
      - files.md
      - data.md
      - sharing.md
      - datasets.md
      - scale.md
      - gpu.md
      - migrating.md
  - Evidence:
      - analyses.md
      - performance.md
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
