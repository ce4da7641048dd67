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
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Reference:
      - C++: reference/cpp.md
      - Python: reference/python.md
      - Performance: performance.md
