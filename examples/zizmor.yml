# The examples, the starter and the docs name actions by tag, since a hash in them would go stale.
# This repository's own workflows get zizmor's default policy, which wants hashes.
rules:
  unpinned-uses:
    config:
      policies:
        "*": ref-pin
