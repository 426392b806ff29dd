# The manual as a site: zensical serve
site_name: heldout
site_dir: target/site
theme:
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            filters: ["!^_", "!^summary_parts$"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Start: [getting-started.md, units.md, glossary.md, migrating.md]
  - Use: [models.md, holding-out.md, approximate.md, criteria.md, sources.md, pairing.md, comparing.md, hierarchical.md, gaussian.md, study.md]
  - Networks: [networks.md, network-tables.md, network-results.md]
  - Look up: [reference.md, api.md, benchmarks.md]
  - Build on it: [embedding.md, architecture.md]
