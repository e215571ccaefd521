root: README
subtrees:
  - caption: Tour
    entries:
      - file: docs/README
      - file: notebooks/1-tour
      - file: notebooks/2-true-but-misleading
      - file: notebooks/3-speakers-and-defences
      - file: notebooks/4-learning-a-seller
      - file: notebooks/5-exam-results
      - file: notebooks/6-weak-evidence
      - file: notebooks/7-scenarios
      - file: notebooks/8-deal-or-no-deal
      - file: notebooks/9-lies-in-diplomacy
      - file: notebooks/10-reading-a-listing
      - file: notebooks/11-does-a-model-palter
  - caption: Guides
    entries:
      - file: docs/guides/audit
      - file: docs/guides/compare-speakers
      - file: docs/guides/claims
      - file: docs/guides/score
      - file: docs/guides/ranking
      - file: docs/guides/robustness
      - file: docs/guides/priors
      - file: docs/guides/pyro
      - file: docs/guides/learn-a-speaker
      - file: docs/guides/fit-listeners
      - file: docs/guides/planning
      - file: docs/guides/games
      - file: docs/guides/crowds
      - file: docs/guides/best-results
      - file: docs/guides/large-problems
      - file: docs/guides/evaluate-a-model
      - file: docs/guides/reading-text
      - file: docs/guides/chat-models
      - file: docs/guides/ratings
      - file: docs/guides/negotiation
      - file: docs/guides/lie-detection
  - caption: Concepts
    entries:
      - file: docs/concepts/model
      - file: docs/concepts/causes
      - file: docs/concepts/inference
      - file: docs/concepts/samplers
      - file: docs/concepts/glossary
  - caption: Reference
    entries:
      - file: docs/reference/api
      - file: docs/reference/commands
      - file: docs/reference/tables
      - file: docs/reference/files-and-limits
      - file: docs/reference/benchmarks
      - file: docs/contributing
