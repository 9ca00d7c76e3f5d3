"""The stated limits (docs/reference/limits.md). Each lies above what users really bring."""

MIB = 1024 * 1024
DATASET_BYTES = 100 * MIB
DATASET_ROWS = 200_000
ATTACHMENT_BYTES = 20 * MIB  # of one file that goes with a message
SHOWN_IMAGE_BYTES = 3 * MIB  # the report shows only the name of a larger one
SHEET_CELLS = 10_000_000  # empty ones included
TABLE_SECONDS = 300.0  # to read a Unity Catalog table
YAML_BYTES = 5 * MIB
YAML_VALUES = 1_000_000  # after aliases are expanded
REPEATS = 1000
TRIALS = 10_000  # of one case, extra ones included
NESTING = 64
REPLY_BYTES = 32 * MIB  # after decompression
EXPORT_BYTES = 32 * MIB  # of one request to the receiver of traces, after decompression
STRAY_CALLS = 100  # of one tool, that a record keeps by name alone
TRACE_SPANS = 10_000  # of one turn; and of all that come late or in no turn's trace, in one round
PRINTED_CHARACTERS = 1_000_000  # of the team's own output, in one run's log
RENDERED_CHARACTERS = 10_000_000
EXPRESSION_SECONDS = 2.0  # of processor time, for one regex, template, JSONPath or JSON Schema
