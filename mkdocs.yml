site_name: cellsieve
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - Guide:
      - first-analysis.md
      - hidden.md
      - questions.md
      - sift.md
      - workbench.md
      - files.md
      - scale.md
  - Reference:
      - api.md
      - reference/cli.md
      - reference/hidden.md
      - reference/hidden-method.md
      - reference/markers.md
      - reference/kernels.md
      - reference/evaluating.md
      - reference/plots.md
      - reference/inputs.md
      - reference/clusters.md
      - reference/migrating.md
      - format.md
      - architecture.md
  - Validation:
      - validation/accuracy.md
      - validation/analyses.md
      - validation/performance.md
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
