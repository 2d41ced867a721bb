site_name: torchpairwise
site_dir: build/site
use_directory_urls: false
hooks: [tools/manual.py]
theme: readthedocs
nav:
  - Start: index.md
  - Use:
      - comparing.md
      - metrics.md
      - streaming.md
      - neighbors.md
      - solvers.md
      - structured.md
      - sparse.md
      - gpu.md
  - Other ways in:
      - command-line.md
      - cpp.md
      - scikit-learn.md
      - distributed.md
      - migration.md
  - Inside:
      - performance.md
      - architecture.md
      - explain.md
      - contributing.md
      - CHANGELOG.md
validation:
  omitted_files: warn
  anchors: warn
