name: evalgate
description: Gate pull requests on AI-agent evals, with one comment, one status and a full report.
branding:
  icon: check-circle
  color: green

inputs:
  url:
    description: >-
      The agent's URL; with several HTTP targets, TARGET=URL for each. `auto` takes it from `environment`, else the
      config, else the commit's deployment. An empty value never falls back to the config's URL.
    default: auto
  config:
    description: "The config file. Default: evalgate.yml."
  name:
    description: The suite's name, where a repository has several. The status is then evalgate/NAME.
  command:
    description: "`run` the evals, `merge` the shards of a matrix, or `publish` the results of a fork's run."
    default: run

  github-token:
    description: The token for the comment, the status and look-ups.
    default: ${{ github.token }}
  pr-number:
    description: The pull request to evaluate, where the event names none.
  comment:
    description: Whether to keep a comment on the pull request.
    default: "true"
  environment:
    description: The deployment environment that holds the commit's preview.
  baseline-environment:
    description: The deployment environment of the base branch.
  preview-timeout:
    description: "Seconds to wait for the commit's deployment. Default: 600."
  retention-days:
    description: "Days to keep the report and the results. Default, and for a baseline: the repository's period."
  allow-base-checkout:
    description: Run although the workspace is not the commit under test, as with the base branch's evals.
  allow-fork-config:
    description: Run a fork's config and evals in a job that has this repository's secrets. Its author can read them.
  trust-fork-results:
    description: "Let `command: publish` set a `success` status. A fork can forge its results."

  filter:
    description: Run only the cases whose id is, or else contains, this text.
  tag:
    description: Run only the cases with any of these tags.
  target:
    description: Run only on these of the config's targets, one a line. It sets a status of its own.
  failed:
    description: Run only the cases that failed or could not run in the output folder's last run. It sets a status of its own.
  strict:
    description: Let soft checks fail the gate too.
  concurrency:
    description: "Cases in flight at once. Default: 8."
  timeout:
    description: "The limit in seconds for one whole attempt. Default: 120."
  retries:
    description: "Retries of a case that could not run. Default: 2."
  repeats:
    description: "Trials of each case. Default: 1, and 5 for a run that records a baseline."
  deadline:
    description: "The limit in seconds for the whole run. Default: 3600."
  max-calls:
    description: Stop as inconclusive after this many calls.
  max-cost:
    description: Stop as inconclusive once this many US dollars are spent.
  out:
    description: "The output folder. Default: evalgate-results[/NAME]."
  shard:
    description: "I/N: run this share of the cases, for a later job with `command: merge`."
  resume:
    description: Keep the records in the output folder and run only what is missing.
  regrade:
    description: Grade the conversations stored in this folder again, and call no agent. It sets a status of its own.

  baseline-url:
    description: Compare with the agent that is live at this URL.
  baseline-agent:
    description: Compare with this Foundry agent, as NAME:VERSION.
  baseline-ref:
    description: "Compare with the agent and evals as this git ref has them. `base` is the pull request's base commit."
  baseline:
    description: "Compare with an earlier run's output folder. `auto` records one on the base branch, and uses it beside a live baseline."

  agent:
    description: The Foundry agent to test, as NAME:VERSION.
  foundry-endpoint:
    description: The Foundry project's endpoint.
  judge-deployment:
    description: The Foundry model deployment that judges.
  azure-client-id:
    description: "The Azure identity to sign in as, through GitHub's OIDC token. Needs `id-token: write`."
  azure-tenant-id:
    description: That identity's tenant.

outputs:
  verdict:
    description: "`passed`, `failed`, `invalid` or `inconclusive`. Empty for a shard and an ignored event."
  passed:
    description: The number of cases that passed.
  failed:
    description: The number of cases that the agent got wrong.
  errored:
    description: The number of cases that could not run.
  skipped:
    description: The number of cases that were skipped.
  pass-rate:
    description: passed / (passed + failed), from 0 to 1. Empty if nothing was graded.
  suite-changed:
    description: "`true` if cases were removed, edited or newly skipped, a rule is looser or the judge is another."
  report-url:
    description: The link to the uploaded report. Empty if it could not be uploaded.
  results-path:
    description: The path of results.json, relative to the workspace.

runs:
  using: docker
  image: Dockerfile
  entrypoint: /opt/evalgate/entrypoint.py # runners on Kubernetes do not use the image's own
