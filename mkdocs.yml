site_name: TensorFerry
site_description: Moves tensors between files, host memory and accelerators
site_dir: build/site
use_directory_urls: false  # So that the site can be read from a folder, with no server.
strict: true

theme:
  name: readthedocs
  highlightjs: true
  hljs_languages: [cmake]

markdown_extensions:
  - md_in_html
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - building.md
      - cpp.md
      - python.md
      - checkpoints.md
      - formats.md
      - remote.md
      - ranks.md
      - sources.md
      - libraries.md
      - offload.md
      - paging.md
      - block-cache.md
      - saving.md
      - converting.md
      - cuda.md
      - metal.md
      - webgpu.md
      - backends.md
      - tracing.md
      - testing.md
  - Concepts:
      - concepts.md
      - guarantees.md
      - reading.md
      - pager-policies.md
      - architecture.md
  - Reference:
      - C++: reference/cpp.md
      - Python: reference/python.md
      - Command line: command-line.md
      - Performance: performance.md
